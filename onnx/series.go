package onnx

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// series is a sequence whose length is known only at run time. Its tensors have one type and one rank.
type series struct {
	elements *te.Tensor // of all its tensors, one after another; nil if it is known to have none
	shapes   *te.Tensor // [length, rank]
	extents  []te.Expr  // those that all its tensors share; the zero Expr for the others
	// earlier is set inside a loop that only appends to the sequence. The rest is then what this trip has appended.
	earlier *carrier
}

func (s series) isEmpty() bool   { return s.elements == nil }
func (s series) length() te.Expr { return s.shapes.Dim(0) }
func (s series) isUniform() bool { return !slices.Contains(s.extents, te.Expr{}) }

func single(t *te.Tensor) series {
	shape := t.Shape()
	return series{elements: ops.Reshape(t, te.Shape{product(shape)}), shapes: ops.Unsqueeze(sizeList(shape), 0), extents: shape}
}

func sizeList(sizes []te.Expr) *te.Tensor {
	if len(sizes) == 0 {
		return filled(te.Dims(0), zero.Cast(ndarray.Int64))
	}
	return ops.Cast(ops.Vector(sizes...), ndarray.Int64)
}

// orNone gives an empty series the type and rank of another.
func (s series) orNone(like series) series {
	if s.isEmpty() {
		s.elements = filled(te.Dims(0), zero.Cast(like.elements.DType()))
		s.shapes = filled(te.Dims(0, len(like.extents)), zero.Cast(ndarray.Int64))
	}
	return s
}

// forgetSince drops the extents that were decided after a moment, inside a side or a trip.
func (s *series) forgetSince(moment ir.Moment) {
	s.extents = slices.Clone(s.extents)
	for axis, extent := range s.extents {
		if extent == (te.Expr{}) {
			continue
		}
		if t, err := (*ir.TensorHandle)(filled(te.Shape{extent}, zero)).Tensor(); err != nil || !moment.Knows(t.Shape[0]) {
			s.extents[axis] = te.Expr{}
		}
	}
}

func (n *node) seriesOf(v *value) series {
	if v.tensor != nil {
		n.failf("it is given a tensor, want a sequence")
	}
	if v.series != nil {
		return *v.series
	}
	return n.chain(series{}, ir.Map(v.sequence, single)...)
}

// whole returns a sequence that is to be read.
func (n *node) whole(v *value) series {
	s := n.seriesOf(v)
	if n.needWhole(s); s.isEmpty() {
		n.failf("the sequence is empty")
	}
	return s
}

// chain appends some series to the first.
func (n *node) chain(first series, rest ...series) series {
	parts := slices.DeleteFunc(append([]series{first}, rest...), series.isEmpty)
	if len(parts) == 0 {
		return first
	}
	all := parts[0]
	all.extents, all.earlier = slices.Clone(all.extents), first.earlier
	for _, part := range parts[1:] {
		if len(part.extents) != len(all.extents) {
			n.failf("%w: a sequence whose length depends on data holds tensors of one rank", errOperator)
		}
		for axis, extent := range part.extents {
			if extent == (te.Expr{}) || !extent.Same(all.extents[axis]) {
				all.extents[axis] = te.Expr{}
			}
		}
	}
	if len(parts) > 1 {
		all.elements = n.valid(ops.Concat(0, ir.Map(parts, func(s series) *te.Tensor { return s.elements })...))
		all.shapes = n.valid(ops.Concat(0, ir.Map(parts, func(s series) *te.Tensor { return s.shapes })...))
	}
	return all
}

func (n *node) yieldSeries(s series) {
	n.results = append(n.results, &value{series: &s, sources: n.sources()})
}

// collect returns a series for each of the tensors that element gives, at each position up to length.
func (n *node) collect(length te.Expr, element func(position te.Expr) []*te.Tensor) (all []series) {
	since := ir.Now()
	loop := n.repeat(te.LoopOptions{Trips: length}, nil, func(position te.Expr, _ []*te.Tensor) (trip te.Trip) {
		all = ir.Map(ir.Map(element(position), n.valid), single)
		for _, s := range all {
			trip.Joined = append(trip.Joined, s.elements, s.shapes)
		}
		return trip
	})
	for i := range all {
		all[i].elements, all[i].shapes = loop.Joined[2*i], loop.Joined[2*i+1]
		all[i].forgetSince(since)
	}
	return all
}

// rowMajor returns the position of an index among all those of a shape.
func rowMajor(index, shape []te.Expr) te.Expr {
	position := zero
	for axis, i := range index {
		position = position.Mul(shape[axis]).Add(i)
	}
	return position
}

// stacked returns the tensors of a uniform series along a new first axis.
func (s series) stacked() *te.Tensor {
	shape := slices.Concat(te.Shape{s.length()}, s.extents)
	return te.Compute(s.elements.Name(), shape, func(index []te.Expr) te.Expr { return s.elements.At(rowMajor(index, shape)) })
}

// elementOf returns the tensor at a position, which must be in range.
func (n *node) elementOf(s series, position te.Expr) *te.Tensor {
	if s.isUniform() {
		return n.valid(sliceAt(s.stacked(), 0, position))
	}
	starts, shape := ops.CumSum(ops.Prod(s.shapes, 1), 0, ops.CumulativeOptions{Exclusive: true}), slices.Clone(s.extents)
	for axis, extent := range shape {
		if extent == (te.Expr{}) {
			shape[axis] = te.SizeOf(fmt.Sprintf("%s[%d]", n.name(), axis), s.shapes.At(position, te.Const(axis)))
		}
	}
	return n.valid(te.Compute(n.name(), shape, func(index []te.Expr) te.Expr { return s.elements.At(starts.At(position).Add(rowMajor(index, shape))) }))
}

