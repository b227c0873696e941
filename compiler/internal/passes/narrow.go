package passes

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// largestHalf is the greatest finite float16.
const largestHalf = 65504

// Narrow stores float32 activations in a half type: what contractions read, and what lies between two of them.
// Statistics, masks and whatever follows the last contraction keep their range and precision.
func Narrow(fn *ir.Func, half ndarray.DType) *ir.Func {
	order := ir.Sorted(fn.Outputs...)
	contracts, operand := map[*ir.Tensor]bool{}, map[*ir.Tensor]bool{}
	after, before := map[*ir.Tensor]bool{}, map[*ir.Tensor]bool{}
	for _, t := range order {
		if c := family.AsContraction(t); c != nil {
			contracts[t], operand[c.A.Load.Tensor], operand[c.B.Load.Tensor] = true, true, true
		}
		after[t] = contracts[t] || slices.ContainsFunc(t.Reads(), func(read *ir.Tensor) bool { return after[read] })
	}
	for _, t := range slices.Backward(order) {
		for _, read := range t.Reads() {
			before[read] = before[read] || before[t] || contracts[t]
		}
	}
	rowWise := func(t *ir.Tensor) bool { return t.Body != nil && t.Body.HasReduce() && !isAnchor(t) }
	return restore(fn, func(original, t *ir.Tensor, readers []*ir.Tensor) (*ir.Tensor, func([]*ir.Expr) *ir.Expr) {
		rows := family.AsRows(t)
		isStatistic := rowWise(original) && (rows == nil || !rows.Spreads)
		activation := after[original] && !isStatistic && (before[original] || contracts[original] && slices.ContainsFunc(readers, rowWise))
		if t.Type != ndarray.Float32 || !operand[original] && !activation {
			return t, nil
		}
		narrow := *t
		if half == ndarray.Float16 && slices.ContainsFunc(readers, rowWise) {
			narrow.Body = clamped(t.Body)
		}
		narrow.Type, narrow.Body = half, ir.Cast(half, narrow.Body)
		stored := ir.Seal(narrow)
		return stored, func(index []*ir.Expr) *ir.Expr { return ir.Cast(ndarray.Float32, ir.Load(stored, index...)) }
	})
}

// clamped keeps x finite in float16. Scores with a mask of huge numbers added would become infinite, and their softmax
// NaN. One that is -Inf already marks a key that does not count, and stays so.
func clamped(x *ir.Expr) *ir.Expr {
	finite := ir.Min(ir.Max(x, ir.Float(x.Type, -largestHalf)), ir.Float(x.Type, largestHalf))
	return ir.Select(ir.Eq(x, ir.Float(x.Type, math.Inf(-1))), x, finite)
}

// Unclamped undoes what Narrow does to keep a value finite, for a kernel that never stores it.
func Unclamped(e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpSelect && e.Type.IsFloat() && clamped(e.Args[1]) == e {
		return e.Args[1]
	}
	return e
}
