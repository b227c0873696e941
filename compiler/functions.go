package compiler

import (
	"context"
	"errors"
	"fmt"

	"github.com/trivet/trivet/compiler/internal/flow"
	"github.com/trivet/trivet/compiler/internal/forms"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/te"
)

func nodesOf(funcs []*te.Func) (nodes []*ir.Func, err error) {
	if len(funcs) == 0 {
		return nil, errors.New("there is no function to build")
	}
	named := map[string]bool{}
	for _, f := range funcs {
		fn, err := (*ir.Handle)(f).Func()
		if err != nil {
			return nil, err
		}
		if named[fn.Name] {
			return nil, fmt.Errorf("two functions are called %q: rename one", fn.Name)
		}
		named[fn.Name] = true
		nodes = append(nodes, forms.WithTypicalMask(passes.FixSizes(fn)).Seeded())
	}
	return nodes, nil
}

// derive splits each function that has control flow, and finds the forms of the others, once for all targets.
func (b *build) derive() {
	b.flows, b.forms = map[*ir.Func]*flow.Function{}, map[*ir.Func][]forms.Form{}
	for _, fn := range b.funcs {
		if fn.HasControl() {
			b.flows[fn] = flow.Split(fn)
		} else {
			b.forms[fn] = forms.Of(fn)
		}
	}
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

func (b *build) addAll(ctx context.Context, j *job) error {
	for _, fn := range b.funcs {
		if err := b.add(ctx, j, fn); err != nil {
			return fmt.Errorf("function %q: %w", fn.Name, err)
		}
	}
	return nil
}

// add puts a function in a target's plan, with its parts or its forms.
func (b *build) add(ctx context.Context, j *job, fn *ir.Func) error {
	prepare := func(plain *ir.Func) (*ir.Func, host.Lower, error) {
		transformed, err := b.transform(ctx, j.target, plain, true)
		if err != nil {
			return nil, nil, err
		}
		return transformed, b.kernelsOf(j, transformed), nil
	}
	if split := b.flows[fn]; split != nil {
		return j.assembly.AddFlow(ctx, split, prepare)
	}
	transformed, lower, err := prepare(fn)
	if err != nil {
		return err
	}
	if err := j.assembly.Add(ctx, transformed, lower); err != nil {
		return err
	}
	for _, form := range b.forms[fn] {
		transformed, lower, err := prepare(form.Func)
		if err == nil {
			err = j.assembly.AddForm(ctx, form.Name, transformed, lower)
		}
		if err != nil {
			return fmt.Errorf("its form %q: %w", form.Name, err)
		}
	}
	return nil
}
