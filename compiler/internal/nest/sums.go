package nest

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
	"github.com/trivet/trivet/ndarray"
)

// sum is a reduction, of any kind, that the loops fold.
type sum struct {
	loopnest.Sum
	identity partial
	// arrays hold each part of the partial results that are in memory, or that threads exchange.
	arrays []*ir.Tensor
}

// partial is the state of a sum: its value so far and, if it looks for an extreme, the position of that.
type partial []*ir.Expr

func newSum(s loopnest.Sum, deep bool) *sum {
	kept := ir.Arithmetic(s.Term.Type)
	if deep && s.Reducer == ir.Sum && kept == ndarray.Float32 {
		kept = ndarray.Float64
	}
	identity := partial{s.Reducer.Identity(kept)}
	if s.Reducer.CarriesIndex() {
		identity = append(identity, ir.Int(0))
	}
	return &sum{Sum: s, identity: identity}
}

// reserve makes arrays for the given number of partial results.
func (s *sum) reserve(p *plan, count *ir.Expr) {
	s.arrays = ir.Map(s.identity, func(part *ir.Expr) *ir.Tensor { return loop.Buffer("partial", part.Type, count) })
	p.arrays = append(p.arrays, s.arrays...)
}

func (s *sum) load(offset *ir.Expr) partial {
	return ir.Map(s.arrays, func(array *ir.Tensor) *ir.Expr { return ir.Load(array, offset) })
}

func (s *sum) store(b *loop.Builder, offset *ir.Expr, state partial) {
	for i, array := range s.arrays {
		b.Store(array, offset, state[i])
	}
}

// merged returns the outcome of two partial results. Of equal extremes the earlier wins, in whatever order they come.
func (s *sum) merged(b *loop.Builder, x, y partial) partial {
	if !s.Reducer.CarriesIndex() {
		return partial{ir.Binary(s.Reducer.Op(), x[0], y[0])}
	}
	y = ir.Map(y, b.Let)
	winsTie := ir.And(ir.Not(s.beats(x[0], y[0])), ir.Lt(y[1], x[1]))
	better := b.Let(ir.Or(s.beats(y[0], x[0]), winsTie))
	return partial{ir.Select(better, y[0], x[0]), ir.Select(better, y[1], x[1])}
}

// beats holds if x is more extreme than y. NaN is the most extreme.
func (s *sum) beats(x, y *ir.Expr) *ir.Expr {
	ordered := ir.Lt(y, x)
	if s.Reducer == ir.ArgMin {
		ordered = ir.Lt(x, y)
	}
	if !x.Type.IsFloat() {
		return ordered
	}
	return ir.Or(ordered, ir.And(ir.Not(ir.Eq(x, x)), ir.Eq(y, y)))
}

func set(b *loop.Builder, variables, values partial) {
	for i, v := range variables {
		b.Set(v, values[i])
	}
}

// add folds another partial result into some variables.
func (s *sum) add(b *loop.Builder, variables, other partial) {
	set(b, variables, s.merged(b, variables, other))
}

// registers has the variables of each sum, for each turn of the held loops.
type registers [][]partial

// slot returns which of them a point adds to.
func (w *walker) slot(point ir.Bindings) int {
	variables := loopnest.Vars(w.slots())
	return int(ir.Substitute(ir.Flatten(variables, ir.Extents(variables)), point).Min)
}

// declare makes the registers, with the given first values.
func (w *walker) declare(initial func(s *sum, slot int, lane *ir.Expr) partial) (held registers) {
	w.Vector(w.lanes, nil, func(lane *ir.Expr) {
		for slot := range w.slotCount() {
			held = append(held, ir.Map(w.sums, func(s *sum) partial {
				return ir.Map(initial(s, slot, lane), func(part *ir.Expr) *ir.Expr { return w.Variable(w.lanes, part) })
			}))
		}
	})
	return held
}

// reduce emits the reduction's loops, and then stores the results that they complete.
func (w *walker) reduce(at place) {
	if w.inRegisters > w.first {
		w.reduceInMemory(at)
		return
	}
	whole := func(at place) {
		w.machine.anticipate(at.values)
		w.forTerms(at, func(at, terms place) {
			held := w.declare(func(s *sum, _ int, _ *ir.Expr) partial { return s.identity })
			w.accumulate(held, terms)
			w.finish(held, at)
		})
	}
	if len(w.team()) > 0 || w.steps[w.first].meets {
		whole(at)
	} else {
		w.alone(at, whole)
	}
}

