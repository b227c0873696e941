package ops

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

var half = te.Const(0.5)

// widened evaluates a formula of several steps without rounding each one to half precision.
func widened(x te.Expr, f func(x te.Expr) te.Expr) te.Expr { return f(wide(x)).Cast(x.DType()) }

// Relu is max(x, 0).
func Relu(x te.Expr) te.Expr { return x.Max(zero) }

// LeakyRelu is x, or slope·x below zero.
func LeakyRelu(x, slope te.Expr) te.Expr { return te.Select(x.Lt(zero), x.Mul(slope), x) }

// Elu is x, or alpha·(eˣ − 1) below zero.
func Elu(x, alpha te.Expr) te.Expr { return te.Select(x.Lt(zero), x.Expm1().Mul(alpha), x) }

// Celu is x, or alpha·(e^(x/alpha) − 1) below zero.
func Celu(x, alpha te.Expr) te.Expr { return te.Select(x.Lt(zero), x.Div(alpha).Expm1().Mul(alpha), x) }

// Sigmoid is 1 / (1 + e⁻ˣ).
func Sigmoid(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return one.Div(x.Neg().Exp().Add(one)) })
}

// HardSigmoid is slope·x + offset, clamped between 0 and 1.
func HardSigmoid(x, slope, offset te.Expr) te.Expr { return clamp(x.Mul(slope).Add(offset), zero, one) }

// Silu is x·Sigmoid(x), also known as swish.
func Silu(x te.Expr) te.Expr { return x.Mul(Sigmoid(x)) }

// HardSwish is x·HardSigmoid(x, 1/6, 1/2).
func HardSwish(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return x.Mul(HardSigmoid(x, te.Const(1.0/6), half)) })
}

// Gelu is x·Φ(x), where Φ is the standard normal distribution function.
func Gelu(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return x.Mul(half).Mul(x.Mul(te.Const(1 / math.Sqrt2)).Erf().Add(one)) })
}

// GeluTanh is the approximation of [Gelu] by tanh that GPT-2 uses.
func GeluTanh(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr {
		cubic := x.Add(x.Mul(x).Mul(x).Mul(te.Const(0.044715)))
		return x.Mul(half).Mul(cubic.Mul(te.Const(math.Sqrt(2 / math.Pi))).Tanh().Add(one))
	})
}

// Softplus is ln(1 + eˣ).
func Softplus(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return Relu(x).Add(x.Abs().Neg().Exp().Log1p()) })
}

// Softsign is x / (1 + |x|).
func Softsign(x te.Expr) te.Expr { return x.Div(x.Abs().Add(one)) }

// Mish is x·tanh(Softplus(x)).
func Mish(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return x.Mul(Softplus(x).Tanh()) })
}

// Sign is 1 above zero, −1 below it, and otherwise x.
func Sign(x te.Expr) te.Expr {
	unit := one.Cast(x.DType())
	return te.Select(x.Gt(zero), unit, te.Select(x.Lt(zero), unit.Neg(), x))
}

// Tan is the tangent.
func Tan(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return x.Sin().Div(x.Cos()) })
}

// Asin is the inverse sine.
func Asin(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return x.Div(one.Sub(x).Mul(one.Add(x)).Sqrt()).Atan() })
}

// Acos is the inverse cosine.
func Acos(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return one.Sub(x).Div(one.Add(x)).Sqrt().Atan().Mul(two) })
}

// Sinh is the hyperbolic sine.
func Sinh(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return x.Tanh().Mul(Cosh(x)) })
}

// Cosh is the hyperbolic cosine.
func Cosh(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr {
		root := x.Abs().Mul(half).Exp() // eˣ overflows before eˣ/2 does
		return root.Mul(half).Mul(root).Add(half.Div(root.Mul(root)))
	})
}

// Past this, x² ± 1 rounds to x², and soon overflows.
var huge = te.Const(1e9)

// Asinh is the inverse hyperbolic sine.
func Asinh(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr {
		a, square := x.Abs(), x.Mul(x)
		small := a.Add(square.Div(square.Add(one).Sqrt().Add(one))).Log1p()
		return Sign(x).Mul(te.Select(a.Gt(huge), a.Log().Add(te.Const(math.Ln2)), small))
	})
}

// Acosh is the inverse hyperbolic cosine.
func Acosh(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr {
		excess := x.Sub(one)
		small := excess.Add(excess.Sqrt().Mul(x.Add(one).Sqrt())).Log1p()
		return te.Select(x.Gt(huge), x.Log().Add(te.Const(math.Ln2)), small)
	})
}

// Atanh is the inverse hyperbolic tangent.
func Atanh(x te.Expr) te.Expr {
	return widened(x, func(x te.Expr) te.Expr { return x.Log1p().Sub(x.Neg().Log1p()).Mul(half) })
}

// Fmod is what is left of the float x after taking out y a whole number of times. It has the sign of x, and is exact.
func Fmod(x, y te.Expr) te.Expr {
	if x.DType().IsFloat() && x.DType() == y.DType() {
		return x.Rem(y)
	}
	return x.Cast(ndarray.Float64).Rem(y.Cast(ndarray.Float64)).Cast(x.DType())
}
