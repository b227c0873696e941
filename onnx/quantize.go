package onnx

import (
	"fmt"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// quantizeOperators convert between real numbers and their codes.
var quantizeOperators = map[string]operator{
	"DequantizeLinear":      {10, 3, convertDequantize},
	"DequantizePacked":      {29, 1, convertDequantizePacked},
	"DynamicQuantizeLinear": {11, 1, convertDynamicQuantize},
	"QuantizeLinear":        {10, 3, convertQuantize},
}

// earlyQuantizeOperators are ONNX Runtime's own, which took 16-bit and 4-bit codes before the standard ones did.
var earlyQuantizeOperators = map[string]operator{
	"DequantizeLinear": {1, 3, convertDequantize},
	"QuantizeLinear":   {1, 3, convertQuantize},
}

// zeroPoint returns nil if the input is left out.
func (n *node) zeroPoint(i int, codes elementType) *te.Tensor {
	if !n.has(i) {
		return nil
	}
	if n.typeOf(i) != codes {
		n.failf("the zero point %q is %v, but the codes are %v", n.Inputs[i], n.typeOf(i), codes)
	}
	return n.codes(i)
}

// linearQuantization reads the inputs and attributes that QuantizeLinear and DequantizeLinear share.
func (n *node) linearQuantization(codes elementType) ops.Quantization {
	q := ops.Quantization{
		Scale: n.input(1), Zero: n.zeroPoint(2, codes), Axis: n.integer("axis", 1), Block: n.integer("block_size", 0),
		Type: codes.dtype, Bits: codes.narrow.NarrowBits(), Float8: codes.float8(),
	}
	if q.Zero != nil && is(product(q.Zero.Shape()), 1) { // ops would let it serve many scales
		q.Scale = q.Scale.Require(product(q.Scale.Shape()).Eq(one),
			fmt.Sprintf("%v: the scale has shape %v, but the zero point %v", n.Operator, q.Scale.Shape(), q.Zero.Shape()))
	}
	return q
}

func convertQuantize(n *node) {
	n.ignore("precision") // the division is in float32, as in ONNX Runtime
	codes := elementType{dtype: ndarray.Uint8}
	if n.integer("output_dtype", 0) != 0 {
		codes = n.elementType("output_dtype")
	} else if n.has(2) {
		codes = n.typeOf(2)
	}
	q := n.linearQuantization(codes)
	if q.Overflow = n.integer("saturate", 1) == 0; q.Scale.DType() == ndarray.Int32 {
		q.Scale = ops.Cast(q.Scale, ndarray.Float32)
	}
	n.yieldCodes(ops.Quantize(n.input(0), q), codes)
}

func convertDequantize(n *node) {
	q := n.linearQuantization(n.typeOf(0))
	result := q.Scale.DType()
	if n.integer("output_dtype", 0) != 0 {
		result = n.dtype("output_dtype", 0)
	}
	if q.Scale.DType().IsFloat() && result != q.Scale.DType() {
		q.Scale = ops.Cast(q.Scale, ndarray.Float32)
	}
	n.yield(ops.Cast(ops.Dequantize(n.codes(0), q), result))
}

func convertDynamicQuantize(n *node) {
	codes, q := ops.QuantizeDynamic(n.input(0))
	n.yield(codes, q.Scale, q.Zero)
}
