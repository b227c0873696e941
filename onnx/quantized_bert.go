package onnx

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// quantizedBertOperators are what ONNX Runtime's quantiser makes of the layers that its optimiser has fused.
var quantizedBertOperators = map[string]operator{
	"QAttention":               {1, 9, convertQAttention},
	"QEmbedLayerNormalization": {1, 18, convertQEmbedLayerNorm},
}

func convertQAttention(n *node) {
	const x, w, bias, xScale, wScale, mask, xZero, wZero, past = 0, 1, 2, 3, 4, 5, 6, 7, 8
	sums := n.integerMatMul(operand{x, xZero}, operand{w, wZero})
	projected := n.realProduct(sums, n.matMulScale(n.input(x), xScale, n.input(w), wScale), n.input(bias).DType(), bias)
	n.selfAttention(n.headsOf(n.thirds(projected)), mask, past, nil)
}

func (n *node) unstacked(stack *te.Tensor, i int) *te.Tensor {
	return n.valid(ops.Squeeze(ops.Slice(stack, 0, te.Const(i), te.Const(i+1), 1), 0))
}

// paddingPenalty returns what a mask adds to the scores, or nil. A mask is a length for each sequence, or those and
// then a start for each, or is positive at the keys that count, for each sequence or for each query.
func (n *node) paddingPenalty(input int, q *te.Tensor, keys te.Expr) *te.Tensor {
	penalty, mask, batch := n.coefficient("mask_filter_value", -10000).Cast(q.DType()), n.optional(input), q.Dim(0)
	if mask == nil {
		return nil
	}
	penalize := func(counts te.Expr) te.Expr { return te.Select(counts, zero, penalty) }
	if rank := mask.Rank(); rank == 2 || rank == 3 {
		return ops.Unsqueeze(ops.Map(func(e te.Expr) te.Expr { return penalize(e.Gt(zero)) }, mask), axesBetween(1, 5-rank)...)
	} else if rank != 1 {
		n.failf("the mask has shape %v, want 1 to 3 axes", mask.Shape())
	}
	hasStarts := mask.Dim(0).Eq(batch.Mul(two))
	bounds := ops.Cast(mask.Require(mask.Dim(0).Eq(batch).Or(hasStarts), n.Operator.Name+": the mask must have one or two numbers for each sequence"), ndarray.Int64)
	return te.Compute("mask", te.Shape{batch, one, one, keys}, func(sequence, _, _, key te.Expr) te.Expr {
		counts := key.Lt(bounds.At(sequence))
		if !mask.Dim(0).Same(batch) {
			counts = counts.And(key.Ge(te.Select(hasStarts, bounds.At(batch.Add(sequence)), zero)))
		}
		return penalize(counts)
	})
}

func convertQEmbedLayerNorm(n *node) {
	const ids, segmentIDs, words, positions, segments, gamma, beta, mask = 0, 1, 2, 3, 4, 5, 6, 7
	const toScale, toZero = 6, 11 // from the position of each of the five tables
	dequantized := func(codes *te.Tensor, table int) *te.Tensor {
		return n.valid(ops.Dequantize(codes, n.perTensor(table+toScale, table+toZero, n.typeOf(table))))
	}
	embedded := func(table int, rows *te.Tensor) *te.Tensor {
		return dequantized(ops.Gather(n.ranked(table, 2), rows, 0), table)
	}

	batch, length := n.ranked(ids, 2).Dim(0), n.input(ids).Dim(1)
	table := n.ranked(positions, 2)
	table = table.Require(length.Le(table.Dim(0)), n.Operator.Name+": the sequence is longer than the table of positions")
	sum := ops.Map(te.Expr.Add, embedded(words, n.input(ids)), dequantized(ops.Slice(table, 0, zero, length, 1), positions))
	if n.has(segmentIDs) {
		sum = ops.Map(te.Expr.Add, sum, embedded(segments, n.input(segmentIDs)))
	}
	o := ops.NormOptions{Scale: dequantized(n.input(gamma), gamma), Bias: dequantized(n.input(beta), beta), Epsilon: n.float("epsilon", 1e-12)}

	lengths := filled(te.Shape{batch}, zero.Cast(ndarray.Int32))
	if n.has(mask) {
		lengths = ops.Sum(ops.Map(func(e te.Expr) te.Expr { return e.Eq(one).Cast(ndarray.Int32) }, n.input(mask)), 1)
	}
	n.yield(ops.LayerNorm(sum, -1, o), lengths)
}
