package passes

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Sums gives one spelling to the reductions that people write in several, so that their families are recognised.
// Nested ones become one over all their axes, and a padded product becomes the product of a padded operand.
func Sums(fn *ir.Func) *ir.Func {
	respell := ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !e.HasReduce() {
			return e
		}
		if e.Op != ir.OpReduce || e.Reducer().CarriesIndex() {
			return nil
		}
		value, axes := rewrite(e.Args[0]), e.Args[1:]
		if value.Op == ir.OpReduce && value.Reducer() == e.Reducer() && value.Uses(axes...) {
			value, axes = value.Args[0], slices.Concat(axes, value.Args[1:])
		}
		if e.Reducer() == ir.Sum {
			value = padOperand(value)
		}
		return ir.Reduce(e.Reducer(), value, axes...)
	})
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		return rewritten(t, respell)
	})
}

// padOperand moves a select from around a product to the one factor that it keeps in range. A select that keeps
// neither in range is a mask, and may be hiding a NaN, so it stays.
func padOperand(e *ir.Expr) *ir.Expr {
	if e.Op != ir.OpSelect || !e.Type.IsFloat() || e.Args[0].HasLoad() {
		return e
	}
	inside, product, zero := e.Args[0], e.Args[1], e.Args[2]
	if product.Is(0) {
		inside, product, zero = ir.Not(inside), zero, product
	}
	if product.Op != ir.OpMul || !zero.Is(0) {
		return e
	}
	for i, padded := range product.Args {
		if other := product.Args[1-i]; padded.Op == ir.OpLoad && other.Op == ir.OpLoad && !isInRange(padded) && isInRange(other) {
			return ir.Mul(ir.Select(inside, padded, zero), other)
		}
	}
	return e
}
