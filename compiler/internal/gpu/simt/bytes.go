package simt

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A GPU converts between integers and floats at as little as an eighth of the rate at which it adds. So small integers
// are instead put into, and taken out of, the last places of a float32.

const fractionBits = 23

// rounder has no places after the point, and so any float of less than a third of it is rounded by adding it.
const rounder = 3 << (fractionBits - 1)

func single(x float64) *ir.Expr { return ir.Float(ndarray.Float32, x) }

// isSmallRounding matches the conversion to an integer of a float32 that is rounded, and known to be small.
func isSmallRounding(e *ir.Expr) bool {
	if e.Op != ir.OpCast || e.Type != ndarray.Int32 || e.Args[0].Op != ir.OpRound || e.Args[0].Type != ndarray.Float32 {
		return false
	}
	low, high, isNumber := ir.FloatRange(e.Args[0])
	return isNumber && max(-low, high) < rounder/3
}

// Biased returns bias plus the unsigned field of a word that has the given bits and starts at shift, as a float32.
func (t *Thread) Biased(w *ir.Expr, shift, bits int) (sum *ir.Expr, bias float64) {
	const halfWord = 16
	if shift+bits > fractionBits {
		w, shift = ir.Binary(ir.OpShr, w, word(halfWord)), shift-halfWord
	}
	bias = math.Ldexp(1, fractionBits-shift)
	mask, exponent := word((1<<bits-1)<<shift), ir.Bitcast(ndarray.Uint32, single(bias))
	if t.problem.GPU.ByteArithmetic {
		return ir.Bitcast(ndarray.Float32, t.Call(loop.AndOr, ndarray.Uint32, 0, w, mask, exponent)), bias
	}
	return ir.Bitcast(ndarray.Float32, ir.Or(ir.And(w, mask), exponent)), bias
}

// cheapened replaces the conversions in values that have been evaluated with additions that give the same results.
func (t *Thread) cheapened(values []*ir.Expr) []*ir.Expr {
	return ir.Map(values, ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		shifted := func(rounding *ir.Expr) *ir.Expr { return ir.Add(rewrite(rounding.Args[0].Args[0]), single(rounder)) }
		if isSmallRounding(e) {
			return ir.Sub(ir.Bitcast(ndarray.Int32, shifted(e)), ir.Bitcast(ndarray.Int32, single(rounder)))
		}
		if e.Op != ir.OpCast || e.Type != ndarray.Float32 {
			return nil
		}
		integer, offset := smallInteger(e.Args[0])
		if isSmallRounding(integer) {
			return ir.Sub(shifted(integer), single(rounder-offset))
		}
		from, unpacked := t.origins[integer]
		if !unpacked || !family.IsByte(integer.Type) {
			return nil
		}
		if integer.Type == ndarray.Int8 {
			from.word, offset = ir.Binary(ir.OpXor, from.word, word(0x80808080)), offset+math.MinInt8
		}
		sum, bias := t.Biased(from.word, from.shift, 8)
		return ir.Sub(sum, single(bias-offset))
	}))
}

// smallInteger returns e as an integer plus a small constant, looking through the casts that change no value.
func smallInteger(e *ir.Expr) (integer *ir.Expr, offset float64) {
	for {
		switch {
		case e.Op == ir.OpAdd && e.Type == ndarray.Int32 && e.Args[1].Op == ir.OpConst && max(-e.Args[1].Min, e.Args[1].Max) <= math.MaxInt16:
			e, offset = e.Args[0], offset+float64(e.Args[1].Min)
		case e.Op == ir.OpCast && e.Type.IsInt() && e.Type.Size() <= 4 && e.Args[0].Type.IsInt() && keepsValue(e):
			e = e.Args[0]
		default:
			return e, offset
		}
	}
}

func keepsValue(cast *ir.Expr) bool {
	from := cast.Args[0]
	return from.Type.Size() <= 4 && cast.Min == from.Min && cast.Max == from.Max
}

// packBytes returns the word of four bytes that are all quantised alike, or nil unless there is an instruction for them.
func (t *Thread) packBytes(dtype ndarray.DType, values []*ir.Expr) *ir.Expr {
	gpu, first := t.problem.GPU, values[0]
	if !family.IsByte(dtype) {
		return nil
	}
	if first.Op == ir.OpToFloat8 && t.HalfResults && t.converts(first) && first.Saturates() {
		if slices.ContainsFunc(values, func(e *ir.Expr) bool { return e.Op != first.Op || e.Bits != first.Bits }) {
			return nil
		}
		floats := ir.Map(values, func(e *ir.Expr) *ir.Expr { return e.Args[0] })
		return t.Call(loop.PackFloat8, ndarray.Uint32, int(first.Float8()), t.cheapened(floats)...)
	}
	floats := ir.Map(values, func(e *ir.Expr) *ir.Expr { return unsaturated(dtype, e) })
	if !gpu.ByteArithmetic || slices.Contains(floats, nil) {
		return nil
	}
	return t.Call(loop.PackBytes, ndarray.Uint32, map[ndarray.DType]int{ndarray.Int8: 1}[dtype], t.cheapened(floats)...)
}

// unsaturated returns the float32 that loop.PackBytes makes a byte of, or nil if the byte is not a rounded float.
func unsaturated(dtype ndarray.DType, value *ir.Expr) *ir.Expr {
	if value.Op != ir.OpCast || !isSmallRounding(value.Args[0]) {
		return nil
	}
	x := value.Args[0].Args[0].Args[0]
	least, most := ir.Maximum.Identity(dtype).Min, ir.Minimum.Identity(dtype).Min
	if low, high, _ := ir.FloatRange(x); low < float64(least) || high > float64(most) {
		return nil
	}
	if x.Op == ir.OpMin && x.Args[1].Is(most) {
		x = x.Args[0]
	}
	if x.Op == ir.OpAtLeast && x.Args[1].Is(0) && least == 0 { // which is what NaN becomes too
		x = x.Args[0]
	}
	return x
}

// converts reports whether the GPU has an instruction for the format of an OpFromFloat8 or an OpToFloat8.
func (t *Thread) converts(e *ir.Expr) bool {
	return t.problem.GPU.Float8 && (e.Float8() == ir.E4M3FN || e.Float8() == ir.E5M2)
}

// convertFloat8 is the builder's rule for 8-bit floats.
func (t *Thread) convertFloat8(e *ir.Expr) *ir.Expr {
	switch format, x := int(e.Float8()), e.Args[0]; {
	case t.converts(e) && e.Op == ir.OpFromFloat8:
		return t.Call(loop.UnpackFloat8, ndarray.Float32, format, ir.Cast(ndarray.Uint32, x))
	case t.converts(e) && t.HalfResults && e.Saturates():
		return ir.Cast(ndarray.Uint8, t.Call(loop.PackFloat8, ndarray.Uint32, format, x, x, x, x))
	}
	return nil
}

// KeepsFewBits reports whether the hardware's approximations are enough for the tensor: if it is of halves, or if it is
// quantised to bytes and halves have been asked for.
func (p Problem) KeepsFewBits() bool {
	t := p.Tensor
	if !family.IsByte(t.Type) || !IsHalf(p.Precision.Half) {
		return IsHalf(t.Type)
	}
	return slices.ContainsFunc(slices.Concat(ir.Find(ir.OpRound, t.Body), ir.Find(ir.OpToFloat8, t.Body)), passes.RoundsToByte)
}
