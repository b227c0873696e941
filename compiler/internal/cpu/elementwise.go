package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// nest is a tensor as loops over axes, the last of which is vectorised, around a few stores.
type nest struct {
	tensor *ir.Tensor
	axes   []*ir.Expr
	stores []store
}

// store writes value at an address if a condition holds.
type store struct{ value, address, holds *ir.Expr }

func (s store) with(rewrite func(*ir.Expr) *ir.Expr) store {
	return store{rewrite(s.value), rewrite(s.address), rewrite(s.holds)}
}

func (n *nest) rewrite(f func(*ir.Expr) *ir.Expr) {
	n.stores = ir.Map(n.stores, func(s store) store { return s.with(f) })
}

func (n *nest) values() []*ir.Expr {
	return ir.Map(n.stores, func(s store) *ir.Expr { return s.value })
}

func (n *nest) inner() *ir.Expr { return n.axes[len(n.axes)-1] }

// elementwise lowers a map or a window, and whatever fits no family.
func (l *Lowerer) elementwise(t *ir.Tensor) *loop.Kernel {
	body := family.ThroughWeights(t.Body, l.readers, l.packedCodes)
	n := &nest{tensor: t, stores: []store{{body, ir.Flatten(t.Axes, t.Shape), ir.Bool(true)}}}
	n.axes = slices.DeleteFunc(slices.Clone(t.Axes), func(v *ir.Expr) bool { return v.Extent.Is(1) })
	if len(n.axes) == 0 {
		n.axes = []*ir.Expr{ir.NewAxis("i", ir.Int(1))}
	}
	l.splitAxes(n)
	k, slide := l.newKernel("map"), n.slidingAxis()
	if family.IsWindow(t) {
		k.Kernel().Family = "window"
	}
	n.unrollChoices()
	l.alignConstants(n)
	padded := l.padAhead(n)
	l.tabulate(n)
	if planes := n.planesOf(padded); planes > 0 {
		k.planeByPlane(n, slide, padded, planes)
	} else if b := l.asBanded(n); b != nil {
		k.inBands(n, slide, b)
	} else {
		k.emitNest(n, slide)
	}
	return k.Kernel()
}

// emitNest chooses the loops. Windows slide along the given axis, if it is not nil.
func (k kernel) emitNest(n *nest, slide *ir.Expr) {
	l := k.lowerer
	unrolled := l.unrollReductions(n, slide)
	n.mergeAxes()
	lanes := fitLanes(l.lanesFor(n.inner(), n.values()...), n.inner().Extent)
	if n.readsWhereDataSays() {
		lanes = 1
	}
	if operand, along := l.transposedOperand(n, lanes); operand != nil {
		k.transpose(n, operand, along, lanes)
		return
	}
	jammed, width := slices.Index(n.axes, slide), 1
	switch {
	case jammed < 0 || len(n.stores) > 1:
	case unrolled:
		width = l.jamWidth(slide.Extent, l.cycles(n.values()...))
	case k.Kernel().Family == "window" && n.loopedWindow() != nil:
		width = l.loopedJamWidth(slide.Extent)
	}
	k.loops(n, lanes, jammed, width)
}

// readsWhereDataSays reports whether each lane would load an index of its own, and then test it. Scalar code does that faster.
func (n *nest) readsWhereDataSays() bool {
	unguarded := family.Unguarded(n.values()...)
	return slices.ContainsFunc(ir.Find(ir.OpLoad, n.values()...), func(load *ir.Expr) bool {
		isIndirect := slices.ContainsFunc(ir.Find(ir.OpLoad, load.Args...), func(index *ir.Expr) bool { return index.Uses(n.inner()) })
		return isIndirect && (load.HasCheck() || !slices.Contains(unguarded, load))
	})
}

