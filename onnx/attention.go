package onnx

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

var attentionOperators = map[string]operator{
	"Attention":       {23, 7, convertAttention},
	"RotaryEmbedding": {23, 4, convertRotaryEmbedding},
}

// The inputs of Attention.
const (
	queryInput = iota
	keyInput
	valueInput
	maskInput
	pastKeyInput
	pastValueInput
	lengthsInput
)

// withHeads returns an input as [batch, heads, sequence, depth], which it may be already.
func (n *node) withHeads(input int, attribute string) *te.Tensor {
	x := n.ranked(input, 3)
	if x.Rank() > 3 {
		n.ignore(attribute)
		return x
	}
	return n.splitHeads(x, n.requiredInteger(attribute))
}

// yieldLikeFirstInput undoes withHeads.
func (n *node) yieldLikeFirstInput(y *te.Tensor) {
	if n.input(0).Rank() == 3 {
		y = joinHeads(y)
	}
	n.yield(y)
}

func convertAttention(n *node) {
	n.ignore("softmax_precision") // it is never below float32
	q := n.withHeads(queryInput, "q_num_heads")
	k, v := n.withHeads(keyInput, "kv_num_heads"), n.withHeads(valueInput, "kv_num_heads")
	if n.has(pastKeyInput) || n.has(pastValueInput) {
		k, v = n.valid(ops.Concat(2, n.input(pastKeyInput), k)), n.valid(ops.Concat(2, n.input(pastValueInput), v))
	}
	o := ops.AttentionOptions{
		Scale: n.float("scale", 0), SoftCap: n.float("softcap", 0), Mask: n.attentionMask(k.Dim(2)), Visible: n.visibleKeys(q.Dim(2)),
	}
	if n.given("scale") && o.Scale == 0 {
		q = scaled(q, 0)
	}
	stage := n.integer("qk_matmul_output_mode", 0)
	n.yieldLikeFirstInput(ops.Attention(q, k, v, o))
	if n.yield(k, v); !n.wants(3) {
		return
	}
	scores := ops.AttentionScores
	switch stage {
	case 0:
		o = ops.AttentionOptions{Scale: o.Scale}
	case 1:
		o = ops.AttentionOptions{Scale: o.Scale, SoftCap: o.SoftCap}
	case 2:
	case 3:
		scores = ops.AttentionWeights
	default:
		n.failf("qk_matmul_output_mode is %d, want 0 to 3", stage)
	}
	n.yield(ops.Cast(scores(q, k, o), q.DType()))
}

// attentionMask extends a mask that is shorter than the keys, hiding the rest.
func (n *node) attentionMask(keys te.Expr) *te.Tensor {
	mask := n.optional(maskInput)
	if mask == nil || mask.Rank() == 0 || mask.Dim(-1).Same(keys) || n.opset < 24 && is(mask.Dim(-1), 1) {
		return mask
	}
	o := ops.PadOptions{Before: zeros(mask.Rank()), After: append(zeros(mask.Rank()-1), keys.Sub(mask.Dim(-1)))}
	if mask.DType() != ndarray.Bool {
		o.Value = filled(nil, te.Const(math.Inf(-1)).Cast(mask.DType()))
	}
	return ops.Pad(mask.Require(mask.Dim(-1).Le(keys), "Attention: the mask is longer than the keys"), o)
}

// visibleKeys combines the causal rule, the sliding window and the lengths. It is nil if there is none of them.
func (n *node) visibleKeys(queries te.Expr) func(batch, query, key te.Expr) te.Expr {
	left, right, lengths := n.integer("left_window_size", -1), n.integer("right_window_size", -1), n.optional(lengthsInput)
	if n.flag("is_causal") {
		right = 0
	}
	if left < 0 && right < 0 && lengths == nil {
		return nil
	}
	return func(batch, query, key te.Expr) te.Expr {
		visible := te.Const(true)
		if lengths != nil {
			length := lengths.At(batch).Cast(ndarray.Int64)
			visible, query = key.Lt(length), query.Add(length).Sub(queries)
		} else if n.has(pastKeyInput) {
			query = query.Add(n.input(pastKeyInput).Dim(2))
		}
		if left >= 0 {
			visible = visible.And(query.Sub(key).Le(te.Const(left)))
		}
		if right >= 0 {
			visible = visible.And(key.Sub(query).Le(te.Const(right)))
		}
		return visible
	}
}

func convertRotaryEmbedding(n *node) {
	x := n.withHeads(0, "num_heads")
	rotated := x.Dim(3)
	if depth := n.integer("rotary_embedding_dim", 0); depth != 0 {
		rotated = te.Const(depth)
	}
	table := func(input int) *te.Tensor {
		angles := n.input(input)
		if n.has(3) {
			angles = ops.Gather(angles, n.input(3), 0)
		}
		pairs := rotated.FloorDiv(two)
		angles = angles.Require(angles.Dim(-1).Ge(pairs), "RotaryEmbedding: a cache has fewer angles than there are pairs")
		return ops.Unsqueeze(ops.Slice(angles, -1, zero, pairs, 1), 1)
	}
	n.yieldLikeFirstInput(ops.Rotary(x, table(1), table(2), ops.RotaryOptions{Interleaved: n.flag("interleaved")}))
}