// seriesPosition reads a place that may count from the end.
func (n *node) seriesPosition(input int, s series) te.Expr {
	position, _ := n.element(n.input(input), ndarray.Int64)
	return te.Select(position.Lt(zero), position.Add(s.length()), position)
}

func convertSeriesAt(n *node) {
	s := n.whole(n.value(0))
	n.yield(n.elementOf(s, n.seriesPosition(1, s)))
}

func convertSeriesLength(n *node) {
	n.yield(filled(nil, n.whole(n.value(0)).length().Cast(ndarray.Int64)))
}

func convertSeriesInsert(n *node) {
	if !n.has(2) {
		n.yieldSeries(n.chain(n.seriesOf(n.value(0)), single(n.input(1))))
		return
	}
	s := n.whole(n.value(0))
	position, longer := n.seriesPosition(2, s), n.chain(s, single(n.input(1)))
	n.yieldReordered(longer, longer.length(), checkedPosition(position, longer.length()), func(i, position te.Expr) te.Expr {
		return te.Select(i.Lt(position), i, te.Select(i.Eq(position), s.length(), i.Sub(one)))
	})
}

func convertSeriesErase(n *node) {
	s := n.whole(n.value(0))
	position := s.length().Sub(one)
	if n.has(1) {
		position = n.seriesPosition(1, s)
	}
	n.yieldReordered(s, s.length().Sub(one), checkedPosition(position, s.length()), func(i, position te.Expr) te.Expr {
		return te.Select(i.Lt(position), i, i.Add(one))
	})
}

// checkedPosition fails a run in which a position is not below count.
func checkedPosition(position, count te.Expr) te.Expr {
	return te.Compute("the positions in a sequence", te.Shape{count}, func(i te.Expr) te.Expr { return i }).At(position)
}

// yieldReordered yields a sequence whose tensor number i is number source(i, position) of s.
func (n *node) yieldReordered(s series, length, position te.Expr, source func(i, position te.Expr) te.Expr) {
	n.yieldSeries(n.collect(length, func(i te.Expr) []*te.Tensor { return listOf(n.elementOf(s, source(i, position))) })[0])
}

func convertConcatFromSeries(n *node) {
	s, axis, newAxis := n.whole(n.value(0)), n.requiredInteger("axis"), n.flag("new_axis")
	if newAxis {
		axis = n.axis(axis, len(s.extents)+1)
	} else {
		axis = n.axis(axis, len(s.extents))
	}
	if !s.isUniform() {
		joined := n.repeat(te.LoopOptions{Trips: s.length()}, nil, func(i te.Expr, _ []*te.Tensor) te.Trip {
			if newAxis {
				return te.Trip{Joined: listOf(ops.Unsqueeze(n.elementOf(s, i), 0))}
			}
			return te.Trip{Joined: listOf(moveAxis(n.elementOf(s, i), axis, 0))}
		})
		n.yield(moveAxis(joined.Joined[0], 0, axis))
		return
	}
	all := moveAxis(s.stacked(), 0, axis)
	if !newAxis {
		shape := slices.Clone(s.extents)
		shape[axis] = shape[axis].Mul(s.length())
		all = ops.Reshape(all, shape)
	}
	n.yield(all)
}

// splitToSeries is SplitToSequence where sizes or data decide the number of parts.
func (n *node) splitToSeries(x *te.Tensor, axis int, squeeze bool) {
	total := x.Dim(axis)
	count, start, extent := total, func(i te.Expr) te.Expr { return i }, func(te.Expr) te.Expr { return one }
	switch {
	case !n.has(1):
	case n.input(1).Rank() == 0:
		each, _ := n.element(n.input(1), ndarray.Int64)
		each = te.SizeOf(n.name()+":extent", each)
		x = x.Require(each.Gt(zero), "SplitToSequence: the extent must be positive")
		count = total.Add(each).Sub(one).FloorDiv(each.Max(one))
		start, extent = each.Mul, func(i te.Expr) te.Expr { return te.SizeOf(n.name(), each.Min(total.Sub(each.Mul(i)))) }
	default:
		extents := n.valid(ops.Cast(n.input(1), ndarray.Int64))
		x = x.Require(te.SizeOf(n.name()+":total", ops.Sum(extents, 0).At()).Eq(total), "SplitToSequence: the extents do not add up to the axis")
		starts := ops.CumSum(extents, 0, ops.CumulativeOptions{Exclusive: true})
		count = extents.Dim(0)
		start, extent = func(i te.Expr) te.Expr { return starts.At(i) }, func(i te.Expr) te.Expr { return te.SizeOf(n.name(), extents.At(i)) }
	}
	n.yieldSeries(n.collect(count, func(i te.Expr) []*te.Tensor {
		if squeeze {
			return listOf(sliceAt(x, axis, i))
		}
		return listOf(te.Compute(n.name(), slices.Replace(n.valid(x).Shape(), axis, axis+1, extent(i)), func(index []te.Expr) te.Expr {
			return x.At(slices.Replace(slices.Clone(index), axis, axis+1, start(i).Add(index[axis]))...)
		}))
	})[0])
}
