package onnx

import (
	"math"
	"math/bits"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// bitOperators read or arrange the bits of elements.
var bitOperators = map[string]operator{
	"BitCast": {26, 1, convertBitCast},
	"Pack":    {29, 1, convertPack},
	"Unpack":  {29, 2, convertUnpack},
}

func (t elementType) bits() int {
	if t.narrow != 0 {
		return t.narrow.NarrowBits()
	}
	return 8 * t.dtype.Size()
}

func convertBitCast(n *node) {
	from, to := n.typeOf(0), n.elementType("to")
	if from.bits() != to.bits() {
		n.failf("%v and %v differ in width", from, to)
	}
	n.yieldCodes(ops.Map(func(e te.Expr) te.Expr {
		switch {
		case from == to:
			return e
		case to.bits() >= 32:
			return e.Bitcast(to.dtype)
		case to.bits() == 16:
			return fromHalfWord(halfWord(e), to.dtype)
		}
		spare := te.Const(8 - to.bits()) // a code of less than a byte has its sign extended
		if e = e.Cast(ndarray.Uint8); to.dtype == ndarray.Bool {
			return e.Cast(to.dtype)
		}
		return e.Cast(to.dtype).Shl(spare).Shr(spare)
	}, n.codes(0)), to)
}

// The layout of float16, and its relation to float32's.
const (
	halfSign      = 0x8000
	halfInfinity  = 0x7c00
	halfShift     = 13               // between their significands
	halfRebias    = (127 - 15) << 10 // between their exponents, in float16's place
	halfNormal    = 0x1p-14          // the least normal number
	halfSubnormal = 0x1p-24          // the step between smaller ones
	singleNaN     = 0x7f800000       // the exponent of infinities and NaNs
)

// halfWord returns the bits of a 16-bit value as a uint32. Arithmetic sees half precision as float32, which is exact.
func halfWord(e te.Expr) te.Expr {
	if e.DType().IsInt() {
		return e.Cast(ndarray.Uint16).Cast(ndarray.Uint32)
	}
	single := e.Cast(ndarray.Float32)
	high := single.Bitcast(ndarray.Uint32).Shr(te.Const(16))
	if e.DType() == ndarray.BFloat16 {
		return high
	}
	size := single.Abs()
	shifted := size.Bitcast(ndarray.Uint32).Shr(te.Const(halfShift))
	magnitude := te.Select(size.Lt(te.Const(math.Inf(1))), shifted.Sub(te.Const(halfRebias)), shifted.And(te.Const(halfSign-1)))
	magnitude = te.Select(size.Lt(te.Const(halfNormal)), size.Div(te.Const(halfSubnormal)).Cast(ndarray.Uint32), magnitude)
	return magnitude.Or(high.And(te.Const(halfSign)))
}

// fromHalfWord undoes halfWord.
func fromHalfWord(word te.Expr, to ndarray.DType) te.Expr {
	switch {
	case to.IsInt():
		return word.Cast(to)
	case to == ndarray.BFloat16:
		return word.Shl(te.Const(16)).Bitcast(ndarray.Float32).Cast(to)
	}
	magnitude, shift := word.And(te.Const(halfSign-1)), te.Const(halfShift)
	small := magnitude.Cast(ndarray.Float32).Mul(te.Const(halfSubnormal)).Bitcast(ndarray.Uint32)
	single := te.Select(magnitude.Lt(te.Const(halfInfinity)), magnitude.Add(te.Const(halfRebias)).Shl(shift), magnitude.Shl(shift).Or(te.Const(singleNaN)))
	single = te.Select(magnitude.And(te.Const(halfInfinity)).Eq(zero), small, single)
	return single.Or(word.And(te.Const(halfSign)).Shl(te.Const(16))).Bitcast(ndarray.Float32).Cast(to)
}

// packing is how Pack lays out a row: groups of codes are numbers in some radix, whose bits run on from word to word.
type packing struct {
	powers []uint64 // of the radix, for each code of a group
	radix  uint64
	width  int // the bits of a group
}

func (n *node) packing() packing {
	const widestCode = 8
	radix, size := n.integer("radix", 0), n.integer("group_size", 0)
	if width := n.integer("bits", 0); width > 0 && width <= widestCode && !n.given("radix") && !n.given("group_size") {
		radix, size = 1<<width, 1
	} else if n.given("bits") || radix < 2 || radix > 1<<widestCode || size < 1 {
		n.failForm("want either bits from 1 to 8, or a radix from 2 to 256 and a group_size")
	}
	p, values := packing{radix: uint64(radix)}, uint64(1)
	for range size {
		if values > math.MaxInt64/p.radix {
			n.failForm("%d codes of radix %d do not fit 63 bits", size, radix)
		}
		p.powers, values = append(p.powers, values), values*p.radix
	}
	p.width = bits.Len64(values - 1)
	return p
}

func piecesOf(a te.Expr, b int) te.Expr { return a.Add(te.Const(b - 1)).FloorDiv(te.Const(b)) }

// regrouped cuts the bits along an axis, from of them in each element, into count pieces of to bits. Zeros follow them.
func regrouped(x *te.Tensor, axis, from, to int, count te.Expr) *te.Tensor {
	return te.Compute("bits", withEntry(x.Shape(), axis, count), func(index []te.Expr) te.Expr {
		start := index[axis].Mul(te.Const(to))
		first, skipped := start.FloorDiv(te.Const(from)), start.Mod(te.Const(from))
		element := func(i int) te.Expr {
			position := first.Add(te.Const(i))
			return te.Select(position.Lt(x.Dim(axis)), x.At(withEntry(index, axis, position)...).Cast(ndarray.Uint64), zero)
		}
		piece := element(0).Shr(skipped.Cast(ndarray.Uint64))
		for i := 1; i*from < to+from-1; i++ {
			shift := te.Const(i * from).Sub(skipped)
			piece = piece.Or(te.Select(shift.Lt(te.Const(to)), element(i).Shl(shift.Cast(ndarray.Uint64)), zero))
		}
		return piece.And(te.Const(uint64(1)<<to - 1))
	})
}

func (n *node) wordBits(dtype ndarray.DType) int {
	if dtype != ndarray.Uint8 && dtype != ndarray.Uint32 {
		n.failf("the words are %v, want uint8 or uint32", dtype)
	}
	return 8 * dtype.Size()
}

func convertPack(n *node) {
	p, dtype := n.packing(), n.dtype("output_type", ndarray.Uint8)
	axis, size := n.axis(n.integer("axis", -1), n.input(0).Rank()), len(p.powers)
	count := piecesOf(n.input(0).Dim(axis), size)
	codes := n.valid(resized(n.input(0), axis, count.Mul(te.Const(size))))
	groups := te.Compute("Pack", withEntry(codes.Shape(), axis, count), func(index []te.Expr) te.Expr {
		group := zero
		for i, power := range p.powers {
			code := codes.At(withEntry(index, axis, index[axis].Mul(te.Const(size)).Add(te.Const(i)))...)
			group = group.Add(code.Cast(ndarray.Uint64).Mul(te.Const(power)))
		}
		return group
	})
	words := piecesOf(count.Mul(te.Const(p.width)), n.wordBits(dtype))
	n.yield(ops.Cast(regrouped(n.valid(groups), axis, p.width, n.wordBits(dtype), words), dtype))
}

func convertUnpack(n *node) {
	p, words, count := n.packing(), n.input(0), n.size(1, "the count")
	axis, size, wordBits := n.axis(n.integer("axis", -1), words.Rank()), te.Const(len(p.powers)), n.wordBits(words.DType())
	groupCount := piecesOf(count, len(p.powers))
	words = words.Require(words.Dim(axis).Eq(piecesOf(groupCount.Mul(te.Const(p.width)), wordBits)), "Unpack: the count does not fit the number of words")
	groups := n.valid(regrouped(n.valid(words), axis, wordBits, p.width, groupCount))
	powers := constantList(n, "powers", p.powers)
	n.yield(te.Compute("Unpack", withEntry(words.Shape(), axis, count), func(index []te.Expr) te.Expr {
		group := groups.At(withEntry(index, axis, index[axis].FloorDiv(size))...)
		return group.Div(powers.At(index[axis].Mod(size))).Rem(te.Const(p.radix)).Cast(ndarray.Uint8)
	}))
}
