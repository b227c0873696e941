package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// Unpin follows a contraction with a transposition if its layout is pinned, as an output's is, and is not the one in
// which it can store whole vectors, unless its own kernel can transpose. Winograd's cannot, if that follows.
func Unpin(fn *ir.Func, winograd bool) *ir.Func {
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		c := family.AsContraction(t)
		if c == nil || t.IsConstant() || c.IsThinWindow() {
			return t
		}
		storesVectors := family.Stride(c.Address(), c.N[len(c.N)-1]).Is(1) || c.SuitsLines(fn)
		if storesVectors || c.ByImages(fn).StoresTransposed() && (!winograd || !suitsWinograd(fn, c)) {
			return t
		}
		var rows, columns []int
		for axis, index := range c.Index {
			if index.Uses(c.N...) {
				columns = append(columns, axis)
			} else {
				rows = append(rows, axis)
			}
		}
		order := slices.Concat(rows, columns)
		if slices.IsSorted(order) {
			return t
		}
		_, element := permuted(t, order)
		return ir.NewCompute(t.Name, t.Shape, element)
	})
}
