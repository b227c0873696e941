package compiler

import (
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// filled returns a constant, or an input, whose elements are drawn by element.
func (d *draw) filled(constant bool, dtype ndarray.DType, shape te.Shape, element func() float64) *te.Tensor {
	like := d.array(ndarray.Float64, shape)
	values := make([]float64, like.Len())
	for i := range values {
		values[i] = element()
	}
	wide, _ := ndarray.FromSlice(values, like.Shape()...)
	array, _ := wide.Cast(dtype)
	if constant {
		return te.Constant("w", array)
	}
	x := d.typedInput(dtype, shape...)
	d.arrays[len(d.arrays)-1] = array
	return x
}

// scales are powers of two, so that no order of arithmetic moves a tie.
func (d *draw) scales(dtype ndarray.DType, shape ...te.Expr) *te.Tensor {
	return d.filled(true, dtype, shape, func() float64 { return math.Ldexp(1, -4-d.IntN(3)) })
}

// product multiplies what left and right make, as matrices or as images and filters. right gets the axis of its columns.
func (d *draw) product(left func(shape ...te.Expr) *te.Tensor, right func(columns int, shape ...te.Expr) *te.Tensor) *te.Tensor {
	depth := func(most int) te.Expr { n := d.extent(most); return te.Const(pick(d, n, (n+31)/32*32)) }
	if d.IntN(3) > 0 {
		m, n, k := d.dim(d.extent(pick(d, 4, 70*d.scale))), te.Const(d.extent(70*d.scale)), depth(pick(d, 40, 300)*d.scale)
		return ops.MatMul(left(m, k), right(1, k, n))
	}
	kernel, channels := pick(d, 1, 2, 3, 3), pick(d, te.Const(3), depth(48*d.scale), te.Const(64))
	side := func() te.Expr { return te.Const(2*kernel + d.IntN(5*d.scale)) }
	x := ops.Transpose(left(d.dim(1+d.IntN(2)), side(), side(), channels), 0, 3, 1, 2)
	w := right(0, te.Const(d.extent(40*d.scale)), channels, te.Const(kernel), te.Const(kernel))
	return ops.Transpose(ops.Conv(x, w, ops.ConvOptions{Window: d.window(kernel)}), 0, 2, 3, 1)
}

// drawRequantised quantises exact sums of products of bytes again, and may add a quantised residual.
func drawRequantised(d *draw) *te.Tensor {
	d.dtype = ndarray.Int32
	centred := func(constant bool, shape ...te.Expr) *te.Tensor {
		codes := d.codes(d.byteType(), constant, shape...)
		zero := pick(d, 0, 0, 5, map[ndarray.DType]int{ndarray.Int8: -128, ndarray.Uint8: 128}[codes.DType()])
		return ops.Map(func(code te.Expr) te.Expr { return code.Cast(ndarray.Int32).Sub(te.Const(zero)) }, codes)
	}
	sums := d.product(
		func(shape ...te.Expr) *te.Tensor { return centred(false, shape...) },
		func(_ int, shape ...te.Expr) *te.Tensor { return centred(d.IntN(4) > 0, shape...) },
	)
	real := ops.Map(func(sum te.Expr) te.Expr { return sum.Cast(ndarray.Float32).Mul(te.Const(1.0 / (1 << 16))) }, sums)
	requantised := func(x *te.Tensor) (*te.Tensor, ops.Quantization) {
		zero := pick(d, 0, d.IntN(100))
		q := ops.Quantization{Scale: d.scales(ndarray.Float32), Zero: d.filled(true, d.byteType(), nil, func() float64 { return float64(zero) })}
		return ops.Quantize(x, q), q
	}
	y, q := requantised(real)
	if d.IntN(2) == 0 {
		residual := ops.Dequantize(d.codes(d.byteType(), false, y.Shape()...), ops.Quantization{Scale: d.scales(ndarray.Float32)})
		y, _ = requantised(ops.Map(te.Expr.Add, ops.Dequantize(y, q), residual))
	}
	return y
}

// drawFloat8 multiplies two operands of 8-bit floats.
func drawFloat8(d *draw) *te.Tensor {
	d.dtype, d.precision = ndarray.Float32, pick(d, "f32", "f16", "f16")
	decoded := func(constant bool, q ops.Quantization, shape ...te.Expr) *te.Tensor {
		q.Float8 = pick(d, te.E4M3FN, te.E4M3FN, te.E4M3FN, te.E4M3FN, te.E5M2, te.E4M3FNUZ)
		code := func() float64 { return float64(ir.Float8(q.Float8).Encode(d.NormFloat64(), true)) }
		return ops.Dequantize(d.filled(constant, ndarray.Uint8, shape, code), q)
	}
	return d.epilogue(d.product(
		func(shape ...te.Expr) *te.Tensor {
			return decoded(false, ops.Quantization{Scale: d.scales(ndarray.Float32)}, shape...)
		},
		func(columns int, shape ...te.Expr) *te.Tensor {
			return decoded(d.IntN(4) > 0, ops.Quantization{Scale: d.scales(ndarray.Float32, shape[columns]), Axis: columns}, shape...)
		},
	))
}

// drawNarrowWeights multiplies floats by weights that are stored in fewer bits.
func drawNarrowWeights(d *draw) *te.Tensor {
	d.floats()
	return d.epilogue(d.product(d.input, func(columns int, shape ...te.Expr) *te.Tensor {
		bits, dtype := pick(d, 2, 4, 4, 4, 8, 16), d.byteType()
		if bits == 16 {
			return ops.Cast(d.filled(true, pick(d, ndarray.Float16, ndarray.BFloat16), shape, d.NormFloat64), d.dtype)
		}
		last := len(shape) - 1
		length, _ := shape[last].Int()
		packed := append(te.Shape{}, shape...)
		packed[last] = te.Const((length*bits + 7) / 8)
		codes := ops.Unpack(d.codes(ndarray.Uint8, true, packed...), bits, dtype, shape[last])
		if bits == 4 && d.IntN(4) == 0 {
			table := d.filled(true, d.dtype, te.Dims(16), d.NormFloat64)
			return ops.Map(func(code te.Expr) te.Expr { return table.At(code.Cast(ndarray.Int64).Mod(te.Const(16))) }, codes)
		}
		q, parameters := ops.Quantization{Axis: columns}, shape[columns:columns+1]
		if d.IntN(3) > 0 {
			q.Axis, q.Block = pick(d, 1-columns, 1-columns, columns), pick(d, 16, 32, 32, 24)
			extent, _ := shape[q.Axis].Int()
			parameters = append(te.Shape{}, shape...)
			parameters[q.Axis] = te.Const((extent + q.Block - 1) / q.Block)
		}
		q.Scale = d.filled(true, d.dtype, parameters, func() float64 { return d.NormFloat64() / float64(int(1)<<bits) })
		if d.IntN(2) == 0 {
			q.Zero = d.filled(true, dtype, parameters, func() float64 { return float64(d.IntN(1 << (bits - 1))) })
		}
		return ops.Dequantize(codes, q)
	}))
}
