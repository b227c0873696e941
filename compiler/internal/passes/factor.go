package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// FactorRows reduces in two steps where a row's elements lie in several runs, as in a group norm with its channels last.
// Each step then walks through memory evenly, with no division.
func FactorRows(fn *ir.Func) *ir.Func {
	const shortestRow = 64
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		rows := family.AsRows(t)
		if rows == nil || t.IsConstant() || family.AsContraction(t) != nil || fn.Estimate(rows.Along.Extent) < shortestRow {
			return t
		}
		factor := ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
			if e.Op != ir.OpReduce || e.Reducer().CarriesIndex() {
				return nil
			}
			return inTwoSteps(fn, t.Name, e.With(ir.Map(e.Args, rewrite)))
		})
		return WithBody(t, factor(t.Body))
	})
}

// inTwoSteps returns the load of a reduction's result, or the reduction itself if one step will do.
func inTwoSteps(fn *ir.Func, name string, reduce *ir.Expr) *ir.Expr {
	const longRun = 64
	source := family.WidestLoad(reduce.Args[0], reduce.Args[1:])
	if source == nil || source.Tensor.Len() != ir.Mul(family.Size(reduce.Free()), family.Size(reduce.Args[1:])) {
		return reduce
	}
	address := ir.Address(source)
	digits, old := family.InDigits(reduce.Args[1:], []*ir.Expr{address}, func(_, _ *ir.Expr) bool { return true })
	address = ir.Substitute(address, old)
	digits = family.ByStride(digits, address)
	// The last few digits are one evenly spaced run.
	start := len(digits) - 1
	for start > 0 && family.Stride(address, digits[start-1]) == ir.Mul(family.Stride(address, digits[start]), digits[start].Extent) {
		start--
	}
	if start == 0 || len(family.Divisions(digits, address)) > 0 {
		return reduce
	}
	first, second := digits[:start], digits[start:]
	if fn.Estimate(family.Size(second)) >= longRun && family.Stride(address, digits[len(digits)-1]).Is(1) {
		first, second = second, first
	}
	r, value := reduce.Reducer(), ir.Substitute(reduce.Args[0], old)
	value = ir.Reduce(r, ir.Cast(ir.Arithmetic(value.Type), value), first...)
	// What is left may be one run too, and then fills vectors better as one axis.
	left := family.ByStride(slices.Concat(reduce.Free(), second), address)
	start = 0
	for start < len(left)-1 && !family.IsConsecutive(address, left[start:]) {
		start++
	}
	run := ir.NewAxis("i", family.Size(left[start:]))
	partial := stored(name, append(slices.Clip(left[:start]), run), ir.Substitute(value, family.Merged(left[start:], run)))
	partial = ir.Substitute(partial, ir.Bindings{run: family.RowMajor(left[start:])})
	return ir.Cast(reduce.Type, stored(name, reduce.Free(), ir.Reduce(r, partial, second...)))
}
