package mathfn

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// number lets formulas be written from left to right.
type number struct{ *ir.Expr }

func (x number) format() format { return pick(x, single, double) }

// constant returns c in the type of x.
func (x number) constant(c float64) number { return number{ir.Float(x.Type, c)} }

func (x number) to(t ndarray.DType) number { return number{ir.Cast(t, x.Expr)} }

func (x number) add(y number) number { return number{ir.Add(x.Expr, y.Expr)} }
func (x number) sub(y number) number { return number{ir.Sub(x.Expr, y.Expr)} }
func (x number) mul(y number) number { return number{ir.Mul(x.Expr, y.Expr)} }
func (x number) div(y number) number { return number{ir.Div(x.Expr, y.Expr)} }

func (x number) plus(c float64) number  { return x.add(x.constant(c)) }
func (x number) times(c float64) number { return x.mul(x.constant(c)) }
func (x number) from(c float64) number  { return x.constant(c).sub(x) }

// These three keep NaN.
func (x number) atLeast(c float64) number        { return number{ir.Max(x.Expr, x.constant(c).Expr)} }
func (x number) atMost(c float64) number         { return number{ir.Min(x.Expr, x.constant(c).Expr)} }
func (x number) within(low, high float64) number { return x.atLeast(low).atMost(high) }

func (x number) abs() number   { return number{ir.Unary(ir.OpAbs, x.Expr)} }
func (x number) round() number { return number{ir.Unary(ir.OpRound, x.Expr)} }

func (x number) below(c float64) *ir.Expr { return ir.Lt(x.Expr, x.constant(c).Expr) }
func (x number) above(c float64) *ir.Expr { return ir.Lt(x.constant(c).Expr, x.Expr) }
func (x number) is(c float64) *ir.Expr    { return ir.Eq(x.Expr, x.constant(c).Expr) }
func (x number) isInteger() *ir.Expr      { return ir.Eq(x.Expr, x.round().Expr) }

func choose(condition *ir.Expr, a, b number) number {
	return number{ir.Select(condition, a.Expr, b.Expr)}
}

// polynomial takes coefficients with the lowest power first.
func (x number) polynomial(coefficients []float64) number {
	last := len(coefficients) - 1
	sum := x.constant(coefficients[last])
	for _, c := range slices.Backward(coefficients[:last]) {
		sum = sum.mul(x).plus(c)
	}
	return sum
}

// bitwise applies an integer operation to the bits of x and a constant.
func (x number) bitwise(op ir.Op, c uint64) number {
	return x.fromBits(ir.Binary(op, x.bits(), ir.Const(x.format().bits, c)))
}

// bits looks through fromBits, so that a chain of integer operations stays in integers.
func (x number) bits() *ir.Expr {
	if x.Op == ir.OpBitcast {
		return ir.Bitcast(x.format().bits, x.Args[0])
	}
	return ir.Bitcast(x.format().bits, x.Expr)
}

func (x number) fromBits(bits *ir.Expr) number { return number{ir.Bitcast(x.Type, bits)} }

// encode returns the bits of c in the type of x.
func (x number) encode(c float64) uint64 { return ir.Encode(x.Type, ir.FloatScalar(x.Type, c)) }

// flipped negates x where the sign bit of y is set.
func (x number) flipped(y number) number {
	sign := y.bitwise(ir.OpAnd, y.encode(math.Copysign(0, -1)))
	return x.fromBits(ir.Binary(ir.OpXor, x.bits(), sign.bits()))
}

// leading keeps the first bits of a float64, so that products of such numbers are exact.
func (x number) leading(bits int) number { return x.bitwise(ir.OpAnd, ^uint64(0)<<(53-bits)) }

// exactSum returns the rounded sum, and what rounding took from it.
func exactSum(a, b number) (sum, lost number) {
	sum = a.add(b)
	fromB := sum.sub(a)
	return sum, a.sub(sum.sub(fromB)).add(b.sub(fromB))
}

// plusTiny adds a correction that may be the constant zero, which the simplifier keeps for the sake of -0.
func (x number) plusTiny(tiny number) number {
	if tiny.Is(0) {
		return x
	}
	return x.add(tiny)
}
