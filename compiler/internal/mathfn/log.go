package mathfn

import (
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// decompose writes a positive finite x as 2^e * (1+f), with 1+f between sqrt(1/2) and sqrt(2).
func decompose(x number) (e, f number) {
	format := x.format()
	isDenormal := x.below(math.Exp2(1 - format.bias))
	normal := x.mul(choose(isDenormal, x.constant(format.integral()), x.constant(1)))
	bias := choose(isDenormal, x.constant(format.integral()+format.bias+float64(format.mantissa)), x.constant(format.integral()+format.bias))

	// Adding the distance from sqrt(1/2) to 1 carries into the exponent just when the mantissa is past sqrt(2).
	start := x.encode(math.Sqrt2 / 2)
	shifted := normal.bitwise(ir.OpAdd, x.encode(1)-start)
	e = shifted.bitwise(ir.OpShr, format.mantissa).bitwise(ir.OpOr, x.encode(format.integral())).sub(bias)
	return e, shifted.bitwise(ir.OpAnd, 1<<format.mantissa-1).bitwise(ir.OpAdd, start).plus(-1)
}

// logOrSpecial returns finite, unless the logarithm of x is infinite or NaN.
func logOrSpecial(x, finite number) number {
	notPositive := choose(x.is(0), x.constant(math.Inf(-1)), x.constant(math.NaN()))
	return choose(x.above(0), choose(x.below(math.Inf(1)), finite, x), notPositive)
}

// logPlus returns log(x) + tiny. With s = f/(2+f), log(1+f) is 2*atanh(s), and 2s is f - s*f.
func logPlus(x, tiny number) number {
	e, f := decompose(x)
	s := f.div(f.plus(2))
	square := s.mul(s)
	small := e.times(x.format().ln2Low).plusTiny(tiny).add(s.mul(logSeries.at(square).mul(square).sub(f)))
	return logOrSpecial(x, e.times(x.format().ln2High).add(small.add(f)))
}

func log(x number) number { return logPlus(x, x.constant(0)) }

// log1p corrects log(1+x) for the rounding of that sum.
func log1p(x number) number {
	sum := x.plus(1)
	return choose(sum.is(1), x, logPlus(sum, x.sub(sum.plus(-1)).div(sum)))
}

// preciseLog returns the logarithm of a float64 to about 64 bits, as 26 leading bits and the rest.
func preciseLog(x number) (high, low number) {
	e, f := decompose(x)
	// atanh(s) = atanh(head) + atanh(rest), where the cube of head is exact.
	divisor := f.plus(2)
	s := f.div(divisor)
	head, fHead := s.leading(17), f.leading(26)
	remainder := f.sub(head.times(2)).sub(head.mul(fHead)).sub(head.mul(f.sub(fHead)))
	rest := remainder.div(divisor.mul(s.mul(head).from(1)))
	square := head.mul(head)
	cube := square.mul(head)
	cubic := cube.times(2.0 / 3).leading(26)

	sum, firstLoss := exactSum(e.times(double.ln2High), head.times(2))
	sum, secondLoss := exactSum(sum, cubic)
	low = firstLoss.add(secondLoss).add(e.times(double.ln2Low)).
		add(cube.sub(cubic.times(1.5)).times(2.0 / 3)).
		add(rest.mul(rest.mul(rest).times(2.0 / 3).plus(2))).
		add(logTailSeries.at(square).mul(square).mul(cube))
	high = sum.add(low).leading(26)
	return logOrSpecial(x, high), sum.sub(high).add(low)
}

// powOfMagnitude returns x^y for an x that is not negative. The exponential magnifies the error of
// y*log(x) by its size, so that product is computed to more bits than the result has.
func powOfMagnitude(x, y number) number {
	y = y.within(-0x1p70, 0x1p70) // so that infinity times log(1) is zero
	if x.Type == ndarray.Float32 {
		return exp(log(x.to(ndarray.Float64)).mul(y.to(ndarray.Float64))).to(ndarray.Float32)
	}
	high, low := preciseLog(x)
	head, estimate := y.leading(26), y.mul(high)
	inRange := estimate.abs().below(expLimit)
	tail := y.sub(head).mul(high).add(y.mul(low))
	return expOfSum(choose(inRange, head.mul(high), estimate), choose(inRange, tail, y.constant(0)))
}

func pow(x, y number) number {
	magnitude := powOfMagnitude(x.abs(), y)
	isOdd := ir.And(y.isInteger(), ir.Not(y.times(0.5).isInteger()))
	isComplex := ir.And(ir.And(x.below(0), x.above(math.Inf(-1))), ir.Not(y.isInteger()))
	result := choose(isComplex, x.constant(math.NaN()), choose(isOdd, magnitude.flipped(x), magnitude))
	return choose(ir.Or(x.is(1), y.is(0)), x.constant(1), result)
}
