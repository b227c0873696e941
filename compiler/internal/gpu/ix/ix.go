// Package ix is shorthand for the index arithmetic of GPU kernels, most of which has one constant operand.
package ix

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// Constants that are common in indices and guards.
var (
	Zero   = ir.Int(0)
	One    = ir.Int(1)
	Always = ir.Bool(true)
)

// Plus returns e + n.
func Plus(e *ir.Expr, n int) *ir.Expr { return ir.Add(e, ir.Int(n)) }

// Times returns e * n.
func Times(e *ir.Expr, n int) *ir.Expr { return ir.Mul(e, ir.Int(n)) }

// Over returns e / n, rounded down.
func Over(e *ir.Expr, n int) *ir.Expr { return ir.FloorDiv(e, ir.Int(n)) }

// Mod returns what Over leaves.
func Mod(e *ir.Expr, n int) *ir.Expr { return ir.Mod(e, ir.Int(n)) }

// Covering returns how many pieces of n cover size.
func Covering(size *ir.Expr, n int) *ir.Expr { return ir.CeilDiv(size, ir.Int(n)) }

// CeilDiv returns a / b, rounded up.
func CeilDiv(a, b int) int { return (a + b - 1) / b }

// Last returns the last item.
func Last[T any](items []T) T { return items[len(items)-1] }

// AllButLast returns the others. Appending to them leaves items as they are.
func AllButLast[T any](items []T) []T { return slices.Clip(items[:len(items)-1]) }

// Sequence returns f(0) to f(n-1).
func Sequence[T any](n int, f func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = f(i)
	}
	return items
}

// PowerOfTwoDividing returns the greatest power of two, up to limit, that e is sure to be a multiple of.
func PowerOfTwoDividing(e *ir.Expr, limit int) int {
	n := 1
	for divisor := ir.Divisor(e); 2*n <= limit && divisor%int64(2*n) == 0; {
		n *= 2
	}
	return n
}

// SplitConstant returns e as base + offset.
func SplitConstant(e *ir.Expr) (base *ir.Expr, offset int64) {
	if n, ok := e.Int(); ok {
		return Zero, n
	}
	if e.Op == ir.OpAdd && e.Args[1].Op == ir.OpConst {
		return e.Args[0], e.Args[1].Min
	}
	return e, 0
}

// Reduced returns a comparison of indices in lowest terms. Neighbouring elements often then have the same
// guard, and can be loaded together: 8i+3 < 24 and 8i+4 < 24 are both i < 3.
func Reduced(comparison *ir.Expr) *ir.Expr {
	if comparison.Op == ir.OpConst {
		return comparison
	}
	slack, offset := SplitConstant(ir.Sub(comparison.Args[1], comparison.Args[0]))
	if comparison.Op == ir.OpLt {
		offset--
	}
	divisor := ir.Int(max(ir.Divisor(slack), 1))
	return ir.Le(Times(ir.FloorDiv(ir.Int(offset), divisor), -1), ir.FloorDiv(slack, divisor))
}

// InRuns returns a function that gives the axes the values of element i of a run, when their points are taken in
// row-major order and in runs of n. Their number must be a multiple of n.
func InRuns(axes []*ir.Expr, n int, run *ir.Expr) func(i int) ir.Bindings {
	if len(axes) == 0 || PowerOfTwoDividing(Last(axes).Extent, n) < n {
		return func(i int) ir.Bindings { return family.Merged(axes, ir.MulAdd(run, n, ir.Int(i))) }
	}
	index := ir.Unflatten(run, append(ir.Extents(AllButLast(axes)), Over(Last(axes).Extent, n)))
	return func(i int) ir.Bindings {
		return ir.Bind(axes, append(AllButLast(index), ir.MulAdd(Last(index), n, ir.Int(i))))
	}
}

// Joined returns the union of bindings.
func Joined(parts ...ir.Bindings) ir.Bindings {
	all := ir.Bindings{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

// Zeroed binds each axis to 0.
func Zeroed(axes ...*ir.Expr) ir.Bindings {
	return ir.Bind(axes, slices.Repeat([]*ir.Expr{Zero}, len(axes)))
}

// StrideOf returns how far an offset moves along an axis, or nil if that varies.
func StrideOf(offset, axis *ir.Expr) *ir.Expr {
	if stride, _, ok := ir.Linear(offset, axis); ok && stride.IsSize() {
		return stride
	}
	return nil
}

// IsContiguous reports whether an offset moves by one along an axis.
func IsContiguous(offset, axis *ir.Expr) bool { return StrideOf(offset, axis) == One }

// IsMultiple reports whether e is sure to be a multiple of n.
func IsMultiple(e *ir.Expr, n int) bool { return ir.Divisor(e)%int64(n) == 0 }

// RoundUp returns the least multiple of n that covers e.
func RoundUp(e *ir.Expr, n int) *ir.Expr { return Times(Covering(e, n), n) }

// PowersOfTwo returns those from least to most.
func PowersOfTwo(least, most int) (powers []int) {
	for n := least; n <= most; n *= 2 {
		powers = append(powers, n)
	}
	return powers
}

// OrZero returns value where cond holds, and zero elsewhere.
func OrZero(cond, value *ir.Expr) *ir.Expr { return ir.Select(cond, value, ir.Number(value.Type, 0)) }
