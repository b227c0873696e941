package ops

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Quantization says how codes stand for real numbers: real = (code − Zero) · Scale.
//
// A Scale with one element serves a whole tensor, and a list has an element for each position along Axis. With Block,
// it has the tensor's shape, except that along Axis each element serves that many positions, or what is left of them.
type Quantization struct {
	Scale *te.Tensor // floats; 0 is allowed, for values that are all 0
	Zero  *te.Tensor // optional: one code, or codes in the shape of Scale; [Dequantize] also takes floats
	Axis  int
	Block int

	// Type is the integer type that [Quantize] gives: by default that of Zero, or else uint8.
	Type ndarray.DType
	// Bits, such as 4, narrows the range of Type. Each code still has an element of its own: see [Pack].
	Bits int
	// Float8, if set, makes the codes 8-bit floats, held as uint8.
	Float8 te.Float8
	// Overflow lets an 8-bit float that is too large become infinite or NaN, in place of the largest value.
	Overflow bool
}

// Quantize returns the code nearest to each element of x, dividing in float32 and rounding ties to even. Values beyond
// the range of the codes get the one at its end. NaN gets the lowest integer, and stays NaN as an 8-bit float.
func Quantize(x *te.Tensor, q Quantization) *te.Tensor {
	b := begin("Quantize", x, q.Scale)
	dtype := b.codeType(q)
	parameters := b.quantization(x, q, dtype)
	b.check(q.Zero == nil || !q.Zero.DType().IsFloat(), "the zero point must be a code, not a float")
	return b.compute(x.Shape(), func(index []te.Expr) te.Expr {
		value := x.At(index...).Cast(ndarray.Float32)
		scale, zeroPoint := parameters(index)
		if q.Float8 == 0 {
			return nearestCode(value.Div(scale), zeroPoint, dtype, q.Bits)
		}
		value = value.Div(te.Select(scale.Eq(zero), one, scale))
		if zeroPoint != nil {
			value = value.Add(q.Float8.Decode(*zeroPoint))
		}
		return q.Float8.Encode(value, !q.Overflow)
	})
}

// Dequantize returns the numbers that codes stand for, multiplying in float32. They have the type of the scale.
func Dequantize(codes *te.Tensor, q Quantization) *te.Tensor {
	b := begin("Dequantize", codes, q.Scale)
	if !b.integer(codes, "the codes") {
		return b.failed()
	}
	b.check(codes.DType().Size() <= 4, "the codes are %v, want at most 32 bits", codes.DType())
	parameters := b.quantization(codes, q, codes.DType())
	decode := func(code te.Expr) te.Expr { return code.Cast(ndarray.Int32) }
	if q.Float8 != 0 {
		decode = q.Float8.Decode
	}
	return b.compute(codes.Shape(), func(index []te.Expr) te.Expr {
		steps := decode(codes.At(index...))
		scale, zeroPoint := parameters(index)
		if zeroPoint != nil && zeroPoint.DType().IsFloat() {
			steps = steps.Cast(ndarray.Float32).Sub(zeroPoint.Cast(ndarray.Float32))
		} else if zeroPoint != nil {
			steps = steps.Sub(decode(*zeroPoint))
		}
		return steps.Cast(ndarray.Float32).Mul(scale).Cast(q.Scale.DType())
	})
}

// QuantizeDynamic quantises x to uint8 over its own range, widened to hold 0. The scale is a float32, and 1 if x is
// all zeros.
func QuantizeDynamic(x *te.Tensor) (*te.Tensor, Quantization) {
	b := begin("QuantizeDynamic", x)
	if !b.float(x) {
		return b.failed(), Quantization{Scale: b.failed(), Zero: b.failed()}
	}
	reach := reachFromZero(x)
	above, below := reach.At(zero), reach.At(one)
	_, steps := codeRange(ndarray.Uint8, 0)
	step := te.Select(above.Add(below).Eq(zero), one, above.Add(below).Div(te.Const(steps)))
	q := Quantization{
		Scale: te.Compute("scale", nil, func() te.Expr { return step }),
		Zero:  te.Compute("zero", nil, func() te.Expr { return nearestCode(below.Div(step), nil, ndarray.Uint8, 0) }),
	}
	return Quantize(x, q), q
}

// reachFromZero lists how far x goes above zero, and how far below. One kernel finds both for each row, so that x
// comes from memory once.
func reachFromZero(x *te.Tensor) *te.Tensor {
	last := max(x.Rank()-1, 0)
	rows, row := x.Shape()[:last], x.Shape()[last:]
	ofRows := te.Compute("range", inserted(rows, last, two), func(index []te.Expr) te.Expr {
		sign := one.Sub(index[last].Mul(two)).Cast(ndarray.Float32)
		return te.Max(row, func(k []te.Expr) te.Expr {
			return x.At(slices.Concat(index[:last], k)...).Cast(ndarray.Float32).Mul(sign)
		})
	})
	return te.Compute("range", te.Shape{two}, func(side te.Expr) te.Expr {
		return te.Max(rows, func(k []te.Expr) te.Expr { return ofRows.At(inserted(k, last, side)...) }).Max(zero)
	})
}

