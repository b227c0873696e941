package nest

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
)

// machine is what differs between a CPU and a GPU.
type machine interface {
	// launch calls body with the values of the tasks' loops, and of the threads'.
	launch(body func(tasks, threads ir.Bindings))
	// evaluate returns expressions that stand for the given ones, until done returns.
	evaluate(exprs []*ir.Expr, done func(values []*ir.Expr))
	write(stores []simt.Store)
	// stage copies tiles, with the outer loops at the given values.
	stage(tiles []*tile, at ir.Bindings)
	// repeat emits the turns of a serial step, and stages its tiles at each.
	repeat(s *step, turns *ir.Expr, at ir.Bindings, body func(turn *ir.Expr))
	// anticipate comes before the sums of a tile, whose results are then stored.
	anticipate(at ir.Bindings)
	// combine returns the total of a sum that the lanes of a vector or several threads share.
	combine(s *sum, own partial) partial
}

// walker emits a plan.
type walker struct {
	*plan
	*loop.Builder
	machine   machine
	ownThread ir.Bindings
}

func (p *plan) lower() *loop.Kernel {
	w := &walker{plan: p}
	if p.target.GPU != nil {
		w.machine, w.Builder = newGPU(p)
	} else {
		w.machine, w.Builder = newCPU(p)
	}
	for _, array := range p.arrays {
		w.Place(array, w.Shared(array.Type, array.Len()))
	}
	w.machine.launch(func(tasks, threads ir.Bindings) {
		w.ownThread = threads
		w.settle(place{tasks, p.guards}, func(at place) {
			w.machine.stage(p.entry, at.values)
			if len(p.sums) == 0 {
				w.sweep(p.steps, at, w.store)
			} else {
				w.descend(p.steps[:p.first], at, w.reduce)
			}
		})
	})
	k := w.Kernel()
	k.Absorbed, k.Variant = p.absorbed, true
	k.OnlyWhen(p.when)
	return k
}

// guard is a condition that the points of the loops must meet.
type guard struct {
	loopnest.Guard
	reduces bool
	// atEdge says that the code is for tiles that may reach past it, and other code has taken the rest.
	atEdge bool
}

func (g guard) holds() *ir.Expr { return ir.Lt(g.Index, g.Limit) }

func allHold(guards []guard) *ir.Expr {
	all := ir.Bool(true)
	for _, g := range guards {
		all = ir.And(all, g.holds())
	}
	return all
}

func only(guards []guard, keep func(guard) bool) []guard {
	return slices.DeleteFunc(slices.Clone(guards), func(g guard) bool { return !keep(g) })
}

// place is somewhere inside the loops.
type place struct {
	// values has the loops that are around it. Those of threads are missing while the threads must keep together.
	values ir.Bindings
	guards []guard // those that are not yet known to hold
}

func (at place) with(v, value *ir.Expr) place {
	return place{at.values.And([]*ir.Expr{v}, []*ir.Expr{value}), at.guards}
}

// open returns the variables of e that have no value yet.
func (at place) open(e *ir.Expr) []*ir.Expr {
	return slices.DeleteFunc(slices.Clone(e.Free()), func(v *ir.Expr) bool { return at.values[v] != nil })
}

// span bounds an index over the loops that are still to come.
func (at place) span(index *ir.Expr) (least, most *ir.Expr, ok bool) {
	open := at.open(index)
	moving, fixed := ir.Separate(index, open...)
	fixed = ir.Substitute(fixed, at.values)
	return ir.Add(fixed, ir.Int(moving.Min)), ir.Add(fixed, ir.Int(min(moving.Max, ir.MaxSize))), usesOnly(moving, open) && moving.Min >= 0
}

// settle tests the guards that no loop further in changes.
func (w *walker) settle(at place, body func(place)) {
	known := func(g guard) bool { return len(at.open(g.Index)) == 0 }
	w.If(ir.Substitute(allHold(only(at.guards, known)), at.values), func() {
		body(place{at.values, only(at.guards, func(g guard) bool { return !known(g) })})
	})
}

// alone lets each thread go its own way.
func (w *walker) alone(at place, body func(place)) {
	threads := loopnest.Vars(w.threads)
	w.settle(place{at.values.And(threads, ir.Map(threads, func(v *ir.Expr) *ir.Expr { return w.ownThread[v] })), at.guards}, body)
}

// descend emits body inside the steps.
func (w *walker) descend(steps []*step, at place, body func(place)) {
	if len(steps) == 0 {
		body(at)
		return
	}
	s := steps[0]
	inside := func(at place) { w.settle(at, func(at place) { w.descend(steps[1:], at, body) }) }
	enter := func(at place) {
		if s.Mode == loopnest.Serial {
			turns, trimmed := trim(s, at)
			w.machine.repeat(s, turns, at.values, func(turn *ir.Expr) { inside(trimmed.with(s.Var, turn)) })
			return
		}
		for turn := range s.Extent().Min {
			at := at.with(s.Var, ir.Int(turn))
			w.machine.stage(s.tiles, at.values)
			inside(at)
		}
	}
	if s.meets {
		enter(at)
	} else {
		w.alone(at, enter)
	}
}

