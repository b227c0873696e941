package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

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
			return replacing(t, reduce, ir.Cast(reduce.Type, along))
		}
		return t
	})
}