// nearestCode clamps before it rounds, so that the conversion to an integer is always in range.
func nearestCode(steps te.Expr, zeroPoint *te.Expr, dtype ndarray.DType, bits int) te.Expr {
	lowest, highest := codeRange(dtype, bits)
	low, high := te.Const(lowest).Cast(ndarray.Float32), te.Const(highest).Cast(ndarray.Float32)
	if zeroPoint != nil {
		offset := zeroPoint.Cast(ndarray.Float32)
		low, high = low.Sub(offset), high.Sub(offset)
	}
	code := te.Select(steps.Gt(low), steps, low).Min(high).Round().Cast(ndarray.Int32)
	if zeroPoint != nil {
		code = code.Add(zeroPoint.Cast(ndarray.Int32))
	}
	return code.Cast(dtype)
}

// codeRange returns the ends of an integer type that is narrowed to some bits, or not at all by 0.
func codeRange(dtype ndarray.DType, bits int) (lowest, highest int) {
	if bits == 0 {
		bits = 8 * dtype.Size()
	}
	if dtype.IsUnsigned() {
		return 0, 1<<bits - 1
	}
	return -1 << (bits - 1), 1<<(bits-1) - 1
}

// codeType returns the type that Quantize gives.
func (b *builder) codeType(q Quantization) ndarray.DType {
	dtype := ndarray.Uint8
	if b.optional(q.Zero); q.Type != 0 {
		dtype = q.Type
	} else if q.Zero != nil {
		dtype = q.Zero.DType()
	}
	b.check(dtype.IsInt() && dtype.Size() <= 2, "the codes are %v, want an integer type of 8 or 16 bits", dtype)
	b.check(q.Bits >= 0 && q.Bits <= 8*dtype.Size(), "%v cannot hold codes of %d bits", dtype, q.Bits)
	return dtype
}

// quantization checks q against x, and returns a function that reads the float32 scale and the zero point, if there
// is one, for an index in x.
func (b *builder) quantization(x *te.Tensor, q Quantization, codes ndarray.DType) func([]te.Expr) (te.Expr, *te.Expr) {
	if b.optional(q.Zero); !b.ok() {
		return nil
	}
	b.check(q.Scale.DType().IsFloat(), "the scale is %v, want a floating-point type", q.Scale.DType())
	b.check(q.Float8 == 0 || codes == ndarray.Uint8, "8-bit floats are held as uint8, not %v", codes)
	b.check(q.Block >= 0, "the block size is %d", q.Block)
	locate := b.scaleIndex(x, q)
	if q.Zero != nil {
		b.check(q.Zero.DType() == codes || q.Zero.DType().IsFloat(), "the zero point is %v, but the codes are %v", q.Zero.DType(), codes)
		if !isSingle(q.Zero) {
			b.equalShapes(q.Scale.Shape(), q.Zero.Shape(), "the extents of the scale and the zero point")
		}
		if q.Float8 != 0 && isAllZeros(q.Zero) { // adding it would lose the sign of a zero
			q.Zero = nil
		}
	}
	return func(index []te.Expr) (te.Expr, *te.Expr) {
		read := func(t *te.Tensor) te.Expr {
			if isSingle(t) {
				return t.At(slices.Repeat([]te.Expr{zero}, t.Rank())...)
			}
			return t.At(locate(index)...)
		}
		scale := read(q.Scale).Cast(ndarray.Float32)
		if q.Zero == nil {
			return scale, nil
		}
		return scale, new(read(q.Zero))
	}
}

// scaleIndex checks the shape of the scale, and returns the map from an index in x to one in it.
func (b *builder) scaleIndex(x *te.Tensor, q Quantization) func(index []te.Expr) []te.Expr {
	shape, block := q.Scale.Shape(), te.Const(q.Block)
	switch {
	case q.Block == 0 && isSingle(q.Scale), len(shape) == 0, !b.axis(&q.Axis, x):
		return nil
	case q.Block == 0:
		if b.check(len(shape) == 1, "the scale has shape %v, want one element, a list along an axis, or a block size", shape) {
			b.require(shape[0].Eq(x.Dim(q.Axis)), "the scale has shape %v, but axis %d of %v needs [%v]", shape, q.Axis, x.Shape(), x.Dim(q.Axis))
		}
		return func(index []te.Expr) []te.Expr { return index[q.Axis : q.Axis+1] }
	}
	want := te.Shape(with(x.Shape(), q.Axis, ceilDiv(x.Dim(q.Axis), block)))
	fits := te.Const(len(shape) == len(want))
	for axis := range min(len(shape), len(want)) {
		fits = fits.And(shape[axis].Eq(want[axis]))
	}
	b.require(fits, "the scale has shape %v, but blocks of %d along axis %d of %v need %v", shape, q.Block, q.Axis, x.Shape(), want)
	return func(index []te.Expr) []te.Expr { return with(index, q.Axis, index[q.Axis].FloorDiv(block)) }
}

func isSingle(x *te.Tensor) bool { return is(product(x.Shape()), 1) }

func isAllZeros(x *te.Tensor) bool {
	elements, known := x.Elements()
	return known && !slices.ContainsFunc(elements, func(e te.Expr) bool { return !is(e, 0) })
}
