package onnx

import (
	"fmt"
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// packedFormat is a layout of GGUF: blocks of bytes that hold their own scales.
type packedFormat struct {
	elements, bytes int
	decode          func(b packedBlock) te.Expr
}

var packedFormats = map[string]packedFormat{
	"gguf:q4_0":   {32, 18, func(b packedBlock) te.Expr { return b.half(0).Mul(offset(b.field(2, 4, 16), 8)) }},
	"gguf:q4_1":   {32, 20, func(b packedBlock) te.Expr { return b.half(0).Mul(offset(b.field(4, 4, 16), 0)).Add(b.half(2)) }},
	"gguf:q5_0":   {32, 22, func(b packedBlock) te.Expr { return b.half(0).Mul(offset(b.fiveBits(2), 16)) }},
	"gguf:q5_1":   {32, 24, func(b packedBlock) te.Expr { return b.half(0).Mul(offset(b.fiveBits(4), 0)).Add(b.half(2)) }},
	"gguf:q8_0":   {32, 34, func(b packedBlock) te.Expr { return b.half(0).Mul(b.signed(2)) }},
	"gguf:q8_1":   {32, 36, func(b packedBlock) te.Expr { return b.half(0).Mul(b.signed(4)) }},
	"gguf:iq4_nl": {32, 18, func(b packedBlock) te.Expr { return b.half(0).Mul(nonLinearLevels.At(b.field(2, 4, 16))) }},
	"gguf:mxfp4": {32, 17, func(b packedBlock) te.Expr {
		return powersOfTwo.At(b.byteAt(zero)).Mul(float4Levels.At(b.field(1, 4, 16)))
	}},
	"gguf:q2_k": {256, 84, decodeQ2K},
	"gguf:q3_k": {256, 110, decodeQ3K},
	"gguf:q4_k": {256, 144, func(b packedBlock) te.Expr { return b.withSixBitScales(b.field(16, 4, 32)) }},
	"gguf:q5_k": {256, 176, func(b packedBlock) te.Expr {
		return b.withSixBitScales(joined(b.field(16, 1, 32), b.field(48, 4, 32), 4))
	}},
	"gguf:q6_k": {256, 210, decodeQ6K},
}

// powerBias is the position of 1 in powersOfTwo.
const powerBias = 128

var (
	nonLinearLevels = lookupTable("levels", []float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113})
	// float4Levels are doubled, which powerBias makes up for.
	float4Levels = lookupTable("levels", []float32{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12})
	powersOfTwo  = func() *te.Tensor {
		powers := make([]float32, 2*powerBias)
		for i := range powers {
			powers[i] = float32(math.Ldexp(1, i-powerBias))
		}
		return lookupTable("powers", powers)
	}()
)

func convertDequantizePacked(n *node) {
	format, dtype := choice(n, "format", "", packedFormats), n.dtype("output_dtype", ndarray.Float32)
	data, shape := n.input(0), te.Dims(toInts(n.required("shape", proto.KindInts).Ints)...)
	if data.DType() != ndarray.Uint8 || data.Rank() != 1 || !dtype.IsFloat() {
		n.failf("it makes %v of %v%v, want floats from a list of uint8", dtype, data.DType(), data.Shape())
	}
	elements, size := te.Const(format.elements), te.Const(format.bytes)
	if len(shape) == 0 || !is(shape[len(shape)-1].Mod(elements), 0) {
		n.failForm("the rows of shape %v are not whole blocks of %v", shape, elements)
	}
	count := product(n.valid(filled(shape, zero)).Shape())
	length := count.FloorDiv(elements).Mul(size)
	data = data.Require(data.Dim(0).Eq(length), fmt.Sprintf("DequantizePacked: shape %v takes %v bytes, but there are %v", shape, length, data.Dim(0)))
	n.yield(ops.Reshape(te.Compute("Dequantize", te.Shape{count}, func(i te.Expr) te.Expr {
		return format.decode(packedBlock{data, i.FloorDiv(elements).Mul(size), i.Mod(elements)}).Cast(dtype)
	}), shape))
}

// packedBlock reads the fields of a block that belong to one of its elements.
type packedBlock struct {
	data           *te.Tensor
	start, element te.Expr
}

// group returns b for fields that each serve several elements.
func (b packedBlock) group(elements int) packedBlock {
	b.element = b.element.FloorDiv(te.Const(elements))
	return b
}

