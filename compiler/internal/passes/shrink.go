package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// Shrink stores one element along each axis that an intermediate tensor does not vary along, as a mask of keys that
// was expanded over the queries does not.
func Shrink(fn *ir.Func) *ir.Func {
	return restore(fn, func(original, t *ir.Tensor, readers []*ir.Tensor) (*ir.Tensor, elementAt) {
		idle := ir.Map(t.Axes, func(axis *ir.Expr) bool {
			// If the axis is empty the tensor must stay so: the body may rely on that to read in range.
			empties := func(other *ir.Expr) bool { return other.Extent == axis.Extent && t.Body.Uses(other) }
			return !t.Body.Uses(axis) && !axis.Extent.Is(1) && (axis.Extent.Min > 0 || slices.ContainsFunc(t.Axes, empties))
		})
		multiplies := func(reader *ir.Tensor) bool {
			c := family.AsContraction(reader)
			return c != nil && (c.A.Load.Tensor == original || c.B.Load.Tensor == original)
		}
		if !slices.Contains(idle, true) || t.Body.HasReduce() || slices.ContainsFunc(readers, multiplies) {
			return t, nil
		}
		stored := withOnePosition(t, t.Body, idle)
		return stored, func(index []*ir.Expr) *ir.Expr {
			if slices.ContainsFunc(index, (*ir.Expr).HasCheck) {
				return ir.Load(t, index...)
			}
			return ir.Load(stored, atThatPosition(index, idle)...)
		}
	})
}

// withOnePosition returns t with only one position along the marked axes, and a body that does not use those.
func withOnePosition(t *ir.Tensor, body *ir.Expr, marked []bool) *ir.Tensor {
	shrunk := *t
	shrunk.Body, shrunk.Axes = body, replaceMarked(t.Axes, marked, func() *ir.Expr { return ir.NewAxis("i", ir.Int(1)) })
	shrunk.Shape = ir.Extents(shrunk.Axes)
	return ir.Seal(shrunk)
}

func atThatPosition(index []*ir.Expr, marked []bool) []*ir.Expr {
	return replaceMarked(index, marked, func() *ir.Expr { return ir.Int(0) })
}

func replaceMarked(items []*ir.Expr, marked []bool, with func() *ir.Expr) []*ir.Expr {
	items = slices.Clone(items)
	for i := range items {
		if marked[i] {
			items[i] = with()
		}
	}
	return items
}
