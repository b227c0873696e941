package onnx

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

type (
	unaryFunc  = func(x te.Expr) te.Expr
	binaryFunc = func(x, y te.Expr) te.Expr
)

var elementwiseOperators = map[string]operator{
	"Abs":        unary(6, te.Expr.Abs),
	"Acos":       unary(7, ops.Acos),
	"Acosh":      unary(9, ops.Acosh),
	"Asin":       unary(7, ops.Asin),
	"Asinh":      unary(9, ops.Asinh),
	"Atan":       unary(7, te.Expr.Atan),
	"Atanh":      unary(9, ops.Atanh),
	"BitwiseNot": unary(18, te.Expr.Not),
	"Ceil":       unary(6, te.Expr.Ceil),
	"Cos":        unary(7, te.Expr.Cos),
	"Cosh":       unary(9, ops.Cosh),
	"Erf":        unary(9, te.Expr.Erf),
	"Exp":        unary(6, te.Expr.Exp),
	"Expm1":      unary(29, te.Expr.Expm1),
	"Floor":      unary(6, te.Expr.Floor),
	"HardSwish":  unary(14, ops.HardSwish),
	"IsNaN":      unary(9, func(x te.Expr) te.Expr { return te.Expr.Ne(x, x) }),
	"Log":        unary(6, te.Expr.Log),
	"Log1p":      unary(29, te.Expr.Log1p),
	"Mish":       unary(18, ops.Mish),
	"Neg":        unary(6, te.Expr.Neg),
	"Not":        unary(1, te.Expr.Not),
	"Reciprocal": unary(6, one.Div),
	"Relu":       unary(6, ops.Relu),
	"Round":      unary(11, te.Expr.Round),
	"Sigmoid":    unary(6, ops.Sigmoid),
	"Sign":       unary(9, ops.Sign),
	"Sin":        unary(7, te.Expr.Sin),
	"Sinh":       unary(9, ops.Sinh),
	"Softplus":   unary(1, ops.Softplus),
	"Softsign":   unary(1, ops.Softsign),
	"Sqrt":       unary(6, te.Expr.Sqrt),
	"Tan":        unary(7, ops.Tan),
	"Tanh":       unary(6, te.Expr.Tanh),

	"Celu":            withAlpha(12, 1, ops.Celu),
	"Elu":             withAlpha(6, 1, ops.Elu),
	"LeakyRelu":       withAlpha(6, 0.01, ops.LeakyRelu),
	"Swish":           withAlpha(24, 1, swish),
	"ThresholdedRelu": withAlpha(1, 1, func(x, alpha te.Expr) te.Expr { return te.Select(x.Gt(alpha), x, zero) }),

	"Add":            binary(7, te.Expr.Add),
	"And":            binary(7, te.Expr.And),
	"BitwiseAnd":     binary(18, te.Expr.And),
	"BitwiseOr":      binary(18, te.Expr.Or),
	"BitwiseXor":     binary(18, te.Expr.Xor),
	"Div":            binary(7, te.Expr.Div),
	"Equal":          binary(7, te.Expr.Eq),
	"Greater":        binary(7, te.Expr.Gt),
	"GreaterOrEqual": binary(12, te.Expr.Ge),
	"Less":           binary(7, te.Expr.Lt),
	"LessOrEqual":    binary(12, te.Expr.Le),
	"Mul":            binary(7, te.Expr.Mul),
	"Or":             binary(7, te.Expr.Or),
	"Pow":            binary(7, power),
	"PRelu":          binary(7, ops.LeakyRelu),
	"Sub":            binary(7, te.Expr.Sub),
	"Xor":            binary(7, te.Expr.Xor),

	"Max":  {6, variadic, func(n *node) { n.yield(n.combineInputs(te.Expr.Max)) }},
	"Min":  {6, variadic, func(n *node) { n.yield(n.combineInputs(te.Expr.Min)) }},
	"Sum":  {6, variadic, func(n *node) { n.yield(n.combineInputs(te.Expr.Add)) }},
	"Mean": {6, variadic, func(n *node) { n.yield(scaled(n.combineInputs(te.Expr.Add), 1/float64(len(n.inputs)))) }},

	"BitShift":    {11, 2, convertBitShift},
	"Cast":        {6, 1, func(n *node) { n.cast(n.elementType("to")) }},
	"CastLike":    {15, 2, func(n *node) { n.cast(n.typeOf(1)) }},
	"Clip":        {6, 3, convertClip},
	"GeGLU":       {29, 2, func(n *node) { n.gate(gelu(n)) }},
	"Gelu":        {20, 1, func(n *node) { n.apply(gelu(n)) }},
	"HardSigmoid": {6, 1, convertHardSigmoid},
	"IsInf":       {10, 1, convertIsInf},
	"Mod":         {10, 2, convertMod},
	"Selu":        {6, 1, convertSelu},
	"Shrink":      {9, 1, convertShrink},
	"SwiGLU":      {28, 2, func(n *node) { n.gate(func(x te.Expr) te.Expr { return swish(x, n.coefficient("alpha", 1)) }) }},
	"Where":       {9, 3, func(n *node) { n.yield(ops.Map(te.Select, n.input(0), n.input(1), n.input(2))) }},
}

