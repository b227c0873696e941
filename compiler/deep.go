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
