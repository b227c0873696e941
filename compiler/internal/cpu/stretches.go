package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// stretch is a range of the last axis along which every clamp and reflection goes one way. Its loads are of whole vectors.
type stretch struct {
	from, to *ir.Expr
	stores   []store
}

// stretches returns those at the middle and the ends of the last axis, if the lanes would otherwise gather.
func (n *nest) stretches(lanes int) (all []stretch) {
	if lanes == 1 || n.gathers() == 0 || slices.ContainsFunc(n.values(), (*ir.Expr).HasReduce) {
		return nil
	}
	extent := n.inner().Extent
	for _, position := range []*ir.Expr{ir.FloorDiv(extent, ir.Int(2)), ir.Int(0), ir.Sub(extent, ir.Int(1))} {
		at := n.probe(position)
		if slices.ContainsFunc(all, func(s stretch) bool { return at(s.from) <= at(position) && at(position) < at(s.to) }) {
			continue
		}
		s := n.stretchAround(at)
		if straight := (nest{n.tensor, n.axes, s.stores}); at(s.to)-at(s.from) >= int64(lanes) && straight.gathers() < n.gathers() {
			all = append(all, s)
		}
	}
	return all
}

// gathers counts the loads that are not evenly spaced along the last axis.
func (n *nest) gathers() (count int) {
	for _, load := range ir.Find(ir.OpLoad, n.values()...) {
		if family.Stride(ir.Address(load), n.inner()).Max == ir.MaxSize {
			count++
		}
	}
	return count
}

// probe returns what evaluates an index at a position of the last axis and the middle of the others, when sizes are large.
func (n *nest) probe(position *ir.Expr) func(*ir.Expr) int64 {
	const large = 1 << 12
	rewrite := ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case e == n.inner():
			return rewrite(position)
		case e.Op == ir.OpVar:
			return rewrite(ir.FloorDiv(e.Extent, ir.Int(2)))
		case e.Op == ir.OpSize:
			return ir.Int(large)
		}
		return nil
	})
	return func(e *ir.Expr) int64 { return rewrite(e).Min }
}

// stretchAround returns the one in which each comparison of indices comes out as it does at a probe.
func (n *nest) stretchAround(at func(*ir.Expr) int64) stretch {
	inner := n.inner()
	s := stretch{from: ir.Int(0), to: inner.Extent}
	// isOrdered returns whether a <= b at the probe, and keeps the stretch to where that is so.
	isOrdered := func(a, b *ir.Expr) (holds, isLinear bool) {
		gap := ir.Sub(b, a)
		if slope, _, ok := ir.Linear(gap, inner); !ok || slope.Op != ir.OpConst || slope.Is(0) || !gap.IsIndex() || gap.HasLoad() || gap.HasCheck() {
			return false, false
		}
		if holds = at(gap) >= 0; !holds {
			gap = ir.Sub(ir.Int(-1), gap)
		}
		if slope, rest, _ := ir.Linear(gap, inner); slope.Min > 0 {
			s.from = ir.Max(s.from, ir.CeilDiv(ir.Unary(ir.OpNeg, rest), slope))
		} else {
			s.to = ir.Min(s.to, ir.Add(ir.FloorDiv(rest, ir.Int(-slope.Min)), ir.Int(1)))
		}
		return holds, true
	}
	straighten := ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !e.Uses(inner) {
			return e
		}
		if !slices.Contains([]ir.Op{ir.OpMin, ir.OpMax, ir.OpLt, ir.OpLe}, e.Op) || !e.Args[0].IsIndex() {
			return nil
		}
		a, b := rewrite(e.Args[0]), rewrite(e.Args[1])
		if e.Op == ir.OpLt {
			a = ir.Add(a, ir.Int(1))
		}
		switch holds, isLinear := isOrdered(a, b); {
		case !isLinear:
			return nil
		case e.Op.IsComparison():
			return ir.Bool(holds)
		case holds == (e.Op == ir.OpMin):
			return a
		}
		return b
	})
	s.stores = ir.Map(n.stores, func(whole store) store { return whole.with(straighten) })
	return s
}

// inStretch emits a whole vector from start with the stores of the stretch that it lies in, and otherwise calls rest.
func (k kernel) inStretch(n *nest, all []stretch, outer []*ir.Expr, start *ir.Expr, lanes int, rest func()) {
	if len(all) == 0 {
		rest()
		return
	}
	at := ir.Bind(n.axes[:len(outer)], outer)
	from, to := ir.Substitute(all[0].from, at), ir.Substitute(all[0].to, at)
	k.IfElse(ir.And(ir.Le(from, start), ir.Le(ir.Add(start, ir.Int(lanes)), to)), func() {
		k.Vector(lanes, nil, func(lane *ir.Expr) {
			at[n.inner()] = ir.Add(start, lane)
			for _, s := range all[0].stores {
				k.store(n.tensor, s, at.Rewriter())
			}
		})
	}, func() { k.inStretch(n, all[1:], outer, start, lanes, rest) })
}