func unary(since int, f unaryFunc) operator { return operator{since, 1, func(n *node) { n.apply(f) }} }

func binary(since int, f binaryFunc) operator {
	return operator{since, 2, func(n *node) { n.yield(ops.Map(f, n.input(0), n.input(1))) }}
}

func withAlpha(since int, fallback float32, f binaryFunc) operator {
	return operator{since, 1, func(n *node) {
		n.apply(func(x te.Expr) te.Expr { return f(x, n.coefficient("alpha", fallback)) })
	}}
}

func (n *node) apply(f unaryFunc) { n.yield(ops.Map(f, n.input(0))) }

func (n *node) gate(f unaryFunc) { n.yield(ops.Map(te.Expr.Mul, ops.Map(f, n.input(0)), n.input(1))) }

func (n *node) combineInputs(f binaryFunc) *te.Tensor {
	inputs := n.tensors()
	result := inputs[0]
	for _, x := range inputs[1:] {
		result = ops.Map(f, result, x)
	}
	return result
}

// scaled multiplies x by a factor. Integers are multiplied as floats if the factor has a fraction.
func scaled(x *te.Tensor, factor float64) *te.Tensor {
	if factor == 1 {
		return x
	}
	return ops.Map(func(e te.Expr) te.Expr {
		if factor == math.Trunc(factor) {
			return e.Mul(te.Const(factor))
		}
		return asFloat(e).Mul(te.Const(factor)).Cast(e.DType())
	}, x)
}

// asFloat leaves a float as it is, and makes an integer a float64.
func asFloat(e te.Expr) te.Expr {
	if e.DType().IsFloat() {
		return e
	}
	return e.Cast(ndarray.Float64)
}

func swish(x, alpha te.Expr) te.Expr { return x.Mul(ops.Sigmoid(x.Mul(alpha))) }

func gelu(n *node) unaryFunc {
	return choice(n, "approximate", "none", map[string]unaryFunc{"none": ops.Gelu, "tanh": ops.GeluTanh})
}

func power(x, y te.Expr) te.Expr {
	dtype := x.DType()
	if dtype.IsFloat() {
		if y.DType() != dtype && dtype != ndarray.Float64 {
			x = x.Cast(ndarray.Float32)
		}
		return x.Pow(y.Cast(x.DType())).Cast(dtype)
	}
	if y.DType().IsInt() {
		return integerPower(x, y)
	}
	isWhole := y.Floor().Eq(y).And(y.Cast(ndarray.Float64).Abs().Lt(te.Const(0x1p63)))
	return te.Select(isWhole, integerPower(x, y.Cast(ndarray.Int64)), asFloat(x).Pow(y.Cast(ndarray.Float64)).Cast(dtype))
}

