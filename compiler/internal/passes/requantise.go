package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Requantise folds the scales, biases and zero points between integers and their next quantisation into one constant
// factor for each integer and one constant offset. It takes a fused function.
//
// That moves a value by its last bits, and so a code by one step if it was all but a tie. A float that comes from no
// sum and no code, such as an input, is therefore still divided as it was written.
func Requantise(fn *ir.Func) *ir.Func {
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		if t.Kind != ir.Compute || t.IsConstant() {
			return t
		}
		return rewritten(t, ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
			if e.Op == ir.OpReduce {
				return greatestCode(e)
			}
			if !isQuantisation(e) {
				return nil
			}
			clamp := e.Args[0]
			value, low, high := rewrite(clamp.Args[0].Args[0]), clamp.Args[0].Args[1], clamp.Args[1]
			if sum := asLinear(value); value.HasReduce() || sum.isOfIntegers() {
				value = sum.expr(t.Name)
			}
			return ir.Unary(ir.OpRound, ir.Min(ir.Binary(ir.OpAtLeast, value, low), high))
		}))
	})
}

// isQuantisation matches round(min(atleast(value, low), high)).
func isQuantisation(e *ir.Expr) bool {
	return e.Op == ir.OpRound && e.Type == ndarray.Float32 && e.Args[0].Op == ir.OpMin && e.Args[0].Args[0].Op == ir.OpAtLeast
}

// greatestCode finds the maximum of dequantised bytes among their codes, and dequantises that one. It returns nil for
// any other reduction.
func greatestCode(reduce *ir.Expr) *ir.Expr {
	if reduce.Reducer() != ir.Maximum || reduce.Type != ndarray.Float32 {
		return nil
	}
	value, inside, axes, nothing := reduce.Args[0], ir.Bool(true), reduce.Args[1:], ir.Maximum.Identity(reduce.Type)
	if value.Op == ir.OpSelect && value.Args[2] == nothing {
		inside, value = value.Args[0], value.Args[1]
	}
	loads := ir.Find(ir.OpLoad, value)
	if len(loads) != 1 || !family.IsByte(loads[0].Type) {
		return nil
	}
	code, sum := ir.Cast(ndarray.Int32, loads[0]), asLinear(value)
	if len(sum.terms) != 1 || !sum.isOfIntegers() || sum.offset.Op != ir.OpConst || !ir.Lt(ir.Float(reduce.Type, 0), sum.terms[0].factor).Is(1) {
		return nil
	}
	if integer := sum.terms[0].value.Args[0]; integer != code && integer != loads[0] {
		return nil
	}
	noCode := ir.Maximum.Identity(code.Type)
	greatest := ir.Reduce(ir.Maximum, ir.Select(inside, code, noCode), axes...)
	dequantised := ir.Substitute(value, ir.Bindings{code: greatest, ir.Cast(reduce.Type, loads[0]): ir.Cast(reduce.Type, greatest)})
	// Inside the select, the reduction would be evaluated a second time.
	return ir.Add(dequantised, ir.Select(ir.Eq(greatest, noCode), nothing, ir.Float(reduce.Type, 0)))
}

// linear is offset + Σ factor·value in float32, with constant factors and offset.
type linear struct {
	terms  []linearTerm
	offset *ir.Expr
}

type linearTerm struct{ factor, value *ir.Expr }

func asLinear(e *ir.Expr) linear {
	zero, one := ir.Float(ndarray.Float32, 0), ir.Float(ndarray.Float32, 1)
	switch {
	case isFoldable(e):
		return linear{offset: e}
	case e.Op == ir.OpCast && e.Args[0].Type == ndarray.Int32:
		return integerLinear(e.Args[0])
	case e.Op == ir.OpAdd || e.Op == ir.OpSub:
		return asLinear(e.Args[0]).plus(e.Op, asLinear(e.Args[1]))
	case (e.Op == ir.OpMul || e.Op == ir.OpDiv) && isFoldable(e.Args[1]):
		return asLinear(e.Args[0]).times(e.Op, e.Args[1])
	case e.Op == ir.OpMul && isFoldable(e.Args[0]):
		return asLinear(e.Args[1]).times(e.Op, e.Args[0])
	}
	return linear{[]linearTerm{{one, e}}, zero}
}

// integerLinear moves the constants that are added to an int32, such as a bias, past its conversion.
func integerLinear(e *ir.Expr) linear {
	if (e.Op == ir.OpAdd || e.Op == ir.OpSub) && isFoldable(e.Args[1]) {
		return integerLinear(e.Args[0]).plus(e.Op, linear{offset: ir.Cast(ndarray.Float32, e.Args[1])})
	}
	return linear{[]linearTerm{{ir.Float(ndarray.Float32, 1), ir.Cast(ndarray.Float32, e)}}, ir.Float(ndarray.Float32, 0)}
}

// isFoldable reports whether e is made of constants that are read, and not of positions, which would make a large table.
func isFoldable(e *ir.Expr) bool {
	return family.IsConstant(e) && !e.HasReduce() && len(e.Free()) <= 1
}

func (a linear) plus(op ir.Op, b linear) linear {
	if op == ir.OpSub {
		b = b.times(ir.OpMul, ir.Float(ndarray.Float32, -1))
	}
	return linear{slices.Concat(a.terms, b.terms), ir.Add(a.offset, b.offset)}
}

func (a linear) times(op ir.Op, by *ir.Expr) linear {
	scaled := linear{offset: a.offset}
	if !a.offset.Is(0) {
		scaled.offset = ir.Binary(op, a.offset, by)
	}
	for _, term := range a.terms {
		scaled.terms = append(scaled.terms, linearTerm{ir.Binary(op, term.factor, by), term.value})
	}
	return scaled
}

func (a linear) isOfIntegers() bool {
	return !slices.ContainsFunc(a.terms, func(term linearTerm) bool { return term.value.Op != ir.OpCast || !term.value.Args[0].Type.IsInt() })
}

// expr is one multiply-add for each term.
func (a linear) expr(name string) *ir.Expr {
	sum := folded(name, a.offset)
	for _, term := range a.terms {
		if product := ir.Mul(term.value, folded(name, term.factor)); sum.Is(0) {
			sum = product
		} else {
			sum = ir.Add(product, sum)
		}
	}
	return sum
}
