package onnx

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// quantizeOperators convert between real numbers and their codes.
var quantizeOperators = map[string]operator{
	"DequantizeLinear":      {10, 3, convertDequantize},
	"DynamicQuantizeLinear": {11, 1, convertDynamicQuantize},
	"QuantizeLinear":        {10, 3, convertQuantize},
}

// quantization reads the scale at an input and the optional zero point after it, for codes of the given type.
func (n *node) quantization(scale int, codes elementType) ops.Quantization {
	return ops.Quantization{
		Scale: n.input(scale), Zero: n.zeroPoint(scale+1, codes),
		Type: codes.dtype, Bits: codes.narrow.NarrowBits(), Float8: codes.float8(),
	}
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

// linearQuantization is quantization with the attributes that QuantizeLinear and DequantizeLinear share.
func (n *node) linearQuantization(codes elementType) ops.Quantization {
	q := n.quantization(1, codes)
	q.Axis, q.Block = n.integer("axis", 1), n.integer("block_size", 0)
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
