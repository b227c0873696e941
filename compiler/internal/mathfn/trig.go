package mathfn

import (
	"math"
	"strconv"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// 2/pi is used in digits so short that a digit times a float32, or times half of a float64, is exact in float64.
const (
	digitBits = 24
	// digitsUsed covers the integer bits of an argument, the zeros that the worst one's remainder
	// starts with, and the bits of the result: 128+30+24 in float32, and 78+61+53 in float64.
	digitsUsed = 8
)

// digitsFor returns x and the digits of 2/pi that it must be multiplied by. A huge float64 times the
// first digits is a whole number of turns, so those are skipped, in steps that halve, and x is scaled to match.
func digitsFor(x number) (scaled number, digits []number) {
	skipped := pick(x, 0, 32)
	x = x.to(ndarray.Float64)
	for text := twoOverPi; text != ""; text = text[digitBits/4:] {
		digit, _ := strconv.ParseUint(text[:digitBits/4], 16, 32)
		digits = append(digits, x.constant(float64(digit)))
	}
	for ; skipped > 0; skipped /= 2 {
		isSmall := x.abs().below(math.Ldexp(1, skipped*digitBits+int(double.mantissa)+2))
		x = x.mul(choose(isSmall, x.constant(1), x.constant(math.Ldexp(1, -skipped*digitBits))))
		for i := range min(digitsUsed+skipped-1, len(digits)-skipped) {
			digits[i] = choose(isSmall, digits[i], digits[i+skipped])
		}
	}
	return x, digits[:digitsUsed]
}

// quarterTurns writes x as n*pi/2 + r, with |r| at most about pi/4 and n right modulo four, however large x is.
func quarterTurns(x number) (n, r number) {
	wide, digits := digitsFor(x)
	parts := pick(x, []number{wide}, []number{wide.leading(26), wide.sub(wide.leading(26))})
	zero := wide.constant(0)
	n, fraction, lost := zero, zero, zero
	for i, digit := range digits {
		for _, part := range parts {
			turns := part.mul(digit.times(math.Ldexp(0.25, -digitBits*(i+1))))
			sum, loss := exactSum(fraction, turns.sub(turns.round()).times(4))
			n, fraction = sum.round().plusTiny(n), sum.sub(sum.round())
			lost = pick(x, zero, loss.plusTiny(lost))
		}
	}
	r = fraction.plusTiny(lost).times(math.Pi / 2).to(x.Type)
	isReduced := x.abs().below(math.Pi / 4)
	return choose(isReduced, x.constant(0), n.to(x.Type)), choose(isReduced, x, r)
}

// SmallAngle bounds the float32 arguments of OfSmallAngle.
const SmallAngle = 1 << 12

// halfPiParts add up to pi/2. All but the last have so few bits that their products with a small angle's quarter turns are exact.
var halfPiParts = []float64{0x1.92p0, 0x1.fb4p-12, 0x1.444p-24, math.Pi/2 - 0x1.92p0 - 0x1.fb4p-12 - 0x1.444p-24}

// OfSmallAngle is Expand for the sine or the cosine of a float32 whose magnitude is below SmallAngle. It takes a fifth of the work.
func OfSmallAngle(op ir.Op, angle *ir.Expr) *ir.Expr {
	r := number{angle}
	n := r.times(2 / math.Pi).round().plus(0) // the negative of 0 would lose the sign of a zero angle
	for _, part := range halfPiParts {
		r = r.sub(n.times(part))
	}
	return sinOfTurns(n, r, map[ir.Op]float64{ir.OpCos: 1}[op]).Expr
}

// shiftedSin returns the sine of x plus a number of quarter turns.
func shiftedSin(x number, quarters float64) number {
	n, r := quarterTurns(x)
	return sinOfTurns(n, r, quarters)
}

// sinOfTurns returns the sine of (n+quarters)*pi/2 + r.
func sinOfTurns(n, r number, quarters float64) number {
	quadrant := n.plus(r.format().rounder() + quarters)
	square := r.mul(r)
	sine := sinSeries.at(square).mul(square).plus(1).mul(r)
	cosine := cosSeries.at(square).mul(square).plus(1)
	isEven := ir.Eq(quadrant.bitwise(ir.OpAnd, 1).bits(), ir.Const(r.format().bits, 0))
	return choose(isEven, sine, cosine).flipped(quadrant.bitwise(ir.OpShl, pick[uint64](r, 30, 62)))
}

func sin(x number) number { return shiftedSin(x, 0) }
func cos(x number) number { return shiftedSin(x, 1) }

// atan uses atan(a) = pi/2 - atan(1/a) above one.
func atan(x number) number {
	a := x.abs()
	t := a.atMost(1).div(a.atLeast(1))
	square := t.mul(t)
	angle := atanSeries.at(square).mul(square).mul(t).add(t)
	return choose(a.above(1), angle.from(math.Pi/2), angle).flipped(x)
}
