package main

import (
	"fmt"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// sentenceEncoder wraps a BERT-like model, which gives a vector for each token, into one that gives a vector of
// length 1 for each sentence: the mean over the tokens that are not padding.
func sentenceEncoder(model *te.Func) *te.Func {
	batch, sequence := te.Size("batch"), te.Size("sequence")
	ids := te.Placeholder("input_ids", ndarray.Int64, batch, sequence)
	mask := te.Placeholder("attention_mask", ndarray.Int64, batch, sequence)
	zeros := te.Compute("token_type_ids", ids.Shape(), func(_, _ te.Expr) te.Expr { return te.Const(0) })
	known := map[string]*te.Tensor{ids.Name(): ids, mask.Name(): mask, zeros.Name(): zeros}
	var args []*te.Tensor
	for _, input := range model.Inputs() {
		if known[input.Name()] == nil {
			known[input.Name()] = te.Failed(fmt.Errorf("the model takes %q, which a text encoder does not", input.Name()))
		}
		args = append(args, known[input.Name()])
	}
	tokens := ops.Cast(model.Apply(args...)[0], ndarray.Float32) // [batch, sequence, width]

	weights := ops.Unsqueeze(ops.Cast(mask, ndarray.Float32), -1)
	mean := ops.Map(te.Expr.Div, ops.Sum(ops.Map(te.Expr.Mul, tokens, weights), 1), ops.Sum(weights, 1))
	embedding := ops.Normalize(mean, 2, -1).Named("embedding")
	return te.NewFunc("embed", []*te.Tensor{ids, mask}, embedding).Typical(map[string]int{"batch": 4, "sequence": 32})
}
