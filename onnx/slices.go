package onnx

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// span is start:end:step, as in Python.
type span struct{ start, end, step te.Expr }

func convertSlice(n *node) {
	const axesInput = 3
	y, spans := n.input(0), n.spans()
	var axes []int
	if n.opset >= 10 && n.has(axesInput) && !areSizes(n.operands(axesInput, ndarray.Int64, "the list of axes")...) {
		spans = n.spansByAxis(spans, n.operands(axesInput, ndarray.Int64, "the list of axes"), y.Rank())
	} else {
		axes = n.integersOrInput("axes", axesInput, 10)
	}
	for i, axis := range n.axesFor(axes, len(spans), y.Rank()) {
		y = n.valid(n.slice(y, axis, spans[i]))
	}
	n.yield(y)
}

func (n *node) spans() (spans []span) {
	var starts, ends []te.Expr
	if n.opset < 10 {
		starts, ends = te.Dims(n.integers("starts")...), te.Dims(n.integers("ends")...)
	} else {
		starts, ends = n.operands(1, ndarray.Int64, "the list of starts"), n.operands(2, ndarray.Int64, "the list of ends")
	}
	steps := slices.Repeat([]te.Expr{one}, len(starts))
	if n.has(4) {
		steps = n.operands(4, ndarray.Int64, "the list of steps")
	}
	if len(ends) != len(starts) || len(steps) != len(starts) {
		n.failf("there are %d starts, %d ends and %d steps", len(starts), len(ends), len(steps))
	}
	for i := range starts {
		spans = append(spans, span{starts[i], ends[i], steps[i]})
	}
	return spans
}

// spansByAxis returns a span for every axis, when data say which of them the listed spans are for.
func (n *node) spansByAxis(listed []span, axes []te.Expr, rank int) []span {
	if len(axes) != len(listed) {
		n.failf("there are %d values for %d axes", len(listed), len(axes))
	}
	spans, count := slices.Repeat([]span{{zero, farthest, one}}, rank), te.Const(rank)
	for i, given := range listed {
		chosen := te.Select(axes[i].Lt(zero), axes[i].Add(count), axes[i]).Within(count, "Slice: an axis is out of range")
		for axis, s := range spans {
			here := chosen.Eq(te.Const(axis))
			spans[axis] = span{te.Select(here, given.start, s.start), te.Select(here, given.end, s.end), te.Select(here, given.step, s.step)}
		}
	}
	return spans
}

func (n *node) slice(x *te.Tensor, axis int, s span) *te.Tensor {
	if step, ok := s.step.Int(); ok && areSizes(s.start, s.end) {
		return ops.Slice(x, axis, s.start, s.end, step)
	}
	extent, forwards, stride := x.Dim(axis), s.step.Gt(zero), n.stride(s.step)
	place := func(position, least te.Expr) te.Expr {
		position = te.Select(position.Lt(zero), position.Add(extent), position)
		return position.Max(least).Min(te.Select(forwards, extent, extent.Sub(one)))
	}
	direction := te.Select(forwards, one, one.Neg())
	steps := func(from, to te.Expr) te.Expr {
		return to.Sub(from).Mul(direction).Max(zero).Add(stride).Sub(one).FloorDiv(stride)
	}
	first := place(s.start, zero)
	count := steps(first, place(s.end, direction.Min(zero)))
	if window := steps(s.start, s.end); n.isWindow(window, extent) {
		message := fmt.Sprintf("Slice %q: its window of %v at an offset from data does not lie inside the axis: "+
			"to have it cut short, export the model with the end clamped", n.name(), window)
		first, count = te.Select(count.Eq(window), first, zero).Add(window.Sub(count).Within(one, message)), window
	}
	offset, step := filled(nil, first), direction.Mul(stride)
	return te.Compute("Slice", withEntry(x.Shape(), axis, n.measure(count)), func(index []te.Expr) te.Expr {
		return x.At(withEntry(index, axis, offset.At().Add(index[axis].Mul(step)))...)
	})
}

// isWindow reports whether a slice at an offset from data is taken to have its full length, which then needs no read-back.
// Loops cut their input into chunks of which the last may be short, so there only a single element is.
func (n *node) isWindow(length, extent te.Expr) bool {
	if !isSize(length) || length.Gt(extent).Same(te.Const(true)) || is(length, 0) {
		return false
	}
	return len(n.scope.trips) == 0 || is(length, 1)
}