// trim returns the turns of a serial step that have any point to compute, and drops the guards which that settles.
func trim(s *step, at place) (turns *ir.Expr, trimmed place) {
	turns, trimmed.values = s.Extent(), at.values
	for _, g := range at.guards {
		if stride, rest, linear := ir.Linear(g.Index, s.Var); linear && stride.Op == ir.OpConst && stride.Min > 0 {
			if least, _, ok := at.span(rest); ok {
				turns = ir.Min(turns, ir.CeilDiv(ir.Sub(g.Limit, least), stride))
			}
			if len(at.open(rest)) == 0 {
				continue
			}
		}
		trimmed.guards = append(trimmed.guards, g)
	}
	return turns, trimmed
}

// versioned emits body twice if loops that are written out may reach past an edge: once for the tiles that do not.
func (w *walker) versioned(at place, body func(place)) {
	var written []*ir.Expr
	for _, s := range w.steps {
		if s.isWrittenOut() {
			written = append(written, s.Var)
		}
	}
	whole, inner, edge := ir.Bool(true), place{values: at.values}, place{values: at.values}
	for _, g := range at.guards {
		open := at.open(g.Index)
		_, most, bounded := at.span(g.Index)
		inTile := func(v *ir.Expr) bool { return slices.Contains(written, v) }
		beyond := func(v *ir.Expr) bool { return !inTile(v) && w.ownThread[v] == nil }
		fits := ir.Lt(most, g.Limit)
		if bounded && !g.atEdge && !fits.Is(0) && slices.ContainsFunc(open, inTile) && !slices.ContainsFunc(open, beyond) {
			whole, g.atEdge = ir.And(whole, fits), true
		} else {
			inner.guards = append(inner.guards, g)
		}
		edge.guards = append(edge.guards, g)
	}
	w.IfElse(whole, func() { body(inner) }, func() { body(edge) })
}

// maxTogether bounds the points that are evaluated together, all of whose loads a GPU starts before it uses any.
const maxTogether = 256

// sweep emits the steps, and gives visit the points of the innermost ones together, with the guards that they may fail.
func (w *walker) sweep(steps []*step, at place, visit func(points []ir.Bindings, guards []guard)) {
	written := len(steps)
	for written > 0 && steps[written-1].isWrittenOut() && len(steps[written-1].tiles) == 0 {
		written--
	}
	// The terms of a tile of sums are taken one at a time, which keeps few operands in registers.
	run, count, spatial := len(steps), int64(1), false
	for ; run > written; run-- {
		s := steps[run-1]
		if count *= s.Extent().Min; run < len(steps) && (count > maxTogether || s.Reduces && spatial) {
			break
		}
		spatial = spatial || !s.Reduces
	}
	w.descend(steps[:written], at, func(at place) {
		w.alone(at, func(at place) {
			w.versioned(at, func(at place) {
				w.descend(steps[written:run], at, func(at place) { w.together(steps[run:], at, visit) })
			})
		})
	})
}

func (w *walker) together(run []*step, at place, visit func(points []ir.Bindings, guards []guard)) {
	lanes := 1
	if len(run) > 0 && ix.Last(run).Mode == loopnest.Vectorized {
		lanes = w.lanes
	}
	w.Vector(lanes, nil, func(lane *ir.Expr) {
		if lanes > 1 {
			at, run = at.with(ix.Last(run).Var, lane), run[:len(run)-1]
		}
		variables := loopnest.Vars(loopsOf(run))
		shape := ir.Extents(variables)
		var points []ir.Bindings
		for i := range ir.Product(shape).Min {
			point := at.values.And(variables, ir.Unflatten(ir.Int(i), shape))
			if !ir.Substitute(allHold(at.guards), point).Is(0) {
				points = append(points, point)
			}
		}
		visit(points, at.guards)
	})
}

// guarded returns e made safe to evaluate at points that fail the guards, where its value is then of no use. A load that
// is plainly in range has only the guards of its own indices, so that the points of a tile still share it.
func (w *walker) guarded(e *ir.Expr, guards []guard) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case len(guards) == 0 || !e.HasLoad() && !e.HasCheck() || w.isInTile(e):
			return e
		case e.Op != ir.OpLoad && e.Op != ir.OpCheck && e.Op != ir.OpReduce:
			return nil
		}
		needed := guards
		if e.Op == ir.OpLoad && !e.HasCheck() && !slices.ContainsFunc(e.Args, (*ir.Expr).HasLoad) {
			concerns := func(g guard) bool { return e.Uses(g.Index.Free()...) }
			var facts ir.Facts
			for _, g := range only(w.guards, concerns) {
				facts = facts.Given(g.holds(), true)
			}
			if facts.IsInside(e) {
				needed = only(guards, concerns)
			}
		}
		return ir.Select(allHold(needed), e, ir.Number(e.Type, 0))
	})(e)
}

// isInTile reports whether e is a load that stays in a tile at every point of the loops.
func (w *walker) isInTile(e *ir.Expr) bool {
	return e.Op == ir.OpLoad && slices.ContainsFunc(w.tiles, func(t *tile) bool { return t.buffer == e.Tensor && !slices.Contains(t.whole, true) })
}

// store writes the result at each point.
func (w *walker) store(points []ir.Bindings, guards []guard) {
	result := simt.Store{To: w.nest.Tensor, Offset: w.address, Value: w.guarded(w.value, guards), Guard: allHold(guards)}
	w.machine.write(ir.Map(points, func(point ir.Bindings) simt.Store { return result.At(point, ir.Bool(true)) }))
}
