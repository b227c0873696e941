package ops

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Pack puts the low 1, 2, 4 or 8 bits of each integer into bytes along the last axis, the first in the lowest bits.
// Zeros fill the last byte of each row. The result is uint8.
func Pack(codes *te.Tensor, bits int) *te.Tensor {
	b := begin("Pack", codes)
	perByte := b.codesPerByte(bits)
	if !b.minRank(codes, 1, "the input") || !b.integer(codes, "the codes") {
		return b.failed()
	}
	last := codes.Rank() - 1
	return b.compute(with(codes.Shape(), last, ceilDiv(codes.Dim(last), te.Const(perByte))), func(index []te.Expr) te.Expr {
		packed := zero
		for place := range perByte {
			position := index[last].Mul(te.Const(perByte)).Add(te.Const(place))
			code := codes.At(with(index, last, position)...).Cast(ndarray.Uint8).And(te.Const(1<<bits - 1))
			packed = packed.Or(te.Select(position.Lt(codes.Dim(last)), code, zero).Shl(te.Const(place * bits)))
		}
		return packed
	})
}

// Unpack undoes [Pack], giving the first count codes of each row as uint8, or with their signs as int8.
func Unpack(packed *te.Tensor, bits int, dtype ndarray.DType, count te.Expr) *te.Tensor {
	b := begin("Unpack", packed)
	perByte := te.Const(b.codesPerByte(bits))
	b.check(dtype == ndarray.Uint8 || dtype == ndarray.Int8, "the codes are %v, want uint8 or int8", dtype)
	if !b.minRank(packed, 1, "the input") || !b.check(packed.DType() == ndarray.Uint8, "the packed codes are %v, want uint8", packed.DType()) {
		return b.failed()
	}
	last := packed.Rank() - 1
	b.require(count.Le(packed.Dim(last).Mul(perByte)), "%v bytes cannot hold %v codes of %d bits", packed.Dim(last), count, bits)
	return b.compute(with(packed.Shape(), last, count), func(index []te.Expr) te.Expr {
		code := packed.At(with(index, last, index[last].FloorDiv(perByte))...)
		if bits == 8 {
			return code.Cast(dtype)
		}
		shift := index[last].Mod(perByte).Mul(te.Const(bits)).Cast(ndarray.Uint8)
		if code = code.Shr(shift).And(te.Const(1<<bits - 1)); dtype == ndarray.Uint8 {
			return code
		}
		sign := te.Const(1 << (bits - 1))
		return code.Xor(sign).Cast(dtype).Sub(sign)
	})
}

func (b *builder) codesPerByte(bits int) int {
	if !b.check(bits > 0 && 8%bits == 0, "codes of %d bits do not fill a byte: want 1, 2, 4 or 8", bits) {
		return 1
	}
	return 8 / bits
}
