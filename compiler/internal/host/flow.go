package host

import (
	"context"
	"slices"

	"github.com/trivet/trivet/compiler/internal/flow"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
)

// AddFlow appends a function that has been split. prepare takes a part through the passes, and says how to lower that.
func (a *Assembly) AddFlow(ctx context.Context, split *flow.Function, prepare func(part *ir.Func) (*ir.Func, Lower, error)) error {
	whole, code := a.declare(split.Signature), split.Flow
	for _, part := range split.Parts {
		prepared, lower, err := prepare(part)
		if err != nil {
			return err
		}
		f := a.declare(prepared)
		f.Faults = whole.Faults // a GPU's status is read long after the part that set it
		if err := f.define(ctx, prepared, lower); err != nil {
			return err
		}
		whole.Faults, f.Faults = f.Faults, nil
		code.Parts = append(code.Parts, f.Function)
	}
	code.Blocks = ir.Map(code.Blocks, func(block []program.Op) []program.Op {
		return ir.Map(block, func(op program.Op) program.Op {
			op.Sizes = ir.Map(op.Sizes, func(size program.Size) program.Size { return whole.sizes.of(split.Sizes[size]) })
			return op
		})
	})
	decided := (&ir.Func{Inputs: split.Signature.Inputs}).Symbols()
	for i, symbol := range split.Signature.Symbols() {
		whole.Symbols[i].FromData = !slices.Contains(decided, symbol)
	}
	whole.Flow, whole.Sizes = &code, whole.sizes.ops
	a.Plan.Functions = append(a.Plan.Functions, whole.Function)
	return whole.sizes.err
}