func (b packedBlock) byteAt(position te.Expr) te.Expr { return b.data.At(b.start.Add(position)) }

func (b packedBlock) signed(first int) te.Expr {
	return b.byteAt(b.element.Add(te.Const(first))).Cast(ndarray.Int8).Cast(ndarray.Float32)
}

// field reads a few bits from runs of bytes. Elements take the lowest bits of each byte in a run, then the next bits.
func (b packedBlock) field(first, bits, run int) te.Expr {
	perByte, length := te.Const(8/bits), te.Const(run)
	sweep := b.element.FloorDiv(length)
	position := sweep.FloorDiv(perByte).Mul(length).Add(b.element.Mod(length)).Add(te.Const(first))
	return b.byteAt(position).Shr(sweep.Mod(perByte).Mul(te.Const(bits)).Cast(ndarray.Uint8)).And(te.Const(1<<bits - 1))
}

// fiveBits reads 32 high bits, and the nibbles after them.
func (b packedBlock) fiveBits(first int) te.Expr {
	return joined(b.field(first, 1, 1), b.field(first+4, 4, 16), 4)
}

func joined(high, low te.Expr, lowBits int) te.Expr { return high.Shl(te.Const(lowBits)).Or(low) }

// offset returns a code less its zero point, as a float.
func offset(code te.Expr, zeroPoint int) te.Expr {
	return code.Cast(ndarray.Int32).Sub(te.Const(zeroPoint)).Cast(ndarray.Float32)
}

// half reads a little-endian float16.
func (b packedBlock) half(first int) te.Expr {
	const mantissa, bias, special = 10, 15, 31
	bits := joined(b.byteAt(te.Const(first+1)).Cast(ndarray.Int32), b.byteAt(te.Const(first)).Cast(ndarray.Int32), 8)
	exponent, fraction := bits.Shr(te.Const(mantissa)).And(te.Const(special)), bits.And(te.Const(1<<mantissa-1))
	size := offset(joined(exponent.Min(one), fraction, mantissa), 0).Mul(powersOfTwo.At(exponent.Max(one).Add(te.Const(powerBias - bias - mantissa))))
	beyond := te.Select(exponent.Lt(te.Const(special)), te.Const(1.0), te.Select(fraction.Eq(zero), te.Const(math.Inf(1)), te.Const(math.NaN())))
	return size.Mul(beyond).Mul(te.Select(bits.Lt(te.Const(1<<15)), te.Const(1.0), te.Const(-1.0)))
}

func decodeQ2K(b packedBlock) te.Expr {
	pair := b.byteAt(b.group(16).element)
	scale, least := offset(pair.And(te.Const(15)), 0), offset(pair.Shr(te.Const(4)), 0)
	return b.half(80).Mul(scale).Mul(offset(b.field(16, 2, 32), 0)).Sub(b.half(82).Mul(least))
}

func decodeQ3K(b packedBlock) te.Expr {
	scale := joined(b.group(16).field(104, 2, 4), b.group(16).field(96, 4, 8), 4)
	return b.half(108).Mul(offset(scale, 32)).Mul(offset(joined(b.field(0, 1, 32), b.field(32, 2, 32), 2), 4))
}

func decodeQ6K(b packedBlock) te.Expr {
	return b.half(208).Mul(b.group(16).signed(192)).Mul(offset(joined(b.field(128, 2, 32), b.field(0, 4, 64), 4), 32))
}

// withSixBitScales applies the scale and the minimum that Q4_K and Q5_K have for each 32 codes. The first four of each
// kind are the low bits of a byte. The others have two bits above those, and a nibble in the last four bytes.
func (b packedBlock) withSixBitScales(code te.Expr) te.Expr {
	const scales, minima, nibbles = 4, 8, 12
	group, four := b.group(32).element, te.Const(4)
	sixBits := func(first, shift int) te.Expr {
		shared, nibble := b.byteAt(group.Mod(four).Add(te.Const(first))), b.byteAt(group.Mod(four).Add(te.Const(nibbles)))
		late := joined(shared.Shr(te.Const(6)), nibble.Shr(te.Const(shift)).And(te.Const(15)), 4)
		return offset(te.Select(group.Lt(four), shared.And(te.Const(63)), late), 0)
	}
	return b.half(0).Mul(sixBits(scales, 0)).Mul(offset(code, 0)).Sub(b.half(2).Mul(sixBits(minima, 4)))
}
