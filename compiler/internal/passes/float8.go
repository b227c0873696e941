package passes

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Float8Scales takes the scales out of each sum of products of dequantised 8-bit floats, so that a matrix instruction can
// multiply their codes: Σ sa·a·sb·b = sa·sb·Σ a·b. With fnuz, the instruction knows only those formats.
func Float8Scales(fn *ir.Func, fnuz bool) *ir.Func {
	recoded := recodings{}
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
		if fnuz && a.format != ir.E5M2 && b.format != ir.E5M2 { // whose infinities FNUZ cannot hold
			a, b = recoded.asFNUZ(a), recoded.asFNUZ(b)
		}
		sum := ir.Reduce(ir.Sum, ir.Mul(a.unscaled(), b.unscaled()), k...)
		scaled := ir.Mul(sum, folded(t.Name, ir.Mul(a.scale, b.scale)))
		return replacing(t, reduce, ir.Cast(reduce.Type, scaled))
	})
}

// unscaled returns the value of an 8-bit float, and 0 for padding.
func (q quantised) unscaled() *ir.Expr {
	return ir.Select(q.guard, ir.FromFloat8(q.format, q.code), ir.Float(ndarray.Float32, 0))
}

// recodings holds the copy in E4M3FNUZ of each tensor of E4M3FN.
type recodings map[*ir.Tensor]*ir.Tensor

// asFNUZ loses nothing. The same bits mean half as much there, but for the negative zero and the NaNs.
func (r recodings) asFNUZ(q quantised) quantised {
	if q.format != ir.E4M3FN {
		return q
	}
	t := q.code.Tensor
	if r[t] == nil {
		r[t] = ir.NewCompute(t.Name, t.Shape, func(index []*ir.Expr) *ir.Expr {
			code, byteOf := ir.Load(t, index...), func(x uint8) *ir.Expr { return ir.Const(ndarray.Uint8, uint64(x)) }
			isNaN := ir.Eq(ir.Binary(ir.OpAnd, code, byteOf(^uint8(ir.Float8Sign))), byteOf(ir.E4M3FN.Layout().NaN))
			number := ir.Select(ir.Eq(code, byteOf(ir.Float8Sign)), byteOf(0), code)
			return ir.Select(isNaN, byteOf(ir.E4M3FNUZ.Layout().NaN), number)
		})
	}
	q.code, q.format = ir.Load(r[t], q.code.Args...), ir.E4M3FNUZ
	q.scale = ir.Mul(q.scale, ir.Float(ndarray.Float32, 2))
	return q
}
