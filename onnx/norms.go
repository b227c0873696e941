package onnx

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// normOperators rescale elements by statistics of their neighbours.
var normOperators = map[string]operator{
	"BatchNormalization":        {7, 5, convertBatchNorm},
	"GroupNormalization":        {18, 3, convertGroupNorm},
	"Hardmax":                   {1, 1, convertHardmax},
	"InstanceNormalization":     {6, 3, func(n *node) { n.yield(ops.GroupNorm(n.input(0), n.input(0).Dim(1), n.normOptions())) }},
	"LayerNormalization":        {17, 3, convertLayerNorm},
	"LogSoftmax":                {1, 1, func(n *node) { n.yield(ops.LogSoftmax(n.input(0), n.softmaxAxes()...)) }},
	"LpNormalization":           {1, 1, func(n *node) { n.yield(ops.Normalize(n.input(0), n.integer("p", 2), n.integer("axis", -1))) }},
	"LRN":                       {1, 1, convertLRN},
	"MeanVarianceNormalization": {1, 1, convertMeanVarianceNorm},
	"RMSNormalization":          {23, 2, convertRMSNorm},
	"Softmax":                   {1, 1, func(n *node) { n.yield(ops.Softmax(n.input(0), n.softmaxAxes()...)) }},
}

func (n *node) normOptions() ops.NormOptions {
	return ops.NormOptions{Scale: n.input(1), Bias: n.optional(2), Epsilon: n.float("epsilon", 1e-5)}
}

// stashed runs f on the first input, in float64 if the attribute asks for it. Anything less runs in float32 or more.
func (n *node) stashed(f func(x *te.Tensor) *te.Tensor) *te.Tensor {
	if x := n.input(0); n.dtype("stash_type", ndarray.Float32) == ndarray.Float64 {
		return ops.Cast(f(ops.Cast(x, ndarray.Float64)), x.DType())
	}
	return f(n.input(0))
}

// softmaxAxes is one axis from opset 13 on. Before, it was that axis and all after it.
func (n *node) softmaxAxes() []int {
	rank := n.input(0).Rank()
	if n.opset < 13 {
		return axesBetween(n.axis(n.integer("axis", 1), rank), rank)
	}
	return []int{n.axis(n.integer("axis", -1), rank)}
}

func convertBatchNorm(n *node) {
	x, mean, variance, o := n.ranked(0, 1), n.input(3), n.input(4), n.normOptions()
	momentum, shape := n.coefficient("momentum", 0.9), x.Shape()
	if n.integer("spatial", 1) == 0 || x.Rank() == 1 { // each element of an item is a channel of its own
		list := func(t *te.Tensor) *te.Tensor { return flattenedFrom(t, 0) }
		x, mean, variance, o.Scale, o.Bias = n.valid(flattenedFrom(x, 1)), list(mean), list(variance), list(o.Scale), list(n.input(2))
	}
	normalized := func(mean, variance *te.Tensor) *te.Tensor {
		y := ops.BatchNorm(x, mean, variance, o)
		if y.Rank() != len(shape) {
			y = ops.Reshape(y, shape)
		}
		return y
	}
	if !n.flag("training_mode") && !n.wants(1) {
		n.yield(normalized(mean, variance))
		return
	}
	blend := func(running, current te.Expr) te.Expr {
		return running.Mul(momentum).Add(current.Mul(one.Sub(momentum)).Cast(running.DType()))
	}
	batchMean, batchVariance := ops.Moments(x, append(axesBetween(2, x.Rank()), 0)...)
	n.yield(normalized(batchMean, batchVariance), ops.Reshape(ops.Map(blend, mean, batchMean), n.input(3).Shape()),
		ops.Reshape(ops.Map(blend, variance, batchVariance), n.input(4).Shape()))
}

// flattenedFrom makes one axis of the given one and all after it.
func flattenedFrom(x *te.Tensor, axis int) *te.Tensor {
	return ops.Reshape(x, append(x.Shape()[:axis], product(x.Shape()[axis:])))
}

func convertGroupNorm(n *node) {
	channels, groups, o := n.ranked(0, 2).Dim(1), te.Const(n.requiredInteger("num_groups")), n.normOptions()
	if n.opset < 21 { // the scale and the bias had an element for each group
		perChannel := func(perGroup *te.Tensor) *te.Tensor {
			return ops.Reshape(ops.Expand(ops.Unsqueeze(perGroup, 1), te.Shape{groups, channels.FloorDiv(groups)}), te.Shape{channels})
		}
		o.Scale, o.Bias = perChannel(o.Scale), perChannel(n.input(2))
	}
	n.yield(n.stashed(func(x *te.Tensor) *te.Tensor { return ops.GroupNorm(x, groups, o) }))
}

func convertHardmax(n *node) {
	x, axis := n.input(0), n.softmaxAxes()[0]
	rows := x
	if n.opset < 13 {
		rows, axis = flattened(x, axis), 1
	}
	n.yield(ops.Reshape(ops.Cast(ops.OneHot(ops.ArgMax(rows, axis), rows.Dim(axis), axis), x.DType()), x.Shape()))
}

func convertLayerNorm(n *node) {
	x, o := n.input(0), n.normOptions()
	axes := axesBetween(n.axis(n.integer("axis", -1), x.Rank()), x.Rank())
	n.yield(n.stashed(func(x *te.Tensor) *te.Tensor { return ops.LayerNorm(x, axes[0], o) }))
	if len(n.Outputs) > 1 {
		mean, variance := ops.Moments(x, axes...)
		inverse := ops.Map(func(v te.Expr) te.Expr { return one.Div(v.Add(te.Const(o.Epsilon)).Sqrt()) }, variance)
		stash := n.dtype("stash_type", ndarray.Float32)
		n.yield(ops.Cast(ops.Unsqueeze(mean, axes...), stash), ops.Cast(ops.Unsqueeze(inverse, axes...), stash))
	}
}

func convertLRN(n *node) {
	o := ops.LocalResponseOptions{Alpha: n.float("alpha", 1e-4), Beta: n.float("beta", 0.75), Bias: n.float("bias", 1)}
	n.yield(ops.LocalResponseNorm(n.input(0), n.requiredInteger("size"), o))
}

func convertMeanVarianceNorm(n *node) {
	axes, epsilon := n.integers("axes"), n.coefficient("epsilon", 1e-9)
	if axes == nil {
		axes = []int{0, 2, 3}
	}
	if n.opset < 9 && n.flag("across_channels") {
		axes = []int{0, 1, 2, 3}
	}
	rescale := n.opset >= 9 || n.integer("normalize_variance", 1) != 0
	mean, variance := ops.Moments(n.input(0), axes...)
	n.yield(ops.Map(func(x, mean, variance te.Expr) te.Expr {
		y := x.Cast(mean.DType()).Sub(mean)
		if rescale {
			y = y.Div(variance.Sqrt().Add(epsilon))
		}
		return y.Cast(x.DType())
	}, n.input(0), ops.Unsqueeze(mean, axes...), ops.Unsqueeze(variance, axes...)))
}

func convertRMSNorm(n *node) {
	y := n.stashed(func(x *te.Tensor) *te.Tensor { return ops.RMSNorm(x, n.integer("axis", -1), n.normOptions()) })
	n.yield(ops.Cast(y, n.input(1).DType()))
}
