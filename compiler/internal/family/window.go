package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// IsWindow reports whether t reduces over a window that slides along its axes, as pooling and depthwise convolution
// do: some index moves with both an axis of the result and an axis of the reduction.
func IsWindow(t *ir.Tensor) bool {
	reduce := OnlyReduction(t)
	return reduce != nil && slices.ContainsFunc(ir.Find(ir.OpLoad, reduce), func(load *ir.Expr) bool {
		return slices.ContainsFunc(load.Args, func(index *ir.Expr) bool { return index.Uses(t.Axes...) && index.Uses(reduce.Args[1:]...) })
	})
}
