package ir

import (
	"math"

	"github.com/trivet/trivet/ndarray"
)

// rangeDepth is how far FloatRange looks into an expression. Clamps and conversions are near the top.
const rangeDepth = 8

// FloatRange bounds a floating-point expression that is known never to be NaN.
func FloatRange(e *Expr) (lo, hi float64, isNumber bool) {
	r, isNumber := rangeOf(e, rangeDepth)
	return r.lo, r.hi, isNumber
}

type interval struct{ lo, hi float64 }

func (r interval) isFinite() bool { return !math.IsInf(r.lo, 0) && !math.IsInf(r.hi, 0) }

// rounded allows for rounding, which is monotonic, to the precision of t's arithmetic.
func (r interval) rounded(t ndarray.DType) interval {
	return interval{math.Float64frombits(FloatScalar(t, r.lo)), math.Float64frombits(FloatScalar(t, r.hi))}
}

func rangeOf(e *Expr, depth int) (r interval, isNumber bool) {
	if x, isConstant := e.Float(); isConstant {
		return interval{x, x}, !math.IsNaN(x)
	}
	if depth == 0 || len(e.Args) == 0 || e.Type != Arithmetic(e.Type) {
		return r, false
	}
	first, last := e.Args[0], e.Args[len(e.Args)-1]
	switch e.Op {
	case OpCast:
		return interval{float64(first.Min), float64(first.Max)}.rounded(e.Type), hasBounds(first.Type) && first.Type.Size() <= 4
	case OpRound, OpFloor, OpCeil:
		r, isNumber = rangeOf(first, depth-1)
		return interval{floatFuncs[e.Op](r.lo), floatFuncs[e.Op](r.hi)}, isNumber
	case OpAtLeast:
		r, isNumber = rangeOf(last, depth-1)
		return interval{r.lo, math.Inf(1)}, isNumber
	case OpMin, OpMax, OpAdd, OpSub:
		b, isNumber := rangeOf(last, depth-1)
		if !isNumber {
			return r, false
		}
		a, isNumber := rangeOf(first, depth-1)
		if e.Op == OpSub {
			b.lo, b.hi = b.hi, b.lo
		}
		r = interval{applyFloat(e.Op, a.lo, b.lo), applyFloat(e.Op, a.hi, b.hi)}.rounded(e.Type)
		return r, isNumber && (e.Op == OpMin || e.Op == OpMax || a.isFinite() && b.isFinite())
	}
	return r, false
}

// CastIsInRange reports whether a cast from a float to an integer meets neither NaN nor a value that it must saturate.
func CastIsInRange(cast *Expr) bool {
	const widest = 1 << 24 // float32 holds every integer up to it
	least, most := typeRange(cast.Type)
	lo, hi, isNumber := FloatRange(cast.Args[0])
	return isNumber && hasBounds(cast.Type) && lo >= float64(max(least, -widest)) && hi <= float64(min(most, widest))
}
