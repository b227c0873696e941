package compiler

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
)

// withDeepVariant adds, to the kernels of a contraction, those that take their place when its sums are very long.
// A kernel that absorbs its operand, as attention does, sees to that itself.
func withDeepVariant(l lowerer, t *ir.Tensor, kernels []*loop.Kernel) []*loop.Kernel {
	deep := passes.AsDeep(t)
	if deep == nil || slices.ContainsFunc(kernels, func(k *loop.Kernel) bool { return len(k.Absorbed) > 0 }) {
		return kernels
	}
	replacements := l.Lower(deep.Total, l.Schedules(deep.Total)[0])
	for _, k := range replacements {
		k.Retarget(deep.Total, t)
		k.OnlyWhen(deep.When)
	}
	if deep.When.Is(1) {
		return replacements
	}
	for _, k := range kernels {
		k.OnlyWhen(ir.Not(deep.When))
	}
	return append(kernels, replacements...)
}

// lowerBySize gives a tensor two sets of kernels if sizes alone choose between ways to compute it: one for what the typical
// sizes choose, and one for the rest. It returns nil for any other tensor.
func lowerBySize(l lowerer, fn *ir.Func, t *ir.Tensor) []*loop.Kernel {
	if t.Kind != ir.Compute || !t.Body.HasSize() {
		return nil
	}
	typical, other, isTypical := ir.Bindings{}, ir.Bindings{}, ir.Bool(true)
	for _, choice := range ir.Find(ir.OpSelect, t.Body) {
		condition := choice.Args[0]
		if condition.IsSize() && typical[condition] == nil && choice.Args[1].HasLoad() && choice.Args[2].HasLoad() {
			typical[condition] = ir.Bool(fn.Estimate(condition) != 0)
			other[condition] = ir.Not(typical[condition])
			isTypical = ir.And(isTypical, ir.Eq(condition, typical[condition]))
		}
	}
	if len(typical) == 0 {
		return nil
	}
	if len(typical) > 1 { // then any of them may be the one that differs
		clear(other)
	}
	lower := func(known ir.Bindings) []*loop.Kernel {
		copied := *t
		copied.Body = ir.Substitute(t.Body, known)
		variant := ir.Seal(copied)
		own := withDeepVariant(l, variant, l.Lower(variant, l.Schedules(variant)[0]))
		for _, k := range own {
			k.Retarget(variant, t)
		}
		return own
	}
	var all loop.Variants
	all.Add(isTypical, func() []*loop.Kernel { return lower(typical) })
	all.Add(ir.Bool(true), func() []*loop.Kernel { return lower(other) })
	return all.Kernels
}
