package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Size returns the number of points along the axes.
func Size(axes []*ir.Expr) *ir.Expr { return ir.Product(ir.Extents(axes)) }

// Merged returns the bindings that make the axes one axis, at the given position.
func Merged(axes []*ir.Expr, position *ir.Expr) ir.Bindings {
	return ir.Bind(axes, ir.Unflatten(position, ir.Extents(axes)))
}

// RowMajor returns the position of a point among all the points of some lists of axes.
func RowMajor(axes ...[]*ir.Expr) *ir.Expr {
	all := slices.Concat(axes...)
	return ir.Flatten(all, ir.Extents(all))
}

// irregular is the stride of an address that is not linear in the axis.
var irregular = ir.Int(ir.MaxSize)

// Stride returns how far an address moves with each step along an axis; a huge number if that varies.
func Stride(address, axis *ir.Expr) *ir.Expr {
	if stride, _, ok := ir.Linear(address, axis); ok && stride.IsSize() {
		return stride
	}
	return irregular
}

// IsConsecutive reports whether an address runs through the axes one element at a time.
func IsConsecutive(address *ir.Expr, axes []*ir.Expr) bool {
	position := ir.NewAxis("i", Size(axes))
	return Stride(ir.Substitute(address, Merged(axes, position)), position).Is(1)
}

// ByStride returns the axes with those that move an address furthest first.
func ByStride(axes []*ir.Expr, address *ir.Expr) []*ir.Expr {
	var typical ir.Func
	distance := func(v *ir.Expr) int64 { n := typical.Estimate(Stride(address, v)); return max(n, -n) }
	sorted := slices.Clone(axes)
	slices.SortStableFunc(sorted, func(a, b *ir.Expr) int { return int(distance(b) - distance(a)) })
	return sorted
}
