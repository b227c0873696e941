package onnx

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// quantizedLayerOperators are ONNX Runtime's operators that dequantise, do what a standard one does, and quantise.
// Each tensor of codes is followed by its scale and its zero point.
var quantizedLayerOperators = map[string]operator{
	"QLinearAdd":               quantizedBinary(te.Expr.Add),
	"QLinearAveragePool":       quantizedUnary(func(n *node, x *te.Tensor) *te.Tensor { return n.inChannelOrder(x, n.averagePool) }),
	"QLinearConcat":            {1, variadic, convertQLinearConcat},
	"QLinearGlobalAveragePool": quantizedUnary(func(n *node, x *te.Tensor) *te.Tensor { return n.inChannelOrder(x, globalMean) }),
	"QLinearLeakyRelu":         quantizedUnary(leakyRelu),
	"QLinearMul":               quantizedBinary(te.Expr.Mul),
	"QLinearSigmoid":           quantizedUnary(func(_ *node, x *te.Tensor) *te.Tensor { return ops.Map(ops.Sigmoid, x) }),
	"QLinearSoftmax":           quantizedUnary(softmaxOfOpset),
	"QLinearWhere":             {1, 9, convertQLinearWhere},
}

// perTensor reads a scale and an optional zero point that have one element each.
func (n *node) perTensor(scale, zeroPoint int, codes elementType) ops.Quantization {
	q := ops.Quantization{Scale: n.input(scale), Zero: n.zeroPoint(zeroPoint, codes), Type: codes.dtype}
	if n.requireSingle(scale); q.Zero != nil {
		n.requireSingle(zeroPoint)
	}
	return q
}

func (n *node) requireSingle(input int) {
	if shape := n.codes(input).Shape(); !is(product(shape), 1) {
		n.failf("%q has shape %v, want one element", n.Inputs[input], shape)
	}
}

func (n *node) dequantized(codes int) *te.Tensor {
	return n.valid(ops.Dequantize(n.input(codes), n.perTensor(codes+1, codes+2, n.typeOf(codes))))
}

// yieldQuantized gives y the type of the input like, by the scale at an input and the zero point after it.
func (n *node) yieldQuantized(y *te.Tensor, scale, like int) {
	n.yield(ops.Quantize(y, n.perTensor(scale, scale+1, n.typeOf(like))))
}

func quantizedUnary(layer func(n *node, x *te.Tensor) *te.Tensor) operator {
	const x, yScale = 0, 3
	return operator{1, 5, func(n *node) { n.yieldQuantized(layer(n, n.dequantized(x)), yScale, x) }}
}

func quantizedBinary(f binaryFunc) operator {
	const a, b, yScale = 0, 3, 6
	return operator{1, 8, func(n *node) { n.yieldQuantized(ops.Map(f, n.dequantized(a), n.dequantized(b)), yScale, a) }}
}

func convertQLinearWhere(n *node) {
	const condition, a, b, yScale = 0, 1, 4, 7
	n.yieldQuantized(ops.Map(te.Select, n.input(condition), n.dequantized(a), n.dequantized(b)), yScale, a)
}

func convertQLinearConcat(n *node) {
	const yScale, firstPart, inputsPerPart = 0, 2, 3
	axis := n.requiredInteger("axis")
	var parts []*te.Tensor
	for i := firstPart; i < len(n.inputs); i += inputsPerPart {
		parts = append(parts, n.dequantized(i))
	}
	n.yieldQuantized(ops.Concat(axis, parts...), yScale, firstPart)
}

func leakyRelu(n *node, x *te.Tensor) *te.Tensor {
	slope := n.coefficient("alpha", 0.01)
	return ops.Map(func(e te.Expr) te.Expr { return ops.LeakyRelu(e, slope) }, x)
}

// softmaxOfOpset means what Softmax did in the opset that an attribute names.
func softmaxOfOpset(n *node, x *te.Tensor) *te.Tensor {
	n.opset = n.requiredInteger("opset")
	return ops.Softmax(x, n.softmaxAxes()...)
}

func globalMean(x *te.Tensor) *te.Tensor { return globalPool(x, ops.Mean) }

// inChannelOrder applies a pool to an image whose channels may come last.
func (n *node) inChannelOrder(x *te.Tensor, pool func(*te.Tensor) *te.Tensor) *te.Tensor {
	last := n.ranked(0, 3).Rank() - 1
	if !n.flag("channels_last") {
		return pool(x)
	}
	pooled := pool(ops.Transpose(x, slices.Concat([]int{0, last}, axesBetween(1, last))...))
	return ops.Transpose(pooled, slices.Concat([]int{0}, axesBetween(2, last+1), []int{1})...)
}

// scalarConstant is a tensor whose value is a literal wherever it is read.
func scalarConstant[T ndarray.Element](value T) *te.Tensor {
	array, err := ndarray.FromSlice([]T{value})
	if err != nil {
		return te.Failed(err)
	}
	return te.Constant("constant", array)
}