// integerPower squares and multiplies, so it is exact, and wraps as a product does. A negative power is rounded towards zero.
func integerPower(x, y te.Expr) te.Expr {
	wrapping := ndarray.Uint32 // a signed type would have the simplifier expand the powers of a size
	if x.DType().Size() > wrapping.Size() {
		wrapping = ndarray.Uint64
	}
	result, square := one.Cast(wrapping), x.Cast(wrapping)
	for bit := range 8 * y.DType().Size() {
		digit := y.Shr(te.Const(bit)).And(one)
		if set, known := digit.Int(); !known { // a Select would guard the loads behind each square, and so repeat them
			result = result.Mul(square.Sub(one).Mul(digit.Cast(wrapping)).Add(one))
		} else if set == 1 {
			result = result.Mul(square)
		}
		square = square.Mul(square)
	}
	return te.Select(y.Lt(zero).And(x.Abs().Ne(one)), zero, result.Cast(x.DType()))
}

func convertBitShift(n *node) {
	left := choice(n, "direction", "", map[string]bool{"LEFT": true, "RIGHT": false})
	n.yield(ops.Map(func(x, y te.Expr) te.Expr {
		highest := te.Const(8*x.DType().Size() - 1)
		fits := y.Ge(zero).And(y.Le(highest))
		if left {
			return te.Select(fits, x.Shl(y), zero)
		}
		return te.Select(fits, x.Shr(y), x.Shr(highest).Shr(one))
	}, n.input(0), n.input(1)))
}

func convertClip(n *node) {
	y := n.input(0)
	for i, bound := range []struct {
		name  string
		limit binaryFunc
	}{{"min", te.Expr.Max}, {"max", te.Expr.Min}} {
		if n.has(1 + i) {
			y = ops.Map(bound.limit, y, n.scalar(1+i))
		} else if n.opset < 11 && n.attribute(bound.name, proto.KindFloat) != nil {
			y = ops.Map(func(x te.Expr) te.Expr { return bound.limit(x, n.coefficient(bound.name, 0)) }, y)
		}
	}
	n.yield(y)
}

func convertHardSigmoid(n *node) {
	slope, offset := n.coefficient("alpha", 0.2), n.coefficient("beta", 0.5)
	n.apply(func(x te.Expr) te.Expr { return ops.HardSigmoid(x, slope, offset) })
}

func convertIsInf(n *node) {
	is := func(x te.Expr, sign int, attribute string) te.Expr {
		return x.Eq(te.Const(math.Inf(sign))).And(te.Const(n.integer(attribute, 1) != 0))
	}
	n.apply(func(x te.Expr) te.Expr { return is(x, 1, "detect_positive").Or(is(x, -1, "detect_negative")) })
}

func convertMod(n *node) {
	truncate := n.flag("fmod")
	n.yield(ops.Map(func(x, y te.Expr) te.Expr {
		switch {
		case truncate:
			return x.Rem(y)
		case x.DType().IsInt():
			return x.Mod(y)
		}
		rest := x.Rem(y)
		return te.Select(rest.Eq(zero), ops.Sign(y).Mul(zero), te.Select(rest.Lt(zero).Xor(y.Lt(zero)), rest.Add(y), rest))
	}, n.input(0), n.input(1)))
}

const seluAlpha, seluGamma = 1.6732632, 1.050701

func convertSelu(n *node) {
	alpha, gamma := n.coefficient("alpha", seluAlpha), n.coefficient("gamma", seluGamma)
	n.apply(func(x te.Expr) te.Expr { return ops.Elu(x, alpha).Mul(gamma) })
}

func convertShrink(n *node) {
	bias, limit := n.coefficient("bias", 0), n.coefficient("lambd", 0.5)
	n.apply(func(e te.Expr) te.Expr {
		x := asFloat(e)
		return te.Select(x.Lt(limit.Neg()), x.Add(bias), te.Select(x.Gt(limit), x.Sub(bias), zero)).Cast(e.DType())
	})
}
