package ir

import (
	"math"

	"github.com/trivet/trivet/ndarray"
)

// Planned returns x, an int64 cast of a float or a bool that depends on sizes alone, as a size in its own right. The
// plan computes it once, because a kernel that fused a multiplication with an addition could round it another way.
func Planned(x *Expr) *Expr {
	if x.Op != OpCast || !x.IsSize() {
		return x
	}
	return node(OpPlanned, ndarray.Int64, x)
}

func plannedBounds(cast *Expr) (lo, hi int64) {
	if isNeverNegative(cast.Args[0], rangeDepth) {
		return 0, min(cast.Max, MaxSize)
	}
	return -MaxSize, MaxSize
}

func isNeverNegative(e *Expr, depth int) bool {
	if x, isConstant := e.Float(); isConstant {
		return x >= 0
	}
	if !e.Type.IsFloat() || depth == 0 {
		return e.Min >= 0
	}
	switch e.Op {
	case OpCast, OpAdd, OpMul, OpDiv, OpMin, OpMax, OpFloor, OpCeil, OpRound, OpSqrt:
		return isNeverNegative(e.Args[0], depth-1) && isNeverNegative(e.Args[len(e.Args)-1], depth-1)
	}
	return false
}

// ThroughFloats returns a size whose floats are gone or inside Planned, unless it uses what a plan cannot compute.
func ThroughFloats(size *Expr) (_ *Expr, ok bool) {
	ok = true
	Visit(func(e *Expr) bool {
		ok = ok && (!e.Type.IsFloat() || e.Type == Arithmetic(e.Type) && isPlannable(e.Op)) && e.Op != OpBitcast
		return ok
	}, size)
	if !ok {
		return nil, false
	}
	return Rewriter(func(e *Expr, _ func(*Expr) *Expr) *Expr {
		switch {
		case e.Op == OpPlanned:
			return e
		case len(e.Args) == 0 || !e.Args[0].Type.IsFloat():
			return nil
		case e.Type == ndarray.Bool:
			return Not(Eq(Planned(Cast(ndarray.Int64, e)), Int(0)))
		}
		whole := Planned(Cast(ndarray.Int64, e.Args[0]))
		if f, isExact := fractionOf(e.Args[0], 2*rangeDepth); isExact && (f.numerator.Min >= 0 || f.denominator == 1) {
			whole = f.floor()
		}
		if least, most := typeRange(e.Type); e.Type.Size() < ndarray.Int64.Size() {
			whole = Min(Max(whole, Int(least)), Int(most))
		}
		return Cast(e.Type, whole)
	})(size), true
}

func isPlannable(op Op) bool {
	switch op {
	case OpConst, OpCast, OpSelect, OpAdd, OpSub, OpMul, OpDiv, OpMin, OpMax, OpAtLeast, OpNeg, OpAbs, OpFloor, OpCeil, OpRound, OpSqrt:
		return true
	}
	return false
}

// fraction is a float that is not rounded while its numerator is below 2²⁴. As integers, such sizes stay open to the
// simplifier: twice a height is still known to be even.
type fraction struct {
	numerator   *Expr
	denominator int64
}

// The denominators, and the constants, that leave float32 room for the sizes of real tensors.
const (
	finestFraction  = 64
	largestConstant = 1 << 12
)

func (f fraction) floor() *Expr { return FloorDiv(f.numerator, Int(f.denominator)) }

func (f fraction) over(denominator int64) *Expr {
	return Mul(f.numerator, Int(denominator/f.denominator))
}

func constantFraction(x float64) (f fraction, isExact bool) {
	for f.denominator = 1; x != math.Trunc(x) && f.denominator < finestFraction; f.denominator *= 2 {
		x *= 2
	}
	f.numerator = Int(int64(x))
	return f, x == math.Trunc(x) && math.Abs(x) <= largestConstant
}

func fractionOf(e *Expr, depth int) (f fraction, isExact bool) {
	if x, isConstant := e.Float(); isConstant {
		return constantFraction(x)
	}
	if !e.Type.IsFloat() {
		return fraction{Cast(ndarray.Int64, e), 1}, Cast(ndarray.Int64, e).IsIndex()
	}
	if depth == 0 {
		return f, false
	}
	a, isExact := fractionOf(e.Args[0], depth-1)
	switch {
	case !isExact || e.Op == OpCast:
		return a, isExact
	case e.Op == OpFloor:
		return fraction{a.floor(), 1}, true
	case e.Op == OpCeil:
		return fraction{fraction{Add(a.numerator, Int(a.denominator-1)), a.denominator}.floor(), 1}, true
	case !e.Op.IsBinary():
		return a, e.Op == OpRound && a.denominator == 1
	}
	factor, isConstant := e.Args[1].Float()
	b, isExact := fractionOf(e.Args[1], depth-1)
	switch common := max(a.denominator, b.denominator); {
	case e.Op == OpDiv && isConstant && math.Abs(math.Logb(factor)) < largestConstant && factor == math.Exp2(math.Logb(factor)):
		b, isExact = constantFraction(1 / factor)
		fallthrough
	case e.Op == OpMul && isConstant && isExact:
		f = fraction{Mul(a.numerator, b.numerator), a.denominator * b.denominator}
		return f, isExact && f.denominator <= finestFraction && Scale(f.numerator) <= largestConstant
	case isExact && (e.Op == OpAdd || e.Op == OpSub || e.Op == OpMin || e.Op == OpMax):
		return fraction{Binary(e.Op, a.over(common), b.over(common)), common}, true
	}
	return f, false
}
