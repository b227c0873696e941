package mathfn

import (
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// signShift is the distance from the sign bit of an 8-bit float to that of a float32.
const signShift = 24

// Float8 returns an OpFromFloat8 or an OpToFloat8 as exact 32-bit arithmetic. It makes no denormal float32, which
// some processors flush and others are slow on.
func Float8(e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpFromFloat8 {
		return decodeFloat8(e.Float8().Layout(), ir.Cast(ndarray.Int32, e.Args[0]))
	}
	return ir.Cast(ndarray.Uint8, encodeFloat8(e.Float8().Layout(), e.Saturates(), number{e.Args[0]}))
}

func word[T int | uint8](n T) *ir.Expr { return ir.Number(ndarray.Int32, int64(n)) }

func shiftedLeft(x *ir.Expr, count int) *ir.Expr  { return ir.Binary(ir.OpShl, x, word(count)) }
func shiftedRight(x *ir.Expr, count int) *ir.Expr { return ir.Binary(ir.OpShr, x, word(count)) }

func (x number) word() *ir.Expr { return ir.Bitcast(ndarray.Int32, x.Expr) }

// alignment returns how many more bits of mantissa a float32 has, and the difference of the biases in its exponent.
func alignment(l ir.Float8Layout) (extraBits, rebias int) {
	return int(single.mantissa) - l.Mantissa, (int(single.bias) - l.Bias) << single.mantissa
}

// smallest returns the least value above zero, which is the step between denormals.
func smallest(l ir.Float8Layout) float64 { return math.Ldexp(1, 1-l.Bias-l.Mantissa) }

func decodeFloat8(l ir.Float8Layout, code *ir.Expr) *ir.Expr {
	const infinity, quietNaN = 0x7f800000, 0x7fc00000
	extraBits, rebias := alignment(l)
	magnitude := ir.And(code, word(ir.Float8Sign-1))
	normal := ir.Add(shiftedLeft(magnitude, extraBits), word(rebias))
	denormal := number{magnitude}.to(ndarray.Float32).times(smallest(l)).word()
	bits := ir.Select(ir.Lt(magnitude, word(1<<l.Mantissa)), denormal, normal)

	isSpecial, special := ir.Lt(word(l.Largest), magnitude), word(quietNaN)
	if l.HasInfinity {
		special = ir.Or(normal, word(infinity))
	} else if !l.HasNegativeZero() {
		isSpecial = ir.Eq(code, word(l.NaN))
	}
	sign := shiftedLeft(ir.And(code, word(ir.Float8Sign)), signShift)
	return ir.Bitcast(ndarray.Float32, ir.Or(ir.Select(isSpecial, special, bits), sign))
}

func encodeFloat8(l ir.Float8Layout, saturate bool, x number) *ir.Expr {
	extraBits, rebias := alignment(l)
	size := x.abs()
	// Adding just under half a step, and the last bit that is kept, rounds to even.
	isOdd := ir.And(shiftedRight(size.word(), extraBits), word(1))
	normal := shiftedRight(ir.Add(ir.Add(size.word(), word(1<<(extraBits-1)-1-rebias)), isOdd), extraBits)
	// The last place of this sum is the step between denormals.
	rounder := x.constant(smallest(l) * single.integral())
	denormal := ir.Sub(size.add(rounder).word(), rounder.word())
	code := ir.Select(size.below(math.Ldexp(1, 1-l.Bias)), denormal, ir.Min(normal, word(l.Limit(saturate))))
	code = ir.Select(ir.Eq(x.Expr, x.Expr), code, word(l.NaN))

	signed := ir.Or(code, ir.And(shiftedRight(x.word(), signShift), word(ir.Float8Sign)))
	if l.HasNegativeZero() {
		return signed
	}
	return ir.Select(ir.Eq(code, word(0)), code, signed)
}
