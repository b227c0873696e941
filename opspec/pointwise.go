package opspec

import (
	"math"
	"strconv"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func pointwiseOperators() map[string]operator {
	table := map[string]operator{
		"equal": predicate(2, func(x []te.Expr) te.Expr { return x[0].Eq(x[1]) }),
		"less":  predicate(2, func(x []te.Expr) te.Expr { return x[0].Lt(x[1]) }),

		"greater":     predicate(2, func(x []te.Expr) te.Expr { return x[0].Gt(x[1]) }),
		"logical_and": predicate(2, func(x []te.Expr) te.Expr { return truth(x[0]).And(truth(x[1])) }),
		"logical_or":  predicate(2, func(x []te.Expr) te.Expr { return truth(x[0]).Or(truth(x[1])) }),
		"logical_xor": predicate(2, func(x []te.Expr) te.Expr { return truth(x[0]).Xor(truth(x[1])) }),
		"not":         predicate(1, func(x []te.Expr) te.Expr { return truth(x[0]).Not() }),
		"isnan":       predicate(1, func(x []te.Expr) te.Expr { return x[0].Ne(x[0]) }),
		"isinf":       predicate(1, func(x []te.Expr) te.Expr { return x[0].Abs().Eq(te.Const(math.Inf(1))) }),

		"clip":  mapped(3, func(x, low, high te.Expr) te.Expr { return x.Max(low).Min(high) }),
		"where": mapped(3, func(condition, a, b te.Expr) te.Expr { return te.Select(truth(condition), a, b) }),

		"leaky_relu": withAlpha(0.01, ops.LeakyRelu), "elu": withAlpha(1, ops.Elu),
		"convert": {1, 1, convert},
	}
	for name, f := range map[string]func(te.Expr) te.Expr{
		"abs": te.Expr.Abs, "neg": te.Expr.Neg, "sign": ops.Sign, "ceil": te.Expr.Ceil, "floor": te.Expr.Floor,
		"nearbyint": te.Expr.Round, "exp": te.Expr.Exp, "log": te.Expr.Log, "sqrt": te.Expr.Sqrt, "erf": te.Expr.Erf,
		"sin": te.Expr.Sin, "cos": te.Expr.Cos, "tan": ops.Tan, "asin": ops.Asin, "acos": ops.Acos, "atan": te.Expr.Atan,
		"sinh": ops.Sinh, "cosh": ops.Cosh, "tanh": te.Expr.Tanh, "asinh": ops.Asinh, "acosh": ops.Acosh, "atanh": ops.Atanh,
		"relu": ops.Relu, "sigmoid": ops.Sigmoid, "gelu": ops.Gelu, "silu": ops.Silu,
		"log2":       func(x te.Expr) te.Expr { return x.Log().Mul(te.Const(math.Log2E)) },
		"recip":      func(x te.Expr) te.Expr { return te.Const(1).Div(x) },
		"rsqrt":      func(x te.Expr) te.Expr { return te.Const(1).Div(x.Sqrt()) },
		"contiguous": func(x te.Expr) te.Expr { return x },
	} {
		table[name] = mapped(1, f)
	}
	for name, f := range map[string]func(x, y te.Expr) te.Expr{
		"add": te.Expr.Add, "sub": te.Expr.Sub, "mul": te.Expr.Mul, "div": te.Expr.Div, "pow": te.Expr.Pow,
		"min": te.Expr.Min, "max": te.Expr.Max, "prelu": ops.LeakyRelu, "fmod": remainder, "mod": modulo,
		"bitwise_and": te.Expr.And,
		"sqdiff":      func(x, y te.Expr) te.Expr { return x.Sub(y).Mul(x.Sub(y)) },
	} {
		table[name] = mapped(2, f)
	}
	for _, name := range []string{"log", "log2", "sqrt", "rsqrt", "recip", "pow"} {
		table[name] = definedOn(interval{0.25, 4}, table[name])
	}
	for _, name := range []string{"div", "fmod", "mod"} {
		table[name] = dividing(table[name])
	}
	table["acosh"], table["atanh"] = definedOn(interval{1.5, 4}, table["acosh"]), definedOn(interval{-0.9, 0.9}, table["atanh"])
	return table
}

// dividing keeps the second operand of op away from zero.
func dividing(op operator) operator {
	return operator{op.least, op.most, func(c *call) *te.Tensor {
		if c.domains[1] = (interval{1, 8}); c.x[1].DType().IsFloat() {
			c.domains[1] = interval{0.25, 4}
		}
		return op.build(c)
	}}
}

func mapped[F ops.Elementwise](operands int, f F) operator {
	return operator{operands, operands, func(c *call) *te.Tensor { return ops.Map(f, c.x...) }}
}

// predicate answers in the type of its operands, as in MIGraphX, unless the output is bool.
func predicate(operands int, f func([]te.Expr) te.Expr) operator {
	return operator{operands, operands, func(c *call) *te.Tensor {
		if c.output.dtype == ndarray.Bool {
			return ops.Map(f, c.x...)
		}
		return ops.Cast(ops.Map(f, c.x...), c.x[0].DType())
	}}
}

func withAlpha(usual float64, f func(x, alpha te.Expr) te.Expr) operator {
	return operator{1, 1, func(c *call) *te.Tensor {
		alpha := te.Const(c.number("alpha", usual))
		return ops.Map(func(x te.Expr) te.Expr { return f(x, alpha) }, c.x[0])
	}}
}

func convert(c *call) *te.Tensor {
	target := c.elementType("target_type", c.output.dtype)
	c.print("target_type", strconv.Itoa(target.number))
	return ops.Cast(c.x[0], target.dtype)
}

func truth(x te.Expr) te.Expr { return x.Cast(ndarray.Bool) }

// remainder has the sign of x.
func remainder(x, y te.Expr) te.Expr {
	if x.DType().IsFloat() {
		return ops.Fmod(x, y)
	}
	return x.Rem(y)
}

// modulo has the sign of y.
func modulo(x, y te.Expr) te.Expr {
	r, zero := remainder(x, y), te.Const(0)
	return te.Select(r.Ne(zero).And(r.Lt(zero).Xor(y.Lt(zero))), r.Add(y), r)
}
