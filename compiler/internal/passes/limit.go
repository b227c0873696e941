package passes

import (
	"fmt"
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// MaxNarrow bounds the elements of a tensor of symbolic size on a GPU. It leaves room for tiles that reach past the end.
const MaxNarrow = math.MaxInt32 - 1<<24

// Limit makes a function refuse sizes at which its GPU kernels' 32-bit indices would overflow. A kernel whose sizes are
// all constant has indices as wide as they need to be. copyLen bounds the elements in any copy that the back end makes
// of a tensor's operands.
func Limit(fn *ir.Func, copyLen func(*ir.Tensor) *ir.Expr) *ir.Func {
	limited := *fn
	limited.Guards = slices.Clone(fn.Guards)
	for _, t := range ir.Sorted(fn.Outputs...) {
		sizes := []*ir.Expr{t.Len()}
		for _, reduce := range ir.Find(ir.OpReduce, t.Exprs()...) {
			sizes = append(sizes, family.Size(reduce.Args[1:]))
		}
		sizes = append(sizes, copyLen(t))
		if deep := AsDeep(t); deep != nil {
			sizes = append(sizes, deep.Parts.Len(), copyLen(deep.Parts))
		}
		for _, size := range sizes {
			holds := ir.Le(size, ir.Int(MaxNarrow))
			if size.HasSize() && !slices.ContainsFunc(limited.Guards, func(g ir.Guard) bool { return g.Holds == holds }) {
				limited.Guards = append(limited.Guards, ir.Guard{Holds: holds, Message: fmt.Sprintf(
					"on a GPU, %q may have at most %d elements while its size is symbolic: compile for fixed shapes", t.Name, MaxNarrow)})
			}
		}
	}
	return &limited
}
