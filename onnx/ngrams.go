package onnx

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// maxGramLength bounds the n-grams of TfIdfVectorizer, each length of which is a kernel.
const maxGramLength = 64

// convertTfIdf compares each n-gram of the pool with each place in a row, so its time is the product of their numbers.
func convertTfIdf(n *node) {
	if n.given("pool_strings") {
		n.failf("%w string", proto.ErrType)
	}
	rows := n.valid(ops.Cast(n.ranked(0, 1), ndarray.Int64))
	if rows.Rank() == 1 {
		rows = ops.Unsqueeze(rows, 0)
	}
	pool, starts, columns := n.required("pool_int64s", proto.KindInts).Ints, n.integers("ngram_counts"), n.integers("ngram_indexes")
	shortest, longest, skips := n.requiredInteger("min_gram_length"), n.requiredInteger("max_gram_length"), n.requiredInteger("max_skip_count")
	starts = append(starts, len(pool))
	if !slices.IsSorted(starts) || starts[0] < 0 || len(starts) > maxGramLength+1 || len(columns) == 0 || slices.Min(columns) < 0 || skips < 0 {
		n.failForm("ngram_counts, ngram_indexes and max_skip_count do not describe a pool of up to %d-grams", maxGramLength)
	}

	var counts []*te.Tensor
	for length := 1; length < len(starts); length++ {
		grams := ops.Reshape(constantList(n, "pool", pool[starts[length-1]:starts[length]]), te.Dims(-1, length))
		if n.valid(grams); length < shortest || length > longest {
			counts = append(counts, filled(te.Shape{rows.Dim(0), grams.Dim(0)}, zero.Cast(ndarray.Float32)))
		} else {
			counts = append(counts, occurrences(rows, grams, length, skips))
		}
	}
	scores := n.weighed(n.valid(ops.Concat(1, counts...)))
	width := te.Const(slices.Max(columns)).Add(one)
	places := ops.Expand(ops.Vector(te.Dims(columns...)...), scores.Shape())
	y := ops.ScatterElements(filled(te.Shape{rows.Dim(0), width}, zero.Cast(ndarray.Float32)), places, scores, 1, te.Expr.Add)
	n.yield(ops.Reshape(y, withEntry(n.input(0).Shape(), n.input(0).Rank()-1, width)))
}

// occurrences counts each of grams [count, length] in each row, with up to skips elements between its neighbours.
func occurrences(rows, grams *te.Tensor, length, skips int) *te.Tensor {
	strides := te.Const(skips).Min(rows.Dim(1)).Add(one)
	if length == 1 {
		strides = one
	}
	return te.Compute("occurrences", te.Shape{rows.Dim(0), grams.Dim(0)}, func(row, gram te.Expr) te.Expr {
		return te.Sum(te.Shape{strides, rows.Dim(1)}, func(skip, start te.Expr) te.Expr {
			position := func(i int) te.Expr { return start.Add(skip.Add(one).Mul(te.Const(i))) }
			matches := te.Const(true)
			for i := range length {
				matches = matches.And(rows.At(row, position(i)).Eq(grams.At(gram, te.Const(i))))
			}
			return te.Select(position(length-1).Lt(rows.Dim(1)), matches, te.Const(false)).Cast(ndarray.Float32)
		})
	})
}

func (n *node) weighed(counts *te.Tensor) *te.Tensor {
	weights := filled(nil, one.Cast(ndarray.Float32))
	if a := n.attribute("weights", proto.KindFloats); a != nil {
		weights = constantList(n, "weights", a.Floats)
	}
	return ops.Map(choice(n, "mode", "", map[string]binaryFunc{
		"TF":    func(count, _ te.Expr) te.Expr { return count },
		"IDF":   func(count, weight te.Expr) te.Expr { return count.Min(one).Mul(weight) },
		"TFIDF": te.Expr.Mul,
	}), counts, weights)
}
