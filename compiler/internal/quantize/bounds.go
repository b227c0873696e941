package quantize

import (
	"context"
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// An 8-bit float keeps its precision over 15 binades, so its scale need not fit closely. A norm limits its results
// whatever its input is, and the layers just after it inherit limits. Those give scales that are constants, with no
// samples, and the kernel that computes a tensor can then write its codes.

// loosest is how far a limit may be above the typical value, which then has nearly four binades of normal numbers below it.
const loosest = 1 << 11

// bound says how large the elements of a tensor can be, and how large they are likely to be.
type bound struct {
	peak float64
	// rms limits the root mean square of each row along the last axis.
	rms     float64
	typical float64
}

var unbounded = bound{peak: math.Inf(1), rms: math.Inf(1)}

func exactly(x float64) bound { return bound{math.Abs(x), math.Abs(x), math.Abs(x)} }

func (b bound) isUseful() bool {
	return b.peak >= smallestPeak && b.peak <= loosest*b.typical && b.peak < math.MaxFloat32
}

func (b bound) plus(c bound) bound {
	return bound{b.peak + c.peak, b.rms + c.rms, math.Hypot(b.typical, c.typical)}
}

func (b bound) times(c bound) bound {
	return bound{b.peak * c.peak, min(b.rms*c.peak, b.peak*c.rms), b.typical * c.typical}
}

// or is for a value that is one of two.
func (b bound) or(c bound) bound {
	return bound{max(b.peak, c.peak), math.Hypot(b.rms, c.rms), max(b.typical, c.typical) / 2}
}

// bounds holds what has been found for each tensor of a float function.
type bounds map[*ir.Tensor]bound

func (known bounds) of(ctx context.Context, t *ir.Tensor) bound {
	b, ok := known[t]
	switch {
	case ok:
		return b
	case t.IsConstant():
		b = constantBound(ctx, t)
	case t.Kind == ir.Compute && len(t.Axes) > 0:
		b = bounder{known, t, map[*ir.Expr]bound{}}.of(ctx, t.Body)
	default:
		b = unbounded
	}
	known[t] = b
	return b
}

func constantBound(ctx context.Context, t *ir.Tensor) bound {
	values, err := inRows(ctx, t, rowsOf(t, nil))
	if err != nil || len(values) == 0 { // whatever else needs the constant reports the error
		return unbounded
	}
	peak := math.Abs(float64(farthest(values)))
	return bound{peak, peak, length(values) / math.Sqrt(float64(len(values)))}
}

func length(values []float32) float64 {
	var squares float64
	for _, x := range values {
		squares += float64(x) * float64(x)
	}
	return math.Sqrt(squares)
}

// bounder finds the bounds of the parts of one tensor's body.
type bounder struct {
	tensors bounds
	t       *ir.Tensor
	known   map[*ir.Expr]bound
}

func (b bounder) of(ctx context.Context, e *ir.Expr) bound {
	if _, ok := b.known[e]; !ok {
		b.known[e] = b.find(ctx, e)
	}
	return b.known[e]
}

func (b bounder) find(ctx context.Context, e *ir.Expr) bound {
	if !e.Type.IsFloat() {
		return unbounded
	}
	if x, isConstant := e.Float(); isConstant {
		return exactly(x)
	}
	along := b.t.Axes[len(b.t.Axes)-1]
	if isNormalised(e, along) {
		return bound{peak: math.Sqrt(float64(along.Extent.Min)), rms: 1, typical: 1}
	}
	arg := func(i int) bound { return b.of(ctx, e.Args[i]) }
	switch e.Op {
	case ir.OpLoad:
		loaded := b.tensors.of(ctx, e.Tensor)
		if !readsRow(e, along) {
			loaded.rms = loaded.peak
		}
		return loaded
	case ir.OpCast, ir.OpNeg, ir.OpAbs:
		return arg(0)
	case ir.OpAdd, ir.OpSub:
		return arg(0).plus(arg(1))
	case ir.OpMul:
		return arg(0).times(arg(1))
	case ir.OpMax, ir.OpMin:
		return arg(0).or(arg(1))
	case ir.OpSelect:
		return arg(1).or(arg(2))
	case ir.OpErf, ir.OpTanh:
		return bound{1, 1, min(arg(0).typical, 1)}
	case ir.OpDiv:
		return arg(0).times(inverseBound(definition(e.Args[1])))
	case ir.OpReduce:
		return b.sum(ctx, e)
	}
	return unbounded
}

// inverseBound knows the inverse of a constant, and a sigmoid.
func inverseBound(divisor *ir.Expr) bound {
	if x, isConstant := divisor.Float(); isConstant {
		return exactly(1 / x)
	}
	if divisor.Op == ir.OpAdd && definition(divisor.Args[0]).Op == ir.OpExp && definition(divisor.Args[1]).Is(1) {
		return bound{1, 1, 0.5}
	}
	return unbounded
}

// sum bounds a matmul by the lengths of its rows and columns, and an average by what it averages.
func (b bounder) sum(ctx context.Context, reduce *ir.Expr) bound {
	const averagedShare = 0.25 // of a typical value, that is left of an average
	left, right, ok := family.Factors(reduce)
	if !ok || len(reduce.Args) != 2 {
		return unbounded
	}
	k := reduce.Args[1]
	if isSoftmax(left, k) {
		values := b.of(ctx, right)
		return bound{values.peak, values.peak, values.typical * averagedShare}
	}
	p := asProduct(b.t)
	if p == nil || p.reduce != reduce || !readsRow(p.input, k) {
		return unbounded
	}
	x, w, summed := b.tensors.of(ctx, p.input.Tensor), p.weights.Tensor, p.summedAxes(p.weights)
	if !x.isUseful() || len(summed) != 1 || p.weights.Args[summed[0]] != k {
		return unbounded
	}
	weights, err := inRows(ctx, w, rowsOf(w, summed))
	if err != nil {
		return unbounded
	}
	longest, depth := 0.0, int(w.Shape[summed[0]].Min)
	for column := range slices.Chunk(weights, depth) {
		longest = max(longest, length(column))
	}
	peak := longest * x.rms * math.Sqrt(float64(depth))
	return bound{peak, peak, x.typical * length(weights) / math.Sqrt(float64(len(weights)/depth))}
}

// readsRow reports whether a load reads one whole row along its tensor's last axis, as an axis runs.
func readsRow(load, axis *ir.Expr) bool {
	last := len(load.Args) - 1
	usesAxis := func(index *ir.Expr) bool { return index.Uses(axis) }
	return last >= 0 && slices.IndexFunc(load.Args, usesAxis) == last && load.Args[last] == axis && load.Tensor.Shape[last] == axis.Extent
}

// definition looks through casts, and through loads of what is computed.
func definition(e *ir.Expr) *ir.Expr {
	for {
		switch {
		case e.Op == ir.OpCast && e.Args[0].Type.IsFloat():
			e = e.Args[0]
		case e.Op == ir.OpLoad && e.Tensor.Kind == ir.Compute:
			e = e.Tensor.At(e.Args)
		default:
			return e
		}
	}
}

// summand returns the term of a sum over as many places as an axis has, at that axis, or nil if e is no such sum.
func summand(e, axis *ir.Expr) *ir.Expr {
	if e = definition(e); e.Op != ir.OpReduce || e.Reducer() != ir.Sum || len(e.Args) != 2 || e.Args[1].Extent != axis.Extent || e.Uses(axis) {
		return nil
	}
	return definition(ir.Substitute(e.Args[0], ir.Bindings{e.Args[1]: axis}))
}

// isNormalised matches d / sqrt(mean(d²) + ε), where the mean is along the axis. Its root mean square is at most 1.
func isNormalised(e, axis *ir.Expr) bool {
	if e.Op != ir.OpMul && e.Op != ir.OpDiv || axis.Extent.HasSize() {
		return false
	}
	d, root := e.Args[0], definition(e.Args[1])
	if e.Op == ir.OpMul {
		if root.Op != ir.OpDiv || !definition(root.Args[0]).Is(1) {
			return false
		}
		root = definition(root.Args[1])
	}
	if root.Op != ir.OpSqrt {
		return false
	}
	mean := definition(root.Args[0])
	if mean.Op == ir.OpAdd {
		if epsilon, ok := definition(mean.Args[1]).Float(); ok && epsilon >= 0 {
			mean = definition(mean.Args[0])
		}
	}
	var count float64
	if mean.Op == ir.OpDiv || mean.Op == ir.OpMul {
		count, _ = definition(mean.Args[1]).Float()
	}
	if mean.Op == ir.OpMul {
		count = 1 / count
	}
	if math.Round(count) != float64(axis.Extent.Min) || count == 0 {
		return false
	}
	square := summand(mean.Args[0], axis)
	return square != nil && square.Op == ir.OpMul && square.Args[0] == square.Args[1] && definition(square.Args[0]) == definition(d)
}

// isSoftmax matches weights that are not negative, and whose sum along the axis is at most 1.
func isSoftmax(e, axis *ir.Expr) bool {
	switch e = definition(e); {
	case e.Op == ir.OpSelect && definition(e.Args[1]).Is(0):
		return isSoftmax(e.Args[2], axis)
	case e.Op != ir.OpDiv:
		return false
	}
	power, total := definition(e.Args[0]), definition(e.Args[1])
	if total.Op == ir.OpMax {
		total = total.Args[0]
	}
	return power.Op == ir.OpExp && summand(total, axis) == power
}
