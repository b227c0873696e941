package compiler

import (
	"fmt"

	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// codes returns bytes of any value, as a constant or an input.
func (d *draw) codes(dtype ndarray.DType, constant bool, shape ...te.Expr) *te.Tensor {
	dims := d.array(dtype, shape).Shape()
	array := tetest.Fill(dtype, dims, func(int) int64 { return d.Int64N(256) - map[bool]int64{true: 128}[dtype == ndarray.Int8] })
	if constant && !hasSymbolicSize(shape) {
		return te.Constant("w", array)
	}
	x := te.Placeholder(fmt.Sprintf("x%d", len(d.inputs)), dtype, shape...)
	d.inputs, d.arrays = append(d.inputs, x), append(d.arrays, array)
	return x
}

func hasSymbolicSize(shape te.Shape) bool {
	for _, size := range shape {
		if _, known := size.Int(); !known {
			return true
		}
	}
	return false
}

func (d *draw) byteType() ndarray.DType { return pick(d, ndarray.Int8, ndarray.Uint8) }

// centred returns codes less a zero point, if it draws one, as int32.
func (d *draw) centred(codes *te.Tensor) *te.Tensor {
	wide := ops.Map(func(e te.Expr) te.Expr { return e.Cast(ndarray.Int32) }, codes)
	if d.IntN(2) == 0 {
		return wide
	}
	zero := d.codes(codes.DType(), d.IntN(3) > 0)
	return ops.Map(func(e, zero te.Expr) te.Expr { return e.Sub(zero.Cast(ndarray.Int32)) }, wide, zero)
}

// drawIntegerMatmul has an int32 result, which must be exact.
func drawIntegerMatmul(d *draw) *te.Tensor {
	d.dtype = ndarray.Int32
	batch, m, n, k := d.dim(pick(d, 1, 1, 3)), d.dim(d.extent(50*d.scale)), d.dim(d.extent(50*d.scale)), d.dim(d.extent(pick(d, 20, 100, 300)*d.scale))
	a := d.centred(d.codes(d.byteType(), false, batch, m, k))
	if d.IntN(4) == 0 {
		return ops.MatMul(a, ops.Transpose(d.centred(d.codes(d.byteType(), false, batch, n, k)), 0, 2, 1))
	}
	return ops.MatMul(a, d.centred(d.codes(d.byteType(), d.IntN(4) > 0, k, n)))
}

// drawIntegerConv pads with the zero point, and has an exact result too.
func drawIntegerConv(d *draw) *te.Tensor {
	d.dtype = ndarray.Int32
	groups, kernel := pick(d, 1, 1, 1, 2), pick(d, 1, 2, 3, 3)
	channels, filters := pick(d, 3, d.extent(24*d.scale), 64), d.extent(30*d.scale)
	side := func() int { return 2*kernel + d.IntN(4*d.scale) }
	x := d.centred(d.codes(d.byteType(), false, d.dim(1+d.IntN(2)), pick(d, te.Const[int], d.dim)(side()), te.Const(side()), te.Const(groups*channels)))
	w := d.centred(d.codes(d.byteType(), true, te.Dims(groups*filters, channels, kernel, kernel)...))
	y := ops.Conv(ops.Transpose(x, 0, 3, 1, 2), w, ops.ConvOptions{Window: d.window(kernel), Groups: groups})
	return ops.Transpose(y, 0, 2, 3, 1)
}

// drawDecodedMatmul multiplies floats by weights that are stored in 16, 8 or 4 bits.
func drawDecodedMatmul(d *draw) *te.Tensor {
	d.dtype = ndarray.Float32
	m, n, k := d.dim(pick(d, 1, d.extent(30*d.scale))), 32+d.extent(60*d.scale), 32+d.extent(200*d.scale)
	return d.epilogue(ops.MatMul(d.input(m, te.Const(k)), d.narrowWeights(d.Uint64(), k, n)))
}

// narrowWeights returns the same kind of them for the same number.
func (d *draw) narrowWeights(kind uint64, k, n int) *te.Tensor {
	scales := func(shape ...int) *te.Tensor {
		return te.Constant("scale", d.array(ndarray.Float32, te.Dims(shape...)))
	}
	switch kind % 4 {
	case 0:
		halves := te.Constant("w", d.array(pick(d, ndarray.Float16, ndarray.BFloat16), te.Dims(k, n)))
		return ops.Map(func(e te.Expr) te.Expr { return e.Cast(ndarray.Float32) }, halves)
	case 1:
		return ops.Dequantize(d.codes(d.byteType(), true, te.Dims(k, n)...), ops.Quantization{Scale: scales(n), Axis: 1})
	}
	block, pairs := pick(d, 16, 32, 128), d.codes(ndarray.Uint8, true, te.Dims(n, (k+1)/2)...)
	scale := scales(n, (k+block-1)/block)
	zero := d.codes(ndarray.Uint8, true, scale.Shape()...)
	isSymmetric := d.IntN(2) == 0
	return te.Compute("w", te.Dims(k, n), func(k, j te.Expr) te.Expr {
		pair, at := pairs.At(j, k.FloorDiv(te.Const(2))).Cast(ndarray.Int32), k.FloorDiv(te.Const(block))
		code := pair.Shr(k.Mod(te.Const(2)).Mul(te.Const(4)).Cast(ndarray.Int32)).And(te.Const(15))
		centre := te.Const(8).Cast(ndarray.Int32)
		if !isSymmetric {
			centre = zero.At(j, at).Cast(ndarray.Int32).And(te.Const(15))
		}
		return code.Sub(centre).Cast(ndarray.Float32).Mul(scale.At(j, at))
	})
}
