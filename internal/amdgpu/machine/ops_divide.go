package machine

import (
	"math"
	"math/big"
)

// division holds the three instructions that make a Newton iteration for a/b round correctly.
// The first scales its operands away from overflow and denormals, the second undoes that in the last
// multiply-add, and the third handles zeros, infinities and NaN.
type division[T float] struct {
	mantissaBits int
	maxExponent  int // the smallest normal number is 2^(1-maxExponent)
	step         int // the power of two that operands are scaled by
	hugeRatio    int // the difference of exponents at which a quotient needs scaling
}

var (
	singleDivision = division[float32]{mantissaBits: 23, maxExponent: 127, step: 64, hugeRatio: 96}
	doubleDivision = division[float64]{mantissaBits: 52, maxExponent: 1023, step: 128, hugeRatio: 768}
)

// exponentField is 0 for a denormal.
func (f division[T]) exponentField(a float64) int {
	if a == 0 {
		return 0
	}
	return min(max(math.Ilogb(a), -f.maxExponent), f.maxExponent+1) + f.maxExponent
}

// scale takes one of the two operands, then the denominator, then the numerator.
// The mask says where the quotient itself ends up scaled.
func (f division[T]) scale(x *operands) {
	x.mask = 0
	for i := range x.count() {
		a, denominator, numerator := float64(get[T](x.a, i)), float64(get[T](x.b, i)), float64(get[T](x.c, i))
		below, above := f.powers(denominator, numerator)
		switch {
		case numerator == 0 || denominator == 0:
			a = math.NaN()
		case a == denominator:
			a = math.Ldexp(a, below)
		default:
			a = math.Ldexp(a, above)
		}
		put(x.d, i, T(a))
		x.mask |= bit(below != above) << i
	}
}

// powers returns the powers of two that the denominator and the numerator are scaled by.
func (f division[T]) powers(denominator, numerator float64) (below, above int) {
	tinyInverse, tinyQuotient := f.exponentField(1/denominator) == 0, f.exponentField(numerator/denominator) == 0
	switch {
	case numerator == 0 || denominator == 0:
		return 0, 0
	case f.exponentField(numerator)-f.exponentField(denominator) >= f.hugeRatio:
		return f.step, 0
	case f.exponentField(denominator) == 0:
		return f.step, f.step
	case tinyInverse && tinyQuotient:
		return -f.step, 0
	case tinyInverse:
		return -f.step, -f.step
	case tinyQuotient:
		return 0, f.step
	case f.exponentField(numerator) <= f.mantissaBits+1:
		return f.step, f.step
	}
	return 0, 0
}

func (f division[T]) fmas(x *operands) {
	for i := range x.count() {
		a, b, c := float64(get[T](x.a, i)), float64(get[T](x.b, i)), float64(get[T](x.c, i))
		power := 0
		if x.mask>>i&1 != 0 {
			power = -f.step
			if f.exponentField(c) > f.maxExponent {
				power = f.step
			}
		}
		if f.mantissaBits == singleDivision.mantissaBits {
			put(x.d, i, float32(math.Ldexp(sumToOdd(a*b, c), power)))
		} else {
			put(x.d, i, scaledFMA(a, b, c, power))
		}
	}
}

// scaledFMA rounds (a*b + c) * 2^power once, even if that is a denormal.
func scaledFMA(a, b, c float64, power int) float64 {
	result := math.Ldexp(math.FMA(a, b, c), power)
	if power >= 0 || !(math.Abs(result) <= 0x1p-1022) {
		return result
	}
	const exact = 4096 // bits that hold any such sum
	sum := new(big.Float).SetPrec(exact).SetFloat64(a)
	sum.Mul(sum, big.NewFloat(b)).Add(sum, big.NewFloat(c))
	result, _ = sum.SetMantExp(sum, power).Float64()
	return result
}

// fixUp takes the quotient, the denominator and the numerator.
func (f division[T]) fixUp(x *operands) {
	for i := range x.count() {
		quotient, denominator, numerator := float64(get[T](x.a, i)), float64(get[T](x.b, i)), float64(get[T](x.c, i))
		ideal := numerator / denominator
		switch {
		case math.IsNaN(ideal) || numerator == 0 || denominator == 0 || math.IsInf(numerator, 0) || math.IsInf(denominator, 0):
			quotient = ideal
		case f.exponentField(numerator)-f.exponentField(denominator) < -f.maxExponent-f.mantissaBits:
			quotient = 0
		case math.IsNaN(quotient):
			quotient = math.Inf(1)
		}
		put(x.d, i, T(math.Copysign(quotient, ideal)))
	}
}
