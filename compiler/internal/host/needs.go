package host

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
)

// A kernel that runs only at some sizes may be the only one to read a tensor, such as a packed copy. At other sizes that
// tensor is then neither computed nor given memory.

// use is what a step does with scratch buffers.
type use struct {
	when, variant   *ir.Expr // when it runs, and the part of that which chooses it among others
	touches, writes []int
	isEssential     bool // it also writes something else, such as an output
}

func (u *use) add(arg program.Arg, isWritten bool) {
	if arg.Map != nil {
		arg = arg.Map.Buffer
	}
	if arg.Kind != program.ArgScratch {
		u.isEssential = u.isEssential || isWritten && arg.Kind != program.ArgStatus
		return
	}
	if u.touches = append(u.touches, arg.Index); isWritten {
		u.writes = append(u.writes, arg.Index)
	}
}

// either returns a condition that holds if one of two does: what they have in common. The first may be nil.
func either(a, b *ir.Expr) *ir.Expr {
	if a == nil || a == b {
		return b
	}
	common, others := ir.Bool(true), ir.Conjuncts(b)
	for _, condition := range ir.Conjuncts(a) {
		if slices.Contains(others, condition) {
			common = ir.And(common, condition)
		}
	}
	return common
}

// skipNeedless narrows each step and each buffer to the sizes at which some later step wants it.
func (f *function) skipNeedless() {
	wanted, written := make([]*ir.Expr, len(f.Scratch)), make([]*ir.Expr, len(f.Scratch))
	for step, u := range slices.Backward(f.uses) {
		var needed *ir.Expr
		for _, buffer := range u.writes {
			needed = either(needed, cmp.Or(wanted[buffer], ir.Bool(true)))
		}
		if needed == nil || u.isEssential {
			needed = ir.Bool(true)
		}
		if !needed.Is(1) {
			f.Steps[step].When = f.sizes.of(ir.And(needed, u.when))
		}
		for _, buffer := range u.touches {
			if slices.Contains(u.writes, buffer) {
				wanted[buffer], written[buffer] = needed, either(written[buffer], needed)
			} else {
				wanted[buffer] = either(wanted[buffer], ir.And(needed, u.variant))
			}
		}
	}
	for buffer, when := range written {
		if when != nil && !when.Is(1) {
			f.Scratch[buffer].Bytes = f.sizes.of(ir.Select(when, f.scratchBytes[buffer], ir.Int(0)))
		}
	}
}
