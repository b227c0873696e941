package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// maskedTaps is the largest window for which masking each load costs less than a padded copy.
const maskedTaps = 9

// padAhead makes large windows read a padded copy, if the padding would otherwise differ from lane to lane.
// It returns a load of such a copy, or nil.
func (l *Lowerer) padAhead(n *nest) (padded *ir.Expr) {
	for _, reduce := range ir.Find(ir.OpReduce, n.values()...) {
		for _, e := range ir.Find(ir.OpSelect, reduce) {
			guard, taps := e.Args[0], reduce.Args[1:]
			if family.Size(taps).Min <= maskedTaps || !guard.Uses(n.inner()) || !guard.Uses(taps...) {
				continue
			}
			if load := l.fromPaddedCopy(e, n.inner()); load != nil {
				n.rewrite(ir.Bindings{e: load}.Rewriter())
				padded = load
			}
		}
	}
	return padded
}

// planesOf returns how many of the nest's first axes choose a plane of a padded copy, if there are enough for many threads.
func (n *nest) planesOf(padded *ir.Expr) (count int) {
	const fewestPlanes = 16
	if padded == nil {
		return 0
	}
	index := slices.DeleteFunc(slices.Clone(padded.Args), func(i *ir.Expr) bool { return i.Is(0) })
	for count < min(len(index), len(n.axes)-1) && index[count] == n.axes[count] {
		count++
	}
	others := slices.DeleteFunc(ir.Find(ir.OpLoad, n.values()...), func(load *ir.Expr) bool { return load == padded || load.Tensor != padded.Tensor })
	if len(others) > 0 || family.Size(n.axes[:count]).Max < fewestPlanes {
		return 0
	}
	return count
}

// planeByPlane has each task pad one plane at a time, in its own memory.
func (k kernel) planeByPlane(n *nest, slide, padded *ir.Expr, count int) {
	l, copied, outer := k.lowerer, padded.Tensor, n.axes[:count]
	first := slices.Index(padded.Args, outer[count-1]) + 1
	plane := k.Shared(copied.Type, copied.Shape[first:]...)
	cycles := l.cycles(n.values()...) * ceilDiv(l.typical(family.Size(n.axes[count:])), l.cpu.Lanes)
	k.parallel(ir.Extents(outer), cycles, func(index []*ir.Expr) {
		k.inTask = true
		at, within := ir.Bind(outer, index).Rewriter(), copied.Axes[first:]
		value := ir.Substitute(copied.Body, ir.Bind(copied.Axes[:first], ir.Map(padded.Args[:first], at)))
		k.emitNest(&nest{plane, slices.Clone(within), []store{{value, ir.Flatten(within, plane.Shape), ir.Bool(true)}}}, nil)
		rest := &nest{n.tensor, slices.Clone(n.axes[count:]), n.stores}
		rest.rewrite(ir.Bindings{padded: ir.Load(plane, padded.Args[first:]...)}.Rewriter())
		rest.rewrite(at)
		k.emitNest(rest, slide)
	})
}

// fromPaddedCopy returns a plain load that equals a select between a load, wherever that is in range, and a constant.
// It returns nil for any other select.
func (l *Lowerer) fromPaddedCopy(e, inner *ir.Expr) *ir.Expr {
	load, fill := e.Args[1], e.Args[2]
	if load.Op != ir.OpLoad || fill.Op != ir.OpConst || e.HasCheck() {
		return nil
	}
	t, unexplained := load.Tensor, ir.Conjuncts(e.Args[0])
	inRange := func(index *ir.Expr, axis int) *ir.Expr {
		return ir.And(ir.Le(ir.Int(0), index), ir.Lt(index, t.Shape[axis]))
	}
	var shape, origin, shifted []*ir.Expr
	for axis, index := range load.Args {
		least, most, linear := ir.Extremes(index)
		if !linear {
			return nil
		}
		bounds := ir.Conjuncts(inRange(index, axis))
		unexplained = slices.DeleteFunc(unexplained, func(c *ir.Expr) bool { return slices.Contains(bounds, c) })
		shape = append(shape, ir.Max(ir.Add(ir.Sub(most, least), ir.Int(1)), ir.Int(0)))
		origin, shifted = append(origin, least), append(shifted, ir.Sub(index, least))
	}
	if len(unexplained) > 0 {
		return nil
	}
	// Each row is split into phases, so that a strided window reads whole vectors too, and those are aligned.
	last, phases := len(shape)-1, ir.Int(1)
	if stride := family.Stride(shifted[last], inner); stride.Min > 1 && stride.Max <= loop.MaxShuffledStride {
		phases = stride
	}
	width := ir.Mul(ir.CeilDiv(shape[last], ir.Mul(phases, ir.Int(panel))), ir.Int(panel))
	return ir.Load(l.copies.get(copyKey{load: e}, func() *ir.Tensor {
		return ir.NewCompute(t.Name, append(shape[:last:last], phases, width), func(index []*ir.Expr) *ir.Expr {
			index = append(index[:last:last], ir.Add(ir.Mul(index[last+1], phases), index[last]))
			source, inside := make([]*ir.Expr, len(index)), ir.Bool(true)
			for axis, i := range index {
				source[axis] = ir.Add(i, origin[axis])
				inside = ir.And(inside, inRange(source[axis], axis))
			}
			return ir.Select(inside, ir.Load(t, source...), fill)
		})
	}), append(shifted[:last:last], ir.Mod(shifted[last], phases), ir.FloorDiv(shifted[last], phases))...)
}

// loopedWindow returns the nest's one reduction, if it may be evaluated ahead of the rest of the value, or nil.
func (n *nest) loopedWindow() *ir.Expr {
	reductions := ir.Find(ir.OpReduce, n.values()...)
	if len(reductions) != 1 || reductions[0].Reducer().CarriesIndex() || !slices.Contains(family.Unguarded(n.stores[0].value), reductions[0]) {
		return nil
	}
	return reductions[0]
}

// reduceTogether evaluates a reduction at neighbouring places in one set of loops, and binds it at each to its result.
// The taps along the axis on which the places lie are written out, so that those share their loads.
func (k kernel) reduceTogether(reduce, along, lane *ir.Expr, places []ir.Bindings) {
	const mostWrittenOut = 16
	value := reduce.Args[0]
	written, taps := tapAlong(reduce, along)
	if written == nil || written.Extent.Op != ir.OpConst || written.Extent.Min > mostWrittenOut {
		written, taps = ir.NewAxis("k", ir.Int(1)), reduce.Args[1:]
	}
	totals := ir.Map(places, func(ir.Bindings) *loop.Accumulator { return k.NewAccumulator(reduce.Reducer(), value.Type, k.Lanes()) })
	loop.Accumulate(k.Builder, totals, ir.Extents(taps), 0, func(index []*ir.Expr) {
		for tap := range written.Extent.Min {
			for i, place := range places {
				at := place.And(taps, index)
				at[written] = ir.Int(tap)
				totals[i].Add(across(lane, at)(value), nil)
			}
		}
	})
	for i, place := range places {
		place[reduce] = k.Let(totals[i].Result())
	}
}
