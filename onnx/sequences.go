package onnx

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// maxSequence bounds a sequence, whose tensors each become part of the graph.
const maxSequence = 4096

// sequenceOperators handle lists of tensors. Where lengths and positions are constants, no list outlives the import.
// Otherwise it becomes a series.
var sequenceOperators = map[string]operator{
	"ConcatFromSequence": {11, 1, listOrSeries(absent, convertConcatFromSequence, convertConcatFromSeries)},
	"SequenceAt":         {11, 2, listOrSeries(1, convertSequenceAt, convertSeriesAt)},
	"SequenceConstruct":  {11, variadic, func(n *node) { n.yieldSequence(n.tensors()) }},
	"SequenceEmpty":      {11, 0, func(n *node) { n.ignore("dtype"); n.yieldSequence(nil) }},
	"SequenceErase":      {11, 2, listOrSeries(1, convertSequenceErase, convertSeriesErase)},
	"SequenceInsert":     {11, 3, listOrSeries(2, convertSequenceInsert, convertSeriesInsert)},
	"SequenceLength":     {11, 1, listOrSeries(absent, convertSequenceLength, convertSeriesLength)},
	"SplitToSequence":    {11, 2, convertSplitToSequence},
}

// listOrSeries chooses a converter by the sequence, and by the optional input that holds a position in it.
func listOrSeries(position int, ofList, ofSeries func(*node)) func(*node) {
	return func(n *node) {
		isList := n.value(0).series == nil
		if isList && n.has(position) {
			_, isList = constantInts(n.valid(ops.Cast(n.input(position), ndarray.Int64)))
		}
		if isList {
			ofList(n)
		} else {
			ofSeries(n)
		}
	}
}

func convertSequenceAt(n *node) { n.yield(n.sequence()[n.position(1, len(n.sequence())-1)]) }

func convertSequenceLength(n *node) { n.yield(filled(nil, te.Const(len(n.sequence())))) }

func (n *node) sequence() []*te.Tensor {
	if n.value(0).tensor != nil {
		n.failf("input 0 is a tensor, want a sequence")
	}
	return n.value(0).sequence
}

// position reads a place in the sequence, up to last, which is also the default.
func (n *node) position(input, last int) int {
	i, length := last, len(n.sequence())
	if n.has(input) {
		if i = n.constant(input, "the position"); i < 0 {
			i += length
		}
	}
	if i < 0 || i > last {
		n.failf("the position is outside a sequence of %d", length)
	}
	return i
}

func (n *node) checkSequenceLength(length int) {
	if length > maxSequence {
		n.failf("the sequence has more than %d tensors", maxSequence)
	}
}

func (n *node) yieldSequence(tensors []*te.Tensor) {
	n.checkSequenceLength(len(tensors))
	for _, t := range tensors {
		n.valid(t)
	}
	n.results = []*value{{sequence: tensors, sources: n.sources()}}
}

func convertConcatFromSequence(n *node) {
	parts, axis := slices.Clone(n.sequence()), n.requiredInteger("axis")
	if n.flag("new_axis") {
		for i, part := range parts {
			parts[i] = ops.Unsqueeze(part, axis)
		}
	}
	n.yield(ops.Concat(axis, parts...))
}

func convertSequenceErase(n *node) {
	i := n.position(1, len(n.sequence())-1)
	n.yieldSequence(slices.Concat(n.sequence()[:i], n.sequence()[i+1:]))
}

func convertSequenceInsert(n *node) {
	n.yieldSequence(slices.Insert(slices.Clone(n.sequence()), n.position(2, len(n.sequence())), n.input(1)))
}

func convertSplitToSequence(n *node) {
	x, squeeze := n.input(0), n.integer("keepdims", 1) == 0
	if squeeze && n.has(1) { // ONNX says to keep the axis, but PyTorch's unbind relies on ONNX Runtime, which drops it for a 1
		extents, _ := constantInts(n.valid(ops.Cast(n.input(1), ndarray.Int64)))
		squeeze = n.input(1).Rank() == 0 && slices.Equal(extents, []int{1})
	}
	axis := n.axis(n.integer("axis", 0), x.Rank())
	if !n.splitsToList(x.Dim(axis)) {
		n.splitToSeries(x, axis, squeeze)
		return
	}
	if n.has(1) && n.input(1).Rank() > 0 {
		n.yieldSequence(ops.Split(x, axis, n.sizes(1, "the list of extents")...))
		return
	}
	total, _ := x.Dim(axis).Int()
	extent := 1
	if n.has(1) {
		extent = n.constant(1, "the extent")
	}
	if extent < 1 {
		n.failf("the extent is %d", extent)
	}
	n.checkSequenceLength(total / extent)
	var extents []te.Expr
	for left := total; left > 0; left -= extent {
		extents = append(extents, te.Const(min(left, extent)))
	}
	parts := ops.Split(x, axis, extents...)
	for i := 0; i < len(parts) && squeeze; i++ {
		parts[i] = ops.Squeeze(parts[i], axis)
	}
	n.yieldSequence(parts)
}

// splitsToList reports whether the number of parts is a constant, and their extents are sizes.
func (n *node) splitsToList(total te.Expr) bool {
	_, isFixed := total.Int()
	if !n.has(1) {
		return isFixed
	}
	extents := n.valid(ops.Cast(n.input(1), ndarray.Int64))
	if extents.Rank() > 0 {
		_, areSizes := extents.Elements()
		return areSizes
	}
	_, isConstant := constantInts(extents)
	return isFixed && isConstant
}
