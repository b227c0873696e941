package gpu

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

var zero, one, always = ir.Int(0), ir.Int(1), ir.Bool(true)

func single(e *ir.Expr) *ir.Expr { return ir.Cast(ndarray.Float32, e) }

func plus(e *ir.Expr, n int) *ir.Expr  { return ir.Add(e, ir.Int(n)) }
func times(e *ir.Expr, n int) *ir.Expr { return ir.Mul(e, ir.Int(n)) }
func over(e *ir.Expr, n int) *ir.Expr  { return ir.FloorDiv(e, ir.Int(n)) }
func mod(e *ir.Expr, n int) *ir.Expr   { return ir.Mod(e, ir.Int(n)) }

// covering returns how many pieces of n cover size.
func covering(size *ir.Expr, n int) *ir.Expr { return ir.CeilDiv(size, ir.Int(n)) }

func ceilDiv(a, b int) int { return (a + b - 1) / b }

func last[T any](items []T) T { return items[len(items)-1] }

func allButLast[T any](items []T) []T { return slices.Clip(items[:len(items)-1]) }

// sequence returns f(0) to f(n-1).
func sequence[T any](n int, f func(i int) T) []T {
	items := make([]T, n)
	for i := range items {
		items[i] = f(i)
	}
	return items
}

// powerOfTwoDividing returns the greatest power of two, up to limit, that e is sure to be a multiple of.
func powerOfTwoDividing(e *ir.Expr, limit int) int {
	n := 1
	for divisor := ir.Divisor(e); 2*n <= limit && divisor%int64(2*n) == 0; {
		n *= 2
	}
	return n
}

func splitConstant(e *ir.Expr) (base *ir.Expr, offset int64) {
	if n, ok := e.Int(); ok {
		return zero, n
	}
	if e.Op == ir.OpAdd && e.Args[1].Op == ir.OpConst {
		return e.Args[0], e.Args[1].Min
	}
	return e, 0
}

// reduced returns a comparison of indices in lowest terms. Neighbouring elements often then have the same
// guard, and can be loaded together: 8i+3 < 24 and 8i+4 < 24 are both i < 3.
func reduced(comparison *ir.Expr) *ir.Expr {
	if comparison.Op == ir.OpConst {
		return comparison
	}
	slack, offset := splitConstant(ir.Sub(comparison.Args[1], comparison.Args[0]))
	if comparison.Op == ir.OpLt {
		offset--
	}
	divisor := ir.Int(max(ir.Divisor(slack), 1))
	return ir.Le(times(ir.FloorDiv(ir.Int(offset), divisor), -1), ir.FloorDiv(slack, divisor))
}

// inRuns returns a function that gives the axes the values of element i of a run, when their points are taken in
// row-major order and in runs of n. Their number must be a multiple of n.
func inRuns(axes []*ir.Expr, n int, run *ir.Expr) func(i int) ir.Bindings {
	if len(axes) == 0 || powerOfTwoDividing(last(axes).Extent, n) < n {
		return func(i int) ir.Bindings { return family.Merged(axes, ir.MulAdd(run, n, ir.Int(i))) }
	}
	index := ir.Unflatten(run, append(ir.Extents(allButLast(axes)), over(last(axes).Extent, n)))
	return func(i int) ir.Bindings {
		return ir.Bind(axes, append(allButLast(index), ir.MulAdd(last(index), n, ir.Int(i))))
	}
}

func joined(parts ...ir.Bindings) ir.Bindings {
	all := ir.Bindings{}
	for _, part := range parts {
		maps.Copy(all, part)
	}
	return all
}

func zeroed(axes ...*ir.Expr) ir.Bindings {
	return ir.Bind(axes, slices.Repeat([]*ir.Expr{zero}, len(axes)))
}

// strideOf returns how far an offset moves along an axis, or nil if that varies.
func strideOf(offset, axis *ir.Expr) *ir.Expr {
	if stride, _, ok := ir.Linear(offset, axis); ok && stride.IsSize() {
		return stride
	}
	return nil
}

func isContiguous(offset, axis *ir.Expr) bool { return strideOf(offset, axis) == one }

func isMultiple(e *ir.Expr, n int) bool { return ir.Divisor(e)%int64(n) == 0 }

func roundUp(e *ir.Expr, n int) *ir.Expr { return times(covering(e, n), n) }

// powersOfTwo returns those from least to most.
func powersOfTwo(least, most int) (powers []int) {
	for n := least; n <= most; n *= 2 {
		powers = append(powers, n)
	}
	return powers
}
