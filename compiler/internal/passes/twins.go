package passes

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Twins keeps one of the maps that are computed alike, such as a position that each layer of a decoder works out. It
// takes a fused function, in which each would be a kernel.
func Twins(fn *ir.Func) *ir.Func {
	twins := ir.NewTwins()
	return fn.Transformed(func(original, t *ir.Tensor) *ir.Tensor {
		if !t.IsMap() || t.IsConstant() || slices.Contains(fn.Outputs, original) {
			return t
		}
		if first := twins.First(t); first.IsMap() {
			return first
		}
		return t
	})
}
