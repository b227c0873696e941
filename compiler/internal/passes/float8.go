package passes

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Float8Scales takes the scales out of each sum of products of dequantised 8-bit floats, so that a matrix instruction can
// multiply their codes: Σ sa·a·sb·b = sa·sb·Σ a·b.
func Float8Scales(fn *ir.Func) *ir.Func {
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		reduce := family.OnlyReduction(t)
		if reduce == nil || t.IsConstant() || ir.Arithmetic(reduce.Type) != ndarray.Float32 {
			return t
		}
		left, right, ok := family.Factors(reduce)
		if !ok {
			return t
		}
		k := reduce.Args[1:]
		a, okA := asQuantised(left, k, 0)
		b, okB := asQuantised(right, k, 0)
		if !okA || !okB || a.format == 0 || b.format == 0 {
			return t
		}
		sum := ir.Reduce(ir.Sum, ir.Mul(a.unscaled(), b.unscaled()), k...)
		scaled := ir.Mul(sum, folded(t.Name, ir.Mul(a.scale, b.scale)))
		rewritten := *t
		rewritten.Body = ir.Substitute(t.Body, ir.Bindings{reduce: ir.Cast(reduce.Type, scaled)})
		return ir.Seal(rewritten)
	})
}

// unscaled returns the value of an 8-bit float, and 0 for padding.
func (q quantised) unscaled() *ir.Expr {
	return ir.Select(q.guard, ir.FromFloat8(q.format, q.code), ir.Float(ndarray.Float32, 0))
}