// reduceInMemory keeps the sums in arrays, and brings each tile of them into registers for the innermost loops.
func (w *walker) reduceInMemory(at place) {
	variables := loopnest.Vars(loopsOf(w.spilled()))
	shape := ir.Extents(variables)
	offset := func(at place, slot int, lane *ir.Expr) *ir.Expr {
		tile := ir.Substitute(ir.Flatten(variables, shape), at.values)
		return ir.MulAdd(ir.MulAdd(tile, w.slotCount(), ir.Int(slot)), w.lanes, lane)
	}
	fetch := func(at place) registers {
		return w.declare(func(s *sum, slot int, lane *ir.Expr) partial { return s.load(offset(at, slot, lane)) })
	}

	w.For(ir.Mul(ir.Product(shape), ir.Int(w.slotCount())), func(i *ir.Expr) {
		w.Vector(w.lanes, nil, func(lane *ir.Expr) {
			for _, s := range w.sums {
				s.store(w.Builder, ir.MulAdd(i, w.lanes, lane), s.identity)
			}
		})
	})
	w.descend(w.steps[w.first:w.inRegisters], at, func(at place) {
		w.forTerms(at, func(at, terms place) {
			held := fetch(at)
			w.accumulate(held, terms)
			w.Vector(w.lanes, nil, func(lane *ir.Expr) {
				for slot, states := range held {
					for i, s := range w.sums {
						s.store(w.Builder, offset(at, slot, lane), states[i])
					}
				}
			})
		})
	})
	w.descend(again(w.spilled()), at.afterReduction(), func(at place) { w.finish(fetch(at), at) })
}

// again returns steps for another pass over the same loops, which stages nothing.
func again(steps []*step) []*step {
	return ir.Map(steps, func(s *step) *step { return &step{Loop: s.Loop} })
}

func (at place) afterReduction() place {
	return place{at.values, only(at.guards, func(g guard) bool { return !g.reduces })}
}

// forTerms calls body with a place, and with the same place as the terms see it. Terms that read only tiles are safe past
// the result's edges, and need neither its guards nor a second version.
func (w *walker) forTerms(at place, body func(at, terms place)) {
	edges := at.afterReduction().guards
	if slices.ContainsFunc(w.sums, func(s *sum) bool { return w.guarded(s.Term, edges) != s.Term }) {
		w.versioned(at, func(at place) { body(at, at) })
	} else {
		body(at, place{at.values, only(at.guards, func(g guard) bool { return g.reduces })})
	}
}

// accumulate emits the loops that add to the registers.
func (w *walker) accumulate(held registers, at place) {
	w.sweep(w.steps[w.inRegisters:], at, func(points []ir.Bindings, guards []guard) {
		counts := allHold(only(guards, func(g guard) bool { return g.reduces }))
		terms := ir.Map(w.sums, func(s *sum) *ir.Expr { return ir.Cast(ir.Arithmetic(s.Term.Type), w.guarded(s.Term, guards)) })
		var all []*ir.Expr
		for _, point := range points {
			all = append(all, ir.Map(terms, point.Rewriter())...)
		}
		w.machine.evaluate(all, func(values []*ir.Expr) {
			for i, value := range values {
				point, which := points[i/len(terms)], i%len(terms)
				s := w.sums[which]
				term := partial{ir.Cast(s.identity[0].Type, value), ir.Substitute(s.Position, point)}[:len(s.identity)]
				if counted := ir.Substitute(counts, point); !counted.Is(1) {
					term[0] = ir.Select(counted, w.Let(term[0]), s.identity[0])
				}
				s.add(w.Builder, held[w.slot(point)][which], term)
			}
		})
	})
}

// finish stores the results that the registers complete.
func (w *walker) finish(held registers, at place) {
	results := ir.Map(held, func(states []partial) (values []*ir.Expr) {
		for i, s := range w.sums {
			value := ix.Last(w.machine.combine(s, states[i]))
			// A half type's sum is not rounded before the arithmetic that follows it.
			values = append(values, w.NameAs(w.Eval(ir.Cast(ir.Arithmetic(s.Result.Type), value)), s.Result.Type))
		}
		return values
	})
	at = at.afterReduction()
	for _, l := range w.team() { // the first of its threads stores a sum
		at.guards = append(at.guards, guard{Guard: loopnest.Guard{Index: l.Var, Limit: ir.Int(1)}})
	}
	variables := ir.Map(w.sums, func(s *sum) *ir.Expr { return s.Result })
	w.sweep(again(w.held), at, func(points []ir.Bindings, guards []guard) {
		w.store(ir.Map(points, func(point ir.Bindings) ir.Bindings { return point.And(variables, results[w.slot(point)]) }), guards)
	})
}
