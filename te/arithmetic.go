package te

import (
	"cmp"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// domain is the set of types that an operation takes.
type domain struct {
	name string
	has  func(ndarray.DType) bool
}

var (
	anything = domain{"any type", func(ndarray.DType) bool { return true }}
	numbers  = domain{"integers and floats", func(t ndarray.DType) bool { return t != ndarray.Bool }}
	integers = domain{"integers", ndarray.DType.IsInt}
	floats   = domain{"floats", ndarray.DType.IsFloat}
	bitwise  = domain{"bools and integers", func(t ndarray.DType) bool { return !t.IsFloat() }}
)

// admit lets an untyped integer stand for a float where only floats will do.
func (d domain) admit(e Expr) Expr {
	if e.untyped && e.DType().IsInt() && !d.has(e.DType()) {
		e.node = ir.Cast(ndarray.Float64, e.node)
	}
	return e
}

func (d domain) apply(op ir.Op, t ndarray.DType, untyped bool, build func() *ir.Expr) Expr {
	if !d.has(t) {
		return Errorf("%v takes %s, not %v: Cast the operand", op, d.name, t)
	}
	result := exprOf(build())
	result.untyped = untyped
	return result
}

func (e Expr) binary(op ir.Op, d domain, other Expr) Expr {
	x, y, err := unify(op.String(), d.admit(e), other)
	if err != nil {
		return Expr{err: err}
	}
	result := d.apply(op, x.Type, e.untyped && other.untyped, func() *ir.Expr { return ir.Binary(op, x, y) })
	result.overflows = e.overflows || other.overflows || ir.Wraps(op, x, y)
	result.unitAxes = cmp.Or(e.unitAxes, other.unitAxes)
	return result
}

func (e Expr) unary(op ir.Op, d domain) Expr {
	if err := e.Err(); err != nil {
		return Expr{err: err}
	}
	x := d.admit(e).node
	result := d.apply(op, x.Type, e.untyped, func() *ir.Expr { return ir.Unary(op, x) })
	result.overflows = e.overflows || (op == ir.OpNeg || op == ir.OpAbs) && ir.Wraps(ir.OpMul, x, ir.Int(-1))
	result.unitAxes = e.unitAxes
	return result
}

// Add returns e + x.
func (e Expr) Add(x Expr) Expr { return e.binary(ir.OpAdd, numbers, x) }

// Sub returns e - x.
func (e Expr) Sub(x Expr) Expr { return e.binary(ir.OpSub, numbers, x) }

// Mul returns e * x.
func (e Expr) Mul(x Expr) Expr { return e.binary(ir.OpMul, numbers, x) }

// Div returns e / x. Integers truncate, as in Go.
func (e Expr) Div(x Expr) Expr { return e.binary(ir.OpDiv, numbers, x) }

// FloorDiv returns e / x rounded down, for integers.
func (e Expr) FloorDiv(x Expr) Expr { return e.binary(ir.OpFloorDiv, integers, x) }

// Rem returns what is left of e after taking out x a whole number of times. It has the sign of e, and is exact.
func (e Expr) Rem(x Expr) Expr {
	if e.DType().IsFloat() && (!e.untyped || x.untyped) || x.DType().IsFloat() && (!x.untyped || e.untyped) {
		return e.binary(ir.OpFmod, floats, x)
	}
	return e.binary(ir.OpRem, integers, x)
}

// Mod returns what FloorDiv leaves of integers, which has the sign of x.
func (e Expr) Mod(x Expr) Expr { return e.binary(ir.OpMod, integers, x) }

// Min returns the lesser of e and x, or NaN if either is.
func (e Expr) Min(x Expr) Expr { return e.binary(ir.OpMin, anything, x) }

// Max returns the greater of e and x, or NaN if either is.
func (e Expr) Max(x Expr) Expr { return e.binary(ir.OpMax, anything, x) }

// Pow returns e to the power x, for floats.
func (e Expr) Pow(x Expr) Expr { return e.binary(ir.OpPow, floats, x) }

// And returns e && x of bools, or e & x of integers. Both sides are evaluated.
func (e Expr) And(x Expr) Expr { return e.binary(ir.OpAnd, bitwise, x) }

// Or returns e || x of bools, or e | x of integers. Both sides are evaluated.
func (e Expr) Or(x Expr) Expr { return e.binary(ir.OpOr, bitwise, x) }

// Xor returns e != x of bools, or e ^ x of integers.
func (e Expr) Xor(x Expr) Expr { return e.binary(ir.OpXor, bitwise, x) }

// Shl returns e << x, with x taken modulo the width of the type.
func (e Expr) Shl(x Expr) Expr { return e.binary(ir.OpShl, integers, x) }

// Shr returns e >> x, with x taken modulo the width of the type.
func (e Expr) Shr(x Expr) Expr { return e.binary(ir.OpShr, integers, x) }

// Eq returns e == x.
func (e Expr) Eq(x Expr) Expr { return e.binary(ir.OpEq, anything, x) }

// Lt returns e < x.
func (e Expr) Lt(x Expr) Expr { return e.binary(ir.OpLt, anything, x) }

// Le returns e <= x.
func (e Expr) Le(x Expr) Expr { return e.binary(ir.OpLe, anything, x) }

// Ne returns e != x.
func (e Expr) Ne(x Expr) Expr { return e.Eq(x).Not() }

// Gt returns e > x.
func (e Expr) Gt(x Expr) Expr { return x.Lt(e) }

// Ge returns e >= x.
func (e Expr) Ge(x Expr) Expr { return x.Le(e) }

// Neg returns -e.
func (e Expr) Neg() Expr { return e.unary(ir.OpNeg, numbers) }

// Abs returns the magnitude of e.
func (e Expr) Abs() Expr { return e.unary(ir.OpAbs, numbers) }

// Not returns !e of a bool, or ^e of an integer.
func (e Expr) Not() Expr { return e.unary(ir.OpNot, bitwise) }

// Floor returns the greatest whole float not above e.
func (e Expr) Floor() Expr { return e.unary(ir.OpFloor, floats) }

// Ceil returns the least whole float not below e.
func (e Expr) Ceil() Expr { return e.unary(ir.OpCeil, floats) }

// Round returns the nearest whole float, with ties to even.
func (e Expr) Round() Expr { return e.unary(ir.OpRound, floats) }

// Sqrt returns the square root of e.
func (e Expr) Sqrt() Expr { return e.unary(ir.OpSqrt, floats) }

// Exp returns the exponential of e.
func (e Expr) Exp() Expr { return e.unary(ir.OpExp, floats) }

// Expm1 returns Exp(e) - 1, exact near 0.
func (e Expr) Expm1() Expr { return e.unary(ir.OpExpm1, floats) }

// Log returns the natural logarithm of e.
func (e Expr) Log() Expr { return e.unary(ir.OpLog, floats) }

// Log1p returns Log(1 + e), exact near 0.
func (e Expr) Log1p() Expr { return e.unary(ir.OpLog1p, floats) }

// Tanh returns the hyperbolic tangent of e.
func (e Expr) Tanh() Expr { return e.unary(ir.OpTanh, floats) }

// Erf returns the error function of e.
func (e Expr) Erf() Expr { return e.unary(ir.OpErf, floats) }

// Sin returns the sine of e radians.
func (e Expr) Sin() Expr { return e.unary(ir.OpSin, floats) }

// Cos returns the cosine of e radians.
func (e Expr) Cos() Expr { return e.unary(ir.OpCos, floats) }

// Atan returns the arctangent of e, in radians.
func (e Expr) Atan() Expr { return e.unary(ir.OpAtan, floats) }
