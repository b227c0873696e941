package mathfn

import (
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// fmod is exact, however large the quotient.
func fmod(x, y number) number {
	a, b := x.abs(), y.abs()
	rest := choose(ir.Lt(a.Expr, b.Expr), a, pick(x, singleRemainder, doubleRemainder)(a, b))
	return choose(ir.And(a.below(math.Inf(1)), b.above(0)), rest.flipped(x), x.constant(math.NaN()))
}

// singleRemainder is long division in float64, where the product of b and a digit is exact. Digits are rounded to the
// nearest, so what is left may be negative until the end.
func singleRemainder(a, b number) number {
	const digitBits, digits = 28, 10 // a quotient of float32s is below 2^277
	rest, divisor := a.to(ndarray.Float64), b.to(ndarray.Float64)
	inverse := divisor.constant(1).div(divisor)
	for place := digits - 1; place >= 0; place-- {
		weight := math.Ldexp(1, place*digitBits)
		digit := rest.mul(inverse.times(1 / weight)).round()
		rest = rest.sub(digit.mul(divisor.times(weight)))
	}
	return choose(rest.below(0), rest.add(divisor), rest).to(ndarray.Float32)
}

// doubleRemainder writes a and b as m·2^i and n·2^j, and returns (m·2^(i-j) mod n)·2^j. Long division would take
// eighty steps, so the power comes from repeated squaring.
func doubleRemainder(a, b number) number {
	const squarings = 6 // i-j has 11 bits, and a shift sees to the first five
	m, i := integerParts(a)
	n, j := integerParts(b)
	gap := i.sub(j)
	power := unsigned(1).with(ir.OpShl, gap.with(ir.OpShr, unsigned(squarings))).with(ir.OpRem, n)
	for bit := squarings - 1; bit >= 0; bit-- {
		doubling := gap.with(ir.OpShr, unsigned(uint64(bit))).with(ir.OpAnd, unsigned(1))
		power = productModulo(power, power.with(ir.OpShl, doubling), n)
	}
	scale := a.fromBits(j.with(ir.OpShl, unsigned(double.mantissa)).Expr)
	return productModulo(power, m, n).to(ndarray.Float64).times(1 / double.integral()).mul(scale)
}

// integerParts returns the significand and the biased exponent of a float64 that is not negative.
func integerParts(x number) (significand, exponent number) {
	bits, width := number{x.bits()}, unsigned(double.mantissa)
	exponent = bits.with(ir.OpShr, width).with(ir.OpMax, unsigned(1))
	return bits.sub(exponent.sub(unsigned(1)).with(ir.OpShl, width)), exponent
}

// productModulo returns u·v mod n, for u < n < 2^53 and a v below 2^54 that is exact as a float64. A quotient estimated
// in floating point leaves so little that the low 64 bits of each product are enough.
func productModulo(u, v, n number) number {
	const maxError = 8 // of the estimate
	estimate := u.to(ndarray.Float64).mul(v.to(ndarray.Float64)).div(n.to(ndarray.Float64)).to(ndarray.Uint64)
	return u.mul(v).sub(estimate.sub(unsigned(maxError)).mul(n)).with(ir.OpRem, n)
}

func unsigned(n uint64) number { return number{ir.Const(ndarray.Uint64, n)} }

func (x number) with(op ir.Op, y number) number { return number{ir.Binary(op, x.Expr, y.Expr)} }
