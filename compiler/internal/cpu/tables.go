package cpu

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// splitAxes gives the digits of a reshaped or repeated axis loops of their own, so that no element divides.
func (l *Lowerer) splitAxes(n *nest) {
	inner, lanes := n.inner(), int64(l.cpu.Lanes)
	digits, old := family.InDigits(n.axes, n.values(), func(division, axis *ir.Expr) bool {
		d := division.Args[1]
		if d.HasSize() || axis != inner {
			return d.HasSize()
		}
		return d.Min > 2*lanes || division.Op == ir.OpMod && lanes%d.Min != 0 // others are a shuffle
	})
	if len(digits) > len(n.axes) {
		n.axes = digits
		n.rewrite(old.Rewriter())
	}
}

// tabulate computes once, into tables, the costly parts of a value that are the same for many of its points: where a
// resize or a warp reads in each channel, or a group norm's factors.
func (l *Lowerer) tabulate(n *nest) {
	var mayHoist map[*ir.Expr]bool
	tabled := func(e *ir.Expr) *ir.Expr {
		if !l.isRepeated(n, e) || !l.isCostly(e, n.inner()) {
			return nil
		}
		if mayHoist == nil {
			mayHoist = map[*ir.Expr]bool{}
			for _, load := range family.Unguarded(n.values()...) {
				mayHoist[load] = true
			}
		}
		if slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return !mayHoist[load] && mayOverrun(load) }) {
			return nil
		}
		return l.fromTable(n, e)
	}
	n.rewrite(ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if load := tabled(e); load != nil || e.Op != ir.OpLoad {
			return load
		}
		// The costly indices of a load share one table.
		index, shared := slices.Clone(e.Args), slices.Clone(e.Args)
		for axis, i := range e.Args {
			if index[axis], shared[axis] = i, ir.Int(0); i.Uses(n.inner()) {
				index[axis], shared[axis] = ir.Int(0), i
			}
		}
		index = ir.Map(index, rewrite)
		if offset := tabled(ir.Flatten(shared, e.Tensor.Shape)); offset != nil {
			index[len(index)-1] = ir.Add(index[len(index)-1], offset)
			return e.With(index)
		}
		return nil
	}))
}

// isRepeated reports whether e has the same value at several points, and a table of it would be no larger than the result.
func (l *Lowerer) isRepeated(n *nest, e *ir.Expr) bool {
	const fewestRepeats, slack = 3, 2
	if len(e.Args) == 0 || len(e.Free()) == 0 || e.HasReduce() || e.HasCheck() {
		return false
	}
	unused := slices.DeleteFunc(slices.Clone(n.axes), func(v *ir.Expr) bool { return e.Uses(v) })
	return len(unused) > 0 && l.typical(family.Size(unused)) >= fewestRepeats && l.typical(family.Size(e.Free())) <= slack*l.typical(n.tensor.Len())
}

// isCostly reports whether e takes much longer than to load it, with the lanes along an axis.
func (l *Lowerer) isCostly(e, inner *ir.Expr) (costly bool) {
	const manyCycles = 8
	if e.Uses(inner) && l.cycles(e) >= manyCycles {
		return true
	}
	ir.Visit(func(part *ir.Expr) bool {
		isDivision := part.Op == ir.OpFloorDiv || part.Op == ir.OpMod
		switch {
		case costly || len(part.Free()) == 0:
			return false
		case isDivision && part.Args[1].HasSize():
			costly = true
		case !part.Uses(inner):
		case isDivision:
			costly = !l.isShuffle(e, inner)
		case part.Op == ir.OpLoad:
			stride := family.Stride(ir.Address(part), inner)
			costly = stride.Max > loop.MaxShuffledStride
		default:
			costly = part.Op == ir.OpSqrt || part.Op == ir.OpCast && convertsSlowly(part)
		}
		return true
	}, e)
	return costly
}

// convertsSlowly reports whether a cast is from a float to an integer, or from more than a plain axis to a float.
func convertsSlowly(cast *ir.Expr) bool {
	from := cast.Args[0]
	return from.Type.IsFloat() && cast.Type.IsInt() || from.IsIndex() && cast.Type.IsFloat() && len(from.Args) > 0
}

// isShuffle reports whether e is an index whose lanes differ alike in every vector, or a comparison of such.
func (l *Lowerer) isShuffle(e, inner *ir.Expr) bool {
	if e.Type == ndarray.Bool {
		return !e.HasLoad()
	}
	vector, lane := ir.NewAxis("i", inner.Extent), ir.NewAxis("lane", ir.Int(l.cpu.Lanes))
	if !e.IsIndex() {
		return false
	}
	varying, _ := ir.Separate(ir.Substitute(e, ir.Bindings{inner: ir.MulAdd(vector, l.cpu.Lanes, lane)}), lane)
	return len(varying.Free()) <= 1
}

// fromTable returns a load that equals e.
func (l *Lowerer) fromTable(n *nest, e *ir.Expr) *ir.Expr {
	rank := func(v *ir.Expr) int { return slices.Index(n.axes, v) } // taps come first
	axes := slices.SortedStableFunc(slices.Values(e.Free()), func(a, b *ir.Expr) int { return rank(a) - rank(b) })
	stored := e
	if e.Type == ndarray.Int64 && e.Min >= math.MinInt32 && e.Max <= math.MaxInt32 {
		stored = ir.Cast(ndarray.Int32, e)
	} else if e.Type.IsFloat() {
		stored = ir.Cast(ir.Arithmetic(e.Type), e)
	}
	table := l.copies.get(copyKey{load: e, tensor: n.tensor}, func() *ir.Tensor { return ir.ComputeOver(n.tensor.Name, axes, stored) })
	return ir.Cast(e.Type, ir.Load(table, axes...))
}
