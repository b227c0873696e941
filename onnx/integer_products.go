package onnx

import (
	"fmt"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// integerProductOperators multiply 8-bit codes, less their zero points, and sum exactly in int32.
var integerProductOperators = map[string]operator{
	"ConvInteger":   {10, 4, func(n *node) { n.yield(n.integerConv(operand{0, 2}, operand{1, 3}, absent)) }},
	"MatMulInteger": {10, 4, func(n *node) { n.yield(n.integerMatMul(operand{0, 2}, operand{1, 3})) }},
	"QLinearConv":   {10, 9, convertQLinearConv},
	"QLinearMatMul": {10, 8, convertQLinearMatMul},
}

// fusedProductOperators are ONNX Runtime's integer products, which include their scales and a bias.
var fusedProductOperators = map[string]operator{
	"DynamicQuantizeMatMul": {1, 5, convertDynamicQuantizeMatMul},
	"MatMulIntegerToFloat":  {1, 7, convertMatMulIntegerToFloat},
	"QGemm":                 {1, 9, convertQGemm},
}

// absent is the position of an input that an operator does not have.
const absent = variadic

// operand is the positions, among a node's inputs, of some codes and of their optional zero point.
type operand struct{ codes, zero int }

// wholeTensor is the axis of a scale or a zero point that must have one element.
const wholeTensor = variadic

// along returns a scale or a zero point in a shape that broadcasts against x. It has one element, or is a list for
// an axis that counts from the last, or has x's rank and does not vary along the other axis of a matrix.
func (n *node) along(input int, x *te.Tensor, axis int) *te.Tensor {
	parameter := n.codes(input)
	shape := parameter.Shape()
	misfit := fmt.Sprintf("%q has shape %v, which does not fit codes of shape %v", n.Inputs[input], shape, x.Shape())
	switch {
	case len(shape) == 0:
		return parameter
	case is(product(shape), 1):
		return te.Compute(parameter.Name(), nil, func() te.Expr { return parameter.At(zeros(len(shape))...) })
	case axis == wholeTensor:
		n.requireSingle(input)
	case len(shape) == 1 && x.Rank() >= max(-axis, 2):
		parameter = parameter.Require(shape[0].Eq(x.Dim(axis)), n.Operator.Name+": "+misfit)
		if axis == -1 {
			return n.valid(parameter)
		}
		return n.valid(ops.Unsqueeze(parameter, axesBetween(1, -axis)...))
	case len(shape) != x.Rank() || axis < -2 || len(shape) < 2 || !is(parameter.Dim(-3-axis), 1):
		n.failf("%s", misfit)
	}
	fits := te.Const(true)
	for i, extent := range shape {
		if !is(extent, 1) {
			fits = fits.And(extent.Eq(x.Dim(i)))
		}
	}
	return n.valid(parameter.Require(fits, n.Operator.Name+": "+misfit))
}

// scaleAlong is along for a scale, which it gives as float32.
func (n *node) scaleAlong(input int, x *te.Tensor, axis int) *te.Tensor {
	if !n.input(input).DType().IsFloat() {
		n.failf("the scale %q is %v, want a floating-point type", n.Inputs[input], n.typeOf(input))
	}
	return ops.Cast(n.along(input, x, axis), ndarray.Float32)
}

// centered returns an operand's codes less their zero point, as int32.
func (n *node) centered(o operand, axis int) *te.Tensor {
	codes := n.input(o.codes)
	if dtype := codes.DType(); dtype != ndarray.Uint8 && dtype != ndarray.Int8 {
		n.failf("%q is %v, want uint8 or int8", n.Inputs[o.codes], dtype)
	}
	if n.zeroPoint(o.zero, n.typeOf(o.codes)) == nil {
		return ops.Cast(codes, ndarray.Int32)
	}
	return n.valid(lessZero(codes, n.along(o.zero, codes, axis)))
}

func lessZero(codes, zeroPoint *te.Tensor) *te.Tensor {
	return ops.Map(func(code, zero te.Expr) te.Expr { return code.Cast(ndarray.Int32).Sub(zero.Cast(ndarray.Int32)) }, codes, zeroPoint)
}

// The axes of a matrix that may have their own scales and zero points.
const (
	eachRow    = -2
	eachColumn = -1
)

func (n *node) integerMatMul(a, b operand) *te.Tensor {
	return n.valid(ops.MatMul(n.centered(a, eachRow), n.centered(b, eachColumn)))
}

// integerConv pads with zeros after the zero point is gone, so the padding stands for a real 0.
func (n *node) integerConv(x, weights operand, bias int) *te.Tensor {
	o := n.convOptions(bias)
	eachFilter := -n.ranked(weights.codes, 3).Rank()
	return n.valid(ops.Conv(n.centered(x, wholeTensor), n.centered(weights, eachFilter), o))
}

// rescaled returns int32 sums as float32, times a scale that broadcasts against them.
func rescaled(sums, scale *te.Tensor) *te.Tensor {
	return ops.Map(func(sum, scale te.Expr) te.Expr { return sum.Cast(ndarray.Float32).Mul(scale) }, sums, scale)
}

// requantized turns sums of the given scale into codes, by the scale at an input and the zero point after it.
// It multiplies by the ratio of the scales, which rounds as ONNX Runtime does.
func (n *node) requantized(sums, scale *te.Tensor, resultScale int) *te.Tensor {
	q := ops.Quantization{Scale: scalarConstant[float32](1)}
	if n.has(resultScale + 1) {
		q.Zero = n.input(resultScale + 1)
		n.requireSingle(resultScale + 1)
	}
	ratio := ops.Map(te.Expr.Div, scale, n.scaleAlong(resultScale, sums, wholeTensor))
	return ops.Quantize(rescaled(sums, ratio), q)
}

func convertQLinearConv(n *node) {
	const x, xScale, xZero, w, wScale, wZero, yScale, bias = 0, 1, 2, 3, 4, 5, 6, 8
	sums := n.integerConv(operand{x, xZero}, operand{w, wZero}, bias)
	scale := ops.Map(te.Expr.Mul, n.scaleAlong(xScale, sums, wholeTensor), n.scaleAlong(wScale, sums, 1-sums.Rank()))
	n.yield(n.requantized(sums, scale, yScale))
}

// matMulScale returns the scale of the sums of a product, given each matrix with the position of its scale.
func (n *node) matMulScale(a *te.Tensor, aScale int, b *te.Tensor, bScale int) *te.Tensor {
	rows := n.scaleAlong(aScale, a, eachRow)
	if b.Rank() == 1 && rows.Rank() > 0 { // the product has no axis for a vector
		rows = ops.Squeeze(rows, eachColumn)
	}
	return ops.Map(te.Expr.Mul, rows, n.columnScale(a, b, bScale))
}

// columnScale is the part of matMulScale that comes from b.
func (n *node) columnScale(a, b *te.Tensor, bScale int) *te.Tensor {
	columns := n.scaleAlong(bScale, b, eachColumn)
	if a.Rank() == 1 && columns.Rank() > 1 {
		return ops.Squeeze(columns, eachRow)
	}
	return columns
}

func convertQLinearMatMul(n *node) {
	const a, aScale, aZero, b, bScale, bZero, yScale = 0, 1, 2, 3, 4, 5, 6
	sums := n.integerMatMul(operand{a, aZero}, operand{b, bZero})
	n.yield(n.requantized(sums, n.matMulScale(n.input(a), aScale, n.input(b), bScale), yScale))
}

// realProduct returns scaled sums in a floating-point type, plus the optional input bias.
func (n *node) realProduct(sums, scale *te.Tensor, dtype ndarray.DType, bias int) *te.Tensor {
	y := n.valid(ops.Cast(rescaled(sums, scale), dtype))
	if !n.has(bias) {
		return y
	}
	return n.valid(ops.Map(te.Expr.Add, y, n.along(bias, y, eachColumn)))
}

func convertMatMulIntegerToFloat(n *node) {
	const a, b, aScale, bScale, aZero, bZero, bias = 0, 1, 2, 3, 4, 5, 6
	sums := n.integerMatMul(operand{a, aZero}, operand{b, bZero})
	n.yield(n.realProduct(sums, n.matMulScale(n.input(a), aScale, n.input(b), bScale), n.input(aScale).DType(), bias))
}

func convertDynamicQuantizeMatMul(n *node) {
	const a, b, bScale, bZero, bias = 0, 1, 2, 3, 4
	codes, q := ops.QuantizeDynamic(n.input(a))
	sums := ops.MatMul(lessZero(codes, q.Zero), n.centered(operand{b, bZero}, eachColumn))
	scale := ops.Map(te.Expr.Mul, q.Scale, n.columnScale(codes, n.input(b), bScale))
	n.yield(n.realProduct(sums, scale, n.input(a).DType(), bias))
}

func convertQGemm(n *node) {
	const a, aScale, aZero, b, bScale, bZero, bias, yScale = 0, 1, 2, 3, 4, 5, 6, 7
	if n.input(a).Rank() != 2 || n.input(b).Rank() != 2 {
		n.failf("it multiplies shapes %v and %v, want matrices", n.input(a).Shape(), n.input(b).Shape())
	}
	left := n.centered(operand{a, aZero}, wholeTensor)
	if n.flag("transA") {
		left = ops.Transpose(left)
	}
	var right *te.Tensor
	if n.flag("transB") {
		right = ops.Transpose(n.centered(operand{b, bZero}, eachRow))
	} else {
		right = n.centered(operand{b, bZero}, eachColumn)
	}
	sums := n.valid(ops.MatMul(left, right))
	if n.has(bias) {
		sums = n.valid(ops.Map(te.Expr.Add, sums, n.input(bias)))
	}
	scale := ops.Map(te.Expr.Mul, scaled(n.scaleAlong(aScale, left, wholeTensor), n.float("alpha", 1)), n.scaleAlong(bScale, right, eachColumn))
	if n.has(yScale) {
		n.yield(n.requantized(sums, scale, yScale))
	} else {
		n.yield(rescaled(sums, scale))
	}
}
