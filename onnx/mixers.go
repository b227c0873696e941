package onnx

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// mixerOperators are the layers that language models have beside plain attention.
var mixerOperators = map[string]operator{
	"CausalConvWithState": {27, 4, convertCausalConv},
	"GroupedMatMul":       {29, 4, convertGroupedMatMul},
	"LinearAttention":     {27, 6, convertLinearAttention},
}

// previewDomain holds the operators that are on their way into the standard.
const previewDomain = "ai.onnx.preview"

var previewOperators map[string]operator // filled by init, as operators is

func init() { previewOperators = map[string]operator{"FlexAttention": {1, 3, convertFlexAttention}} }

func convertCausalConv(n *node) {
	const bias, past = 2, 3
	x, kernel, dilation := n.ranked(0, 3), n.ranked(1, 3), n.integer("dilation", 1)
	activation := choice(n, "activation", "none", map[string]unaryFunc{"none": unchanged, "silu": ops.Silu, "swish": ops.Silu})
	if dilation < 1 {
		n.failForm("the dilation is %d", dilation)
	}
	history := kernel.Dim(2).Sub(one).Mul(te.Const(dilation))
	state := filled(withEntry(x.Shape(), 2, history), zero.Cast(x.DType()))
	if n.has(past) {
		state = n.input(past).Require(n.input(past).Dim(2).Eq(history), "CausalConvWithState: the state is not as long as the kernel's reach")
	}
	samples := n.valid(ops.Concat(2, state, x))
	samples = samples.Require(kernel.Dim(0).Eq(x.Dim(1)).And(kernel.Dim(1).Eq(one)), "CausalConvWithState: want one kernel for each channel")
	samples, kernel = atLeastSingle(samples), atLeastSingle(kernel)
	y := te.Compute("CausalConv", x.Shape(), func(item, channel, t te.Expr) te.Expr {
		return te.Sum(te.Shape{kernel.Dim(2)}, func(tap te.Expr) te.Expr {
			return samples.At(item, channel, t.Add(tap.Mul(te.Const(dilation)))).Mul(kernel.At(channel, zero, tap))
		})
	})
	if n.has(bias) {
		y = ops.Map(te.Expr.Add, y, ops.Unsqueeze(atLeastSingle(n.input(bias)), 1))
	}
	n.yield(ops.Cast(ops.Map(activation, y), x.DType()), ops.Cast(ops.Split(samples, 2, x.Dim(2), history)[1], x.DType()))
}

func unchanged(x te.Expr) te.Expr { return x }

func convertGroupedMatMul(n *node) {
	x, weights, groups := n.ranked(0, 2), n.ranked(1, 3), n.ranked(2, 2)
	if n.flag("transB") {
		weights = n.valid(ops.Transpose(weights, 0, 2, 1))
	}
	fits := x.Dim(1).Eq(weights.Dim(1)).And(x.Dim(0).Eq(groups.Dim(0)))
	x, weights = atLeastSingle(x.Require(fits, "GroupedMatMul: the input does not fit the weights or the groups")), atLeastSingle(weights)
	y := te.Compute("GroupedMatMul", append(groups.Shape(), weights.Dim(2)), func(row, pick, column te.Expr) te.Expr {
		return te.Sum(te.Shape{x.Dim(1)}, func(k te.Expr) te.Expr { return x.At(row, k).Mul(weights.At(groups.At(row, pick), k, column)) })
	})
	if n.has(3) {
		y = ops.Map(te.Expr.Add, y, atLeastSingle(ops.Gather(n.input(3), groups, 0)))
	}
	n.yield(ops.Cast(y, n.input(0).DType()))
}

func convertFlexAttention(n *node) {
	q, k, v := n.ranked(queryInput, 4), n.ranked(keyInput, 4), n.ranked(valueInput, 4)
	dtype := n.dtype("softmax_precision", atLeastSingle(q).DType())
	if dtype == ndarray.Float64 {
		q, k = ops.Cast(q, dtype), ops.Cast(k, dtype)
	}
	o := ops.AttentionOptions{Scale: n.float("scale", 0)}
	if n.given("scale") && o.Scale == 0 {
		q = scaled(q, 0)
	}
	scores := n.modified("score_mod", n.valid(ops.Cast(ops.AttentionScores(q, k, o), dtype)))
	weights := n.modified("prob_mod", n.valid(ops.Softmax(scores, -1)))
	grouped := ops.Reshape(weights, te.Shape{q.Dim(0), v.Dim(1), q.Dim(1).FloorDiv(v.Dim(1)), q.Dim(2), k.Dim(2)})
	y := ops.Einsum("bghqk,bgkd->bghqd", grouped, ops.Cast(v, dtype))
	n.yield(ops.Cast(ops.Reshape(y, withEntry(q.Shape(), 3, v.Dim(3))), v.DType()))
}

// modified passes x through the graph in an attribute, if the node has it.
func (n *node) modified(attribute string, x *te.Tensor) *te.Tensor {
	a := n.attribute(attribute, proto.KindGraph)
	if a == nil {
		return x
	}
	if len(a.Graph.Inputs) != 1 || len(a.Graph.Outputs) != 1 {
		n.failForm("%s must have one input and one output", attribute)
	}
	body := n.scope.newScope(n.scope, n.scope.opsets, a.Graph.Nodes, a.Graph.Initializers)
	body.values[a.Graph.Inputs[0].Name] = &value{tensor: x, sources: n.sources(), failed: n.blocked}
	result := body.lookup(a.Graph.Outputs[0].Name)
	switch {
	case result != nil && result.failed:
		n.blocked = true
		return x
	case result == nil || result.tensor == nil || result.narrow != 0 || result.tensor.DType() != x.DType():
		n.failf("%s must give a tensor of %v", attribute, x.DType())
	}
	return n.valid(ops.Reshape(result.tensor, x.Shape()))
}
