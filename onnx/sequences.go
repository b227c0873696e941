package onnx

import (
	"slices"

	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// maxSequence bounds a sequence, whose tensors each become part of the graph.
const maxSequence = 4096

// sequenceOperators handle lists of tensors. Lengths and positions are constants, so no list outlives the import.
var sequenceOperators = map[string]operator{
	"ConcatFromSequence": {11, 1, convertConcatFromSequence},
	"SequenceAt":         {11, 2, func(n *node) { n.yield(n.sequence()[n.position(1, len(n.sequence())-1)]) }},
	"SequenceConstruct":  {11, variadic, func(n *node) { n.yieldSequence(n.tensors()) }},
	"SequenceEmpty":      {11, 0, func(n *node) { n.ignore("dtype"); n.yieldSequence(nil) }},
	"SequenceErase":      {11, 2, convertSequenceErase},
	"SequenceInsert":     {11, 3, convertSequenceInsert},
	"SequenceLength":     {11, 1, func(n *node) { n.yield(filled(nil, te.Const(len(n.sequence())))) }},
	"SplitToSequence":    {11, 2, convertSplitToSequence},
}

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
	x, squeeze := n.input(0), n.integer("keepdims", 1) == 0 && !n.has(1)
	axis := n.axis(n.integer("axis", 0), x.Rank())
	if n.has(1) && n.input(1).Rank() > 0 {
		n.yieldSequence(ops.Split(x, axis, n.sizes(1, "the list of extents")...))
		return
	}
	total, ok := x.Dim(axis).Int()
	if !ok {
		n.failf("%w", &unboundError{what: "the number of parts"})
	}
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
