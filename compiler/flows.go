package compiler

import (
	"context"

	"github.com/trivet/trivet/compiler/internal/flow"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/internal/ir"
)

// splitAll splits each function that has control flow, once for all targets.
func splitAll(funcs []*ir.Func) map[*ir.Func]*flow.Function {
	flows := map[*ir.Func]*flow.Function{}
	for _, fn := range funcs {
		if fn.HasControl() {
			flows[fn] = flow.Split(fn)
		}
	}
	return flows
}

// plainFuncs returns what goes through the passes: each function, or else its parts.
func (b *build) plainFuncs() (plain []*ir.Func) {
	for _, fn := range b.funcs {
		if split := b.flows[fn]; split != nil {
			plain = append(plain, split.Parts...)
		} else {
			plain = append(plain, fn)
		}
	}
	return plain
}

// add puts a function in a target's plan.
func (b *build) add(ctx context.Context, j *job, fn *ir.Func) error {
	if split := b.flows[fn]; split != nil {
		return j.assembly.AddFlow(ctx, split, func(part *ir.Func) (*ir.Func, host.Lower, error) {
			transformed, err := b.transform(ctx, j.target, part, true)
			if err != nil {
				return nil, nil, err
			}
			return transformed, b.lowering(j, transformed), nil
		})
	}
	transformed, err := b.transform(ctx, j.target, fn, true)
	if err != nil {
		return err
	}
	if err := b.lower(ctx, j, transformed); err != nil {
		return err
	}
	return b.addForms(ctx, j, fn)
}
