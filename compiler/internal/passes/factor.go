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
		factored := *t
		factored.Body = ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
			if e.Op != ir.OpReduce || e.Reducer().CarriesIndex() {
				return nil
			}
			return inTwoSteps(fn, t.Name, e.With(ir.Map(e.Args, rewrite)))
		})(t.Body)
		if factored.Body == t.Body {
			return t
		}
		return ir.Seal(factored)
	})
}

// inTwoSteps returns the load of a reduction's result, or the reduction itself if one step will do.
func inTwoSteps(fn *ir.Func, name string, reduce *ir.Expr) *ir.Expr {
	const longRun = 64
	source := family.WidestLoad(reduce.Args[0], reduce.Args[1:])
	if source == nil || source.Tensor.Len() != ir.Mul(family.Size(reduce.Free()), family.Size(reduce.Args[1:])) {
		return reduce
	}
	digits, old := family.InDigits(reduce.Args[1:], []*ir.Expr{ir.Flatten(source.Args, source.Tensor.Shape)}, func(_, _ *ir.Expr) bool { return true })
	address := ir.Substitute(ir.Flatten(source.Args, source.Tensor.Shape), old)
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
	partial = ir.Substitute(partial, ir.Bindings{run: ir.Flatten(left[start:], ir.Extents(left[start:]))})
	return ir.Cast(reduce.Type, stored(name, reduce.Free(), ir.Reduce(r, partial, second...)))
}

// stored returns the load of a new tensor that holds a value at each point of some axes.
func stored(name string, axes []*ir.Expr, value *ir.Expr) *ir.Expr {
	return ir.Load(ir.ComputeOver(name, axes, value), axes...)
}

// SeparatePools takes a large window down its columns first, and then along their results. A stride then leaves fewer rows to shuffle.
func SeparatePools(fn *ir.Func) *ir.Func {
	const fewestTaps = 25
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		if !family.IsWindow(t) || t.IsConstant() {
			return t
		}
		reduce := family.OnlyReduction(t)
		value, taps := reduce.Args[0], reduce.Args[1:]
		loads := ir.Find(ir.OpLoad, value)
		if len(loads) != 1 || len(taps) < 2 || family.Size(taps).Min < fewestTaps || reduce.Reducer().CarriesIndex() {
			return t
		}
		for _, position := range reduce.Free() {
			s, ok := family.SlideOf(loads[0], value, position, taps[len(taps)-1])
			if !ok || s.Dilation != 1 || 2*int64(s.Stride) > s.Tap.Extent.Min {
				continue
			}
			column, axes := ir.NewAxis("i", s.Span()), slices.DeleteFunc(slices.Clone(t.Axes), func(v *ir.Expr) bool { return !value.Uses(v) })
			axes[slices.Index(axes, position)] = column
			down := ir.Cast(ir.Arithmetic(value.Type), ir.Substitute(value, ir.Bindings{position: ir.Int(0), s.Tap: column}))
			partial := stored(t.Name, axes, ir.Reduce(reduce.Reducer(), down, taps[:len(taps)-1]...))
			along := ir.Reduce(reduce.Reducer(), ir.Substitute(partial, ir.Bindings{column: ir.MulAdd(position, s.Stride, s.Tap)}), s.Tap)
			separated := *t
			separated.Body = ir.Substitute(t.Body, ir.Bindings{reduce: ir.Cast(reduce.Type, along)})
			return ir.Seal(separated)
		}
		return t
	})
}
