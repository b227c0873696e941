package mathfn

import (
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// nearestPower returns n, the integer nearest to x, and 2^(n+offset). One addition both rounds x and biases the
// exponent. An exponent one below the normal range yields zero.
func nearestPower(x number, offset float64) (n, power number) {
	f := x.format()
	shift := f.rounder() + f.bias + offset
	rounded := x.plus(shift)
	return rounded.plus(-shift), rounded.bitwise(ir.OpShl, f.mantissa)
}

// lessLn2 returns x - n*ln(2), with no loss if that is small.
func (x number) lessLn2(n number) number {
	f := x.format()
	return n.times(-f.ln2Low).add(n.times(-f.ln2High).add(x))
}

// exp takes 13 operations in float32. It computes 2*exp(r) * 2^(n-1), which lets n reach 128,
// and makes the power zero before the product could be a denormal.
func exp(x number) number {
	if x.Type == ndarray.Float64 {
		return expOfSum(x, x.constant(0))
	}
	x = x.within(-87.3, 89)
	n, power := nearestPower(x.times(math.Log2E), -1)
	doubled := []float64{2}
	for _, c := range expSeries.single {
		doubled = append(doubled, 2*c)
	}
	return x.lessLn2(n).polynomial(doubled).mul(power)
}

// expLimit is beyond where a float64 exponential overflows, or vanishes.
const expLimit = 800

// expOfSum returns exp(x + tiny) in float64. The power of two is applied in halves, to reach the denormals.
func expOfSum(x, tiny number) number {
	x = x.within(-expLimit, expLimit)
	n := x.times(math.Log2E).round()
	half, first := nearestPower(n.times(0.5), 0)
	_, second := nearestPower(n.sub(half), 0)
	r := x.lessLn2(n).plusTiny(tiny)
	return expSeries.at(r).mul(r).plus(1).mul(first).mul(second)
}

// expm1 is 2^n * expm1(r) + (2^n - 1), halved until the end so that the power stays finite.
func expm1(x number) number {
	bounded := x.within(-40, pick(x, 89.0, 710.0))
	n, half := nearestPower(bounded.times(math.Log2E), -1)
	r := bounded.lessLn2(n)
	small := expm1Series.at(r).mul(r.mul(r)).add(r)
	return choose(x.abs().below(0x1p-60), x, half.mul(small).add(half.plus(-0.5)).times(2))
}

// tanh takes 15 operations in float32. Write x as n*ln(2)/2 + r, and let w = r/tanh(r) - r. Then exp(2r) is
// 1 + 2r/w, so tanh(x) is u/(u+w) with u = 2^n*r + (2^n - 1)*w/2. That is exactly ±1 far from zero.
func tanh(x number) number {
	x = x.within(-20, 20)
	n, power := nearestPower(x.times(2*math.Log2E), 0)
	r := n.times(-math.Ln2 / 2).add(x) // tanh flattens faster than this product's error grows
	square := r.mul(r)
	w := cothSeries.at(square).mul(square).add(r.from(1))
	u := power.mul(r).sub(power.times(-0.5).plus(0.5).mul(w))
	return u.div(u.add(w))
}

// erfLimit is where the float32 quotient has reached one, fused or not.
const erfLimit = 4

// erf takes 17 operations in float32.
func erf(x number) number {
	if x.Type == ndarray.Float32 {
		x = x.within(-erfLimit, erfLimit)
		square := x.mul(x)
		return square.polynomial(erfNumerator).mul(x).div(square.polynomial(erfDenominator)).within(-1, 1)
	}
	a := x.abs().atMost(6)
	square := a.mul(a)
	complement := exp(square.times(-1)).mul(erfcSeries.at(a.plus(-2).div(a.plus(2))))
	return choose(a.below(1), erfSeries.at(square).mul(a), complement.from(1)).flipped(x)
}
