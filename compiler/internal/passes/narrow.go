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

// Narrow stores a float32 tensor in a half type where that loses little more than the products' own rounding does:
// if only products read it, or if it is an activation between two of them. Any other tensor keeps its range and
// precision, and a product that reads it rounds a copy.
func Narrow(fn *ir.Func, half ndarray.DType) *ir.Func {
	return narrowed(fn, newNarrowing(fn, half), func(*ir.Tensor) bool { return false })
}

// NarrowAroundWeights is Narrow for a target that multiplies halves only by constants. What a product of two
// activations reads stays float32, and so do its scores, so that an attention is still one kernel.
func NarrowAroundWeights(fn *ir.Func, half ndarray.DType) *ir.Func {
	n := newNarrowing(fn, half)
	lacksWeights := func(t *ir.Tensor) bool { return n.products[t] != nil && !n.products[t].B.IsConstant() }
	return narrowed(fn, n, func(t *ir.Tensor) bool {
		return slices.ContainsFunc(n.readers[t], lacksWeights) || lacksWeights(t) && n.feedsLastNorm(t)
	})
}

func narrowed(fn *ir.Func, n narrowing, staysWide func(*ir.Tensor) bool) *ir.Func {
	half := n.half
	return restore(fn, func(original, t *ir.Tensor, readers []*ir.Tensor) (*ir.Tensor, elementAt) {
		onlyMultiplied := all(readers, func(reader *ir.Tensor) bool { return n.onlyMultiplies(reader, original) })
		if t.Type != ndarray.Float32 || staysWide(original) || !onlyMultiplied && !n.isActivation(original, readers) {
			return t, nil
		}
		narrow := *t
		if half == ndarray.Float16 && all(readers, subtractsPeak) {
			narrow.Body = clamped(t.Body)
		}
		narrow.Type, narrow.Body = half, ir.Cast(half, narrow.Body)
		stored := ir.Seal(narrow)
		return stored, func(index []*ir.Expr) *ir.Expr { return ir.Cast(ndarray.Float32, ir.Load(stored, index...)) }
	})
}

// narrowing knows where each tensor lies among a function's products.
type narrowing struct {
	half     ndarray.DType
	products map[*ir.Tensor]*family.Contraction
	// A product is after itself, and before another only if that one depends on it.
	after, before map[*ir.Tensor]bool
	readers       map[*ir.Tensor][]*ir.Tensor
}

func newNarrowing(fn *ir.Func, half ndarray.DType) narrowing {
	n := narrowing{half, map[*ir.Tensor]*family.Contraction{}, map[*ir.Tensor]bool{}, map[*ir.Tensor]bool{}, fn.Readers()}
	order := ir.Sorted(fn.Outputs...)
	for _, t := range order {
		n.products[t] = family.AsContraction(t)
		n.after[t] = n.products[t] != nil || slices.ContainsFunc(t.Reads(), func(read *ir.Tensor) bool { return n.after[read] })
	}
	for _, t := range slices.Backward(order) {
		for _, read := range t.Reads() {
			n.before[read] = n.before[read] || n.before[t] || n.products[t] != nil
		}
	}
	return n
}

// onlyMultiplies reports whether reader has t as an operand, and not in its epilogue.
func (n narrowing) onlyMultiplies(reader, t *ir.Tensor) bool {
	c := n.products[reader]
	return c != nil && !family.Loads(c.Body, t)
}

// isActivation reports whether t comes from a product, and each of its readers can do with a half.
func (n narrowing) isActivation(t *ir.Tensor, readers []*ir.Tensor) bool {
	if isStatistic := isRowWise(t) && !spreadsOverRows(t); !n.after[t] || isStatistic {
		return false
	}
	// What bypasses a norm is a residual stream. Nothing bounds it, and in large models it outgrows float16.
	if n.half == ndarray.Float16 && len(readers) > 1 && slices.ContainsFunc(readers, func(r *ir.Tensor) bool { return isRowWise(r) && spreadsOverRows(r) }) {
		return false
	}
	return all(readers, func(reader *ir.Tensor) bool {
		onward := n.before[reader] || n.feedsLastNorm(t) || n.feedsLastNorm(reader)
		return n.onlyMultiplies(reader, t) || onward && !magnifiesRounding(reader, t)
	})
}

// feedsLastNorm reports whether t is a product that only reductions along rows read, as at the end of an encoder.
func (n narrowing) feedsLastNorm(t *ir.Tensor) bool {
	return n.products[t] != nil && all(n.readers[t], func(reader *ir.Tensor) bool { return reader != nil && isRowWise(reader) })
}

// magnifiesRounding reports whether reader applies a step or a periodic function to t, whose result depends on
// the low bits of a large value. Quantising to 8 bits keeps fewer than a half has.
func magnifiesRounding(reader, t *ir.Tensor) (found bool) {
	ir.Visit(func(e *ir.Expr) bool {
		truncates := e.Op == ir.OpCast && e.Type.IsInt() && e.Args[0].Type.IsFloat() && !RoundsToByte(e.Args[0])
		if truncates || slices.Contains([]ir.Op{ir.OpFloor, ir.OpCeil, ir.OpRound, ir.OpSin, ir.OpCos}, e.Op) && !RoundsToByte(e) {
			found = found || family.Loads(e, t)
			return false
		}
		return !found && e.HasLoad()
	}, reader.Exprs()...)
	return found
}

// RoundsToByte reports whether e quantises a float to 8 bits.
func RoundsToByte(e *ir.Expr) bool {
	if !isQuantisation(e) {
		return e.Op == ir.OpToFloat8
	}
	low, high, isNumber := ir.FloatRange(e)
	return isNumber && low >= -math.MaxUint8 && high <= math.MaxUint8
}

func all(tensors []*ir.Tensor, holds func(*ir.Tensor) bool) bool {
	return !slices.ContainsFunc(tensors, func(t *ir.Tensor) bool { return !holds(t) })
}

func isRowWise(t *ir.Tensor) bool { return t.Body != nil && t.Body.HasReduce() && !isAnchor(t) }

// subtractsPeak reports whether t is a softmax or the like, to which a score far below its row's peak is nothing.
func subtractsPeak(t *ir.Tensor) bool {
	rows := family.AsRows(t)
	return rows != nil && len(rows.Passes) > 1 && rows.Passes[0].Reducer == ir.Maximum && len(ir.Find(ir.OpExp, t.Body)) > 0
}

// clamped keeps a score above -Inf in float16. A row masked throughout with huge negative numbers would otherwise have
// a softmax of NaN. A score that is -Inf already marks a key that does not count, and stays so.
func clamped(x *ir.Expr) *ir.Expr {
	return ir.Select(ir.Eq(x, ir.Float(x.Type, math.Inf(-1))), x, ir.Max(x, ir.Float(x.Type, -largestHalf)))
}

// Unclamped undoes what Narrow does to keep a value finite, for a kernel that never stores it.
func Unclamped(e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpSelect && e.Type.IsFloat() && clamped(e.Args[1]) == e {
		return e.Args[1]
	}
	return e
}