// loops emits the nest. Along the jammed axis it computes width points at a time, which then share their loads.
func (k kernel) loops(n *nest, lanes, jammed, width int) {
	last, extent := len(n.axes)-1, n.inner().Extent
	shape := ir.Extents(n.axes)
	if shape[last] = ir.CeilDiv(extent, ir.Int(lanes)); width > 1 {
		shape[jammed] = ir.CeilDiv(shape[jammed], ir.Int(width))
	}
	// emit stores one vector of each of the points, which are indices of the outer axes.
	emit := func(stores []store, vector *ir.Expr, points ...[]*ir.Expr) {
		start := ir.Mul(vector, ir.Int(lanes))
		k.vector(start, extent, lanes, func(lane *ir.Expr) {
			places := ir.Map(points, func(outer []*ir.Expr) ir.Bindings {
				return ir.Bind(n.axes, append(slices.Clip(outer), ir.Add(start, lane)))
			})
			if window := n.loopedWindow(); len(points) > 1 && window != nil {
				k.reduceTogether(window, n.axes[jammed], lane, places)
			}
			for _, place := range places {
				at := across(lane, place)
				for _, s := range stores {
					k.store(n.tensor, s, at)
				}
			}
		})
	}
	cycles := (k.lowerer.cycles(n.values()...) + len(n.stores)) * width
	if slices.ContainsFunc(ir.Find(ir.OpReduce, n.values()...), func(e *ir.Expr) bool { return !e.Uses(n.inner()) }) && width == 1 {
		k.parallel(shape[:last], cycles*k.lowerer.typical(shape[last]), func(outer []*ir.Expr) {
			at := ir.Bind(n.axes[:last], outer).Rewriter()
			stores := ir.Map(n.stores, func(s store) store {
				if s.holds.Is(1) {
					s.value = k.Hoist(at(s.value), n.inner())
				}
				return s
			})
			k.For(shape[last], func(vector *ir.Expr) { emit(stores, vector, outer) })
		})
		return
	}
	stretches := n.stretches(lanes)
	k.parallel(shape, cycles, func(index []*ir.Expr) {
		outer, vector := index[:last], index[last]
		if width == 1 {
			k.inStretch(n, stretches, outer, ir.Mul(vector, ir.Int(lanes)), lanes, func() { emit(n.stores, vector, outer) })
			return
		}
		// The last group ends with the axis, and so may compute some points again.
		length := n.axes[jammed].Extent
		first := ir.Mul(outer[jammed], ir.Int(width))
		if !ir.Mod(length, ir.Int(width)).Is(0) {
			starts := ir.Max(ir.Sub(length, ir.Int(width-1)), ir.Int(1))
			first = k.LetIndex(ir.Min(first, ir.Sub(starts, ir.Int(1))), starts)
		}
		at := func(i *ir.Expr) []*ir.Expr { return slices.Replace(slices.Clone(outer), jammed, jammed+1, i) }
		points := make([][]*ir.Expr, width)
		for i := range points {
			points[i] = at(ir.Add(first, ir.Int(i)))
		}
		k.IfElse(ir.Le(ir.Int(width), length), func() { emit(n.stores, vector, points...) }, func() {
			k.For(length, func(i *ir.Expr) { emit(n.stores, vector, at(i)) })
		})
	})
}

func (k kernel) store(t *ir.Tensor, s store, at func(*ir.Expr) *ir.Expr) {
	if !s.holds.Is(1) { // what is evaluated outside the condition can be shared with the other stores
		ir.Visit(func(e *ir.Expr) bool {
			safe := e.Type.IsFloat() && !e.HasCheck() && !e.HasReduce() && !slices.ContainsFunc(ir.Find(ir.OpLoad, e), mayOverrun)
			if safe {
				k.Eval(at(e))
			}
			return !safe && e.Op != ir.OpReduce
		}, s.value)
	}
	k.If(at(s.holds), func() { k.Store(t, at(s.address), at(s.value)) })
}

func mayOverrun(load *ir.Expr) bool { return !ir.Facts{}.IsInside(load) }

// alignConstants transposes the constants that the lanes would otherwise gather from, such as depthwise weights.
func (l *Lowerer) alignConstants(n *nest) {
	n.rewrite(ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op != ir.OpLoad || !e.Tensor.IsConstant() || slices.ContainsFunc(e.Args, (*ir.Expr).HasLoad) {
			return nil
		}
		axis, t := slices.Index(e.Args, n.inner()), e.Tensor
		if axis < 0 || family.Stride(ir.Address(e), n.inner()).Is(1) {
			return e
		}
		var order []int
		for other := range t.Shape {
			if other != axis {
				order = append(order, other)
			}
		}
		order = append(order, axis)
		return ir.Load(l.copies.get(copyKey{tensor: t, part: axis}, func() *ir.Tensor {
			return ir.NewCompute(t.Name, ir.Permute(t.Shape, order), func(index []*ir.Expr) *ir.Expr {
				last := len(index) - 1
				return ir.Load(t, slices.Insert(slices.Clone(index[:last]), axis, index[last])...)
			})
		}), ir.Permute(e.Args, order)...)
	}))
}

// mergeAxes joins neighbouring axes that every address runs through as if they were one.
func (n *nest) mergeAxes() {
	for at := len(n.axes) - 2; at >= 0; at-- {
		outer, inner := n.axes[at], n.axes[at+1]
		follows := func(address *ir.Expr) bool {
			step, rest, linear := ir.Linear(address, inner)
			stride, _, alsoLinear := ir.Linear(rest, outer)
			return linear && alsoLinear && stride == ir.Mul(step, inner.Extent)
		}
		joins := !slices.ContainsFunc(n.stores, func(s store) bool { return s.holds.Uses(outer, inner) || !follows(s.address) })
		ir.Visit(func(e *ir.Expr) bool {
			if e.Op == ir.OpLoad {
				// An index that divides was simplified for the ranges that the two axes have now.
				joins = joins && follows(ir.Address(e)) && len(family.Divisions([]*ir.Expr{outer, inner}, e.Args...)) == 0
				return false
			}
			joins = joins && e != outer && e != inner
			return joins && e.Uses(outer, inner)
		}, n.values()...)
		if joins {
			both := ir.NewAxis("i", ir.Mul(outer.Extent, inner.Extent))
			n.axes = slices.Replace(n.axes, at, at+2, both)
			n.rewrite(ir.Bindings{outer: ir.Int(0), inner: both}.Rewriter())
		}
	}
}
