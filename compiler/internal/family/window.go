package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// longRow is the extent from which an axis of a reduction is a row, or a chunk of one, and not a window's taps.
const longRow = 1024

// IsWindow reports whether t reduces over a window that slides along its axes, as pooling and depthwise convolution
// do: some index moves with both an axis of the result and an axis of the reduction.
func IsWindow(t *ir.Tensor) bool {
	reduce := OnlyReduction(t)
	if reduce == nil {
		return false
	}
	taps := slices.DeleteFunc(slices.Clone(reduce.Args[1:]), func(v *ir.Expr) bool { return v.Extent.Min >= longRow })
	return slices.ContainsFunc(ir.Find(ir.OpLoad, reduce), func(load *ir.Expr) bool {
		return slices.ContainsFunc(load.Args, func(index *ir.Expr) bool { return index.Uses(t.Axes...) && index.Uses(taps...) })
	})
}
