package passes

import (
	"bytes"
	"math"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// quantised is a factor of a sum that equals scale·(code − zero) where guard holds, and 0 elsewhere. code is a load of
// 8 bits. The int32 zero, and the float32 scale, are the same for all of the sum's terms.
type quantised struct {
	code, guard, zero, scale *ir.Expr
	format                   ir.Float8 // if set, the code is an 8-bit float, and zero is 0
}

// deepestChain bounds the tensors that are looked through for a factor's codes.
const deepestChain = 16

// asQuantised looks through the maps and views that a factor is made by. k are the axes of the sum.
func asQuantised(e *ir.Expr, k []*ir.Expr, depth int) (q quantised, ok bool) {
	isUniform := func(e *ir.Expr) bool { return !e.Uses(k...) && !e.HasReduce() && !e.HasCheck() }
	switch e.Op {
	case ir.OpLoad:
		if t := e.Tensor; depth < deepestChain && t.IsMap() {
			if q, ok = asQuantised(t.At(e.Args), k, depth+1); ok {
				return q, true
			}
		}
		_, isDirect := family.AsOperand(e)
		return quantised{e, ir.Bool(true), ir.Number(ndarray.Int32, 0), ir.Float(ndarray.Float32, 1), 0}, isDirect && family.IsByte(e.Type)
	case ir.OpCast:
		if from := e.Args[0]; e.Type.IsFloat() || from.Type.IsInt() && e.Min == from.Min && e.Max == from.Max {
			return asQuantised(from, k, depth)
		}
	case ir.OpFromFloat8:
		q, ok = asQuantised(e.Args[0], k, depth)
		isBare := ok && q.format == 0 && q.zero.Is(0) && q.scale.Is(1) && q.code.Type == ndarray.Uint8
		q.format = e.Float8()
		return q, isBare
	case ir.OpSelect:
		if inside := e.Args[0]; e.Args[2].Is(0) && !inside.HasLoad() {
			q, ok = asQuantised(e.Args[1], k, depth)
			if ok {
				q.guard = ir.And(q.guard, inside)
			}
			// Whatever is taken out of the sum is no longer behind the guard.
			return q, ok && len(q.zero.Free()) == 0 && !q.scale.Uses(inside.Free()...)
		}
	case ir.OpAdd, ir.OpSub, ir.OpMul, ir.OpDiv:
		varying, other := e.Args[0], e.Args[1]
		if isUniform(varying) && (e.Op == ir.OpAdd || e.Op == ir.OpMul) {
			varying, other = other, varying
		}
		if !isUniform(other) {
			return q, false
		}
		if q, ok = asQuantised(varying, k, depth); ok {
			return q.then(e, settled(other))
		}
	}
	return q, false
}

// then applies the operation of e to q and another operand.
func (q quantised) then(e, other *ir.Expr) (quantised, bool) {
	if e.Op == ir.OpMul || e.Op == ir.OpDiv {
		q.scale = ir.Binary(e.Op, q.scale, ir.Cast(ndarray.Float32, other))
		return q, ir.Arithmetic(e.Type) == ndarray.Float32
	}
	if f, isFloat := other.Float(); isFloat && f == math.Trunc(f) && math.Abs(f) <= math.MaxInt16 {
		other = ir.Number(ndarray.Int32, int64(f))
	} else if other.Op == ir.OpCast && other.Type.IsFloat() {
		other = other.Args[0]
	}
	isSmall := other.Type.IsInt() && other.Min >= math.MinInt16 && other.Max <= math.MaxInt16
	mayWrap := e.Type.IsInt() && (e.Type.Size() == 1 || e.Type.IsUnsigned()) || e.Type == ndarray.Int16 && e.Max == math.MaxInt16
	if !isSmall || mayWrap || !q.guard.Is(1) || !q.scale.Is(1) || q.format != 0 {
		return q, false
	}
	inverse := map[ir.Op]ir.Op{ir.OpAdd: ir.OpSub, ir.OpSub: ir.OpAdd}[e.Op]
	q.zero = ir.Binary(inverse, q.zero, ir.Cast(ndarray.Int32, other))
	return q, true
}

// centred returns code − zero in a wider type, and 0 for padding.
func (q quantised) centred(t ndarray.DType) *ir.Expr {
	return ir.Select(q.guard, ir.Cast(t, ir.Sub(ir.Cast(ndarray.Int32, q.code), q.zero)), ir.Number(t, 0))
}

// padded returns the code as an int32, and the zero point for padding.
func (q quantised) padded() *ir.Expr {
	return ir.Cast(ndarray.Int32, ir.Select(q.guard, q.code, ir.Cast(q.code.Type, q.zero)))
}

// canPad reports whether the zero point, if padding needs it, is one of the codes.
func (q quantised) canPad() bool {
	return q.guard.Is(1) || q.zero.Min >= q.code.Min && q.zero.Max <= q.code.Max
}

// magnitude bounds |code − zero|.
func (q quantised) magnitude() float64 {
	return float64(max(q.code.Max-q.zero.Min, q.zero.Max-q.code.Min))
}

// settled replaces each load of a constant whose elements are all equal, as zero points often are, with that value.
func settled(e *ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op != ir.OpLoad || !e.Tensor.IsConstant() {
			return nil
		}
		t, size := e.Tensor, e.Type.Size()
		if t.Kind == ir.Constant && len(t.Data) > 0 && bytes.Equal(t.Data[size:], t.Data[:len(t.Data)-size]) {
			return ir.Const(t.Type, ir.ReadScalar(t.Type, t.Data, 0))
		}
		if t.IsMap() && len(t.Reads()) <= 1 {
			if value := rewrite(t.At(e.Args)); value.Op == ir.OpConst {
				return value
			}
		}
		return e
	})(e)
}
