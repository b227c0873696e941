package simt

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// MaxUnrolled bounds the terms written out for reductions that are evaluated together.
const MaxUnrolled = 512

const (
	maxUnrolledEach = 64 // terms of any one of them
	wholeRun        = 8  // an innermost axis of no more is written out
	termsPerTurn    = 32 // of a loop, for all its reductions together
)

// effect is a load, a reduction or an index check, and the condition under which it may be evaluated.
type effect struct{ node, guard *ir.Expr }

func isPure(e *ir.Expr) bool { return !e.HasLoad() && !e.HasReduce() && !e.HasCheck() }

func allPure(exprs []*ir.Expr) bool {
	return !slices.ContainsFunc(exprs, func(e *ir.Expr) bool { return !isPure(e) })
}

// Evaluate emits the effects of several expressions together, and returns the arithmetic that is left. Loads of
// neighbouring elements become one wide access, and reductions over the same axes share a loop. So a schedule
// vectorises or tiles any expression just by asking for several of its elements at once.
func (t *Thread) Evaluate(exprs ...*ir.Expr) []*ir.Expr {
	for exprs = ir.Map(exprs, t.Flatten); !allPure(exprs); exprs = ir.Map(exprs, t.Flatten) {
		effects := ready(exprs)
		t.fetch(effects)
		values := map[*ir.Expr]*ir.Expr{}
		zeroUnless := map[*ir.Expr]*ir.Expr{}
		var reductions []effect
		for _, e := range effects {
			switch e.node.Op {
			case ir.OpLoad:
				values[e.node], zeroUnless[e.node] = t.loaded(e), e.guard
			case ir.OpCheck:
				values[e.node] = t.LetIndex(ir.Select(e.guard, e.node, ix.Zero), e.node.Args[1])
			default:
				reductions = append(reductions, e)
			}
		}
		t.reduceAll(reductions, values)
		exprs = ir.Map(exprs, ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
			switch {
			case values[e] != nil:
				return values[e]
			case isPure(e) || e.Op == ir.OpReduce:
				return e
			case e.Op != ir.OpSelect:
				return nil
			case !isPure(e.Args[0]):
				return ir.Select(rewrite(e.Args[0]), e.Args[1], e.Args[2])
			case zeroUnless[uncast(e.Args[1])] == e.Args[0] && e.Args[2].Op == ir.OpConst && e.Args[2].Bits == 0:
				return rewrite(e.Args[1])
			}
			return nil
		}))
	}
	return exprs
}

// ready returns the effects that depend on no other. It stays out of a select until the condition is known.
func ready(exprs []*ir.Expr) (effects []effect) {
	operands := func(e *ir.Expr) []*ir.Expr {
		switch {
		case e.Op == ir.OpReduce:
			return nil
		case e.Op == ir.OpSelect && !isPure(e.Args[0]):
			return e.Args[:1]
		}
		return e.Args
	}
	guards := map[*ir.Expr]*ir.Expr{}
	var order []*ir.Expr
	var visit func(*ir.Expr)
	visit = func(e *ir.Expr) {
		if guards[e] == nil && !isPure(e) {
			guards[e] = ir.Bool(false)
			for _, a := range operands(e) {
				visit(a)
			}
			order = append(order, e)
		}
	}
	for _, e := range exprs {
		visit(e)
		guards[e] = ix.Always
	}
	for _, e := range slices.Backward(order) {
		guard := guards[e]
		if e.Op == ir.OpReduce || (e.Op == ir.OpLoad || e.Op == ir.OpCheck) && allPure(e.Args) {
			if !guard.Is(1) && IsSafe(e) {
				guard = ix.Always
			}
			effects = append(effects, effect{e, guard})
			continue
		}
		for i, a := range operands(e) {
			reached := guard
			if e.Op == ir.OpSelect && i > 0 {
				reached = ir.And(guard, []*ir.Expr{e.Args[0], ir.Not(e.Args[0])}[i-1])
			}
			if !isPure(a) {
				guards[a] = ir.Or(guards[a], reached)
			}
		}
	}
	slices.Reverse(effects)
	return effects
}

// IsSafe reports whether e stays inside its buffers, whatever the conditions around it.
func IsSafe(e *ir.Expr) bool {
	return !e.HasCheck() && !slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool {
		return !ir.Facts{}.InRange(loop.Address(load), load.Tensor.Len())
	})
}

func uncast(e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpCast {
		return e.Args[0]
	}
	return e
}

// reduceAll gives each reduction a value: a variable, or its terms written out.
func (t *Thread) reduceAll(pending []effect, values map[*ir.Expr]*ir.Expr) {
	for len(pending) > 0 {
		var group, rest []effect
		for _, e := range pending {
			if slices.Equal(e.node.Args[1:], pending[0].node.Args[1:]) {
				group = append(group, e)
			} else {
				rest = append(rest, e)
			}
		}
		for i, value := range t.reduce(group) {
			values[group[i].node] = value
		}
		pending = rest
	}
}

func (t *Thread) reduce(group []effect) []*ir.Expr {
	axes := group[0].node.Args[1:]
	plain := !slices.ContainsFunc(group, func(e effect) bool { return e.node.Reducer().CarriesIndex() || e.node.Args[0].HasReduce() })
	terms, known := ir.Product(ir.Extents(axes)).Int()
	if known && plain && terms > 0 && terms <= min(maxUnrolledEach, MaxUnrolled/int64(len(group))) {
		return ir.Map(group, func(e effect) *ir.Expr { return ir.Unroll(e.node) })
	}

	folds := ir.Map(group, func(e effect) Fold { return t.NewFold(e.node.Reducer(), e.node.Args[0].Type) })
	bodies := t.hoist(ir.Map(group, func(e effect) *ir.Expr {
		return ir.Select(e.guard, e.node.Args[0], e.node.Reducer().Identity(e.node.Args[0].Type))
	}), axes)
	inner, run := ix.Last(axes).Extent, 1
	if n, ok := inner.Int(); plain && ok && n > 0 && n <= wholeRun {
		run = int(n)
	} else if plain {
		run = ix.PowerOfTwoDividing(inner, max(termsPerTurn/len(group), 1))
	}
	t.Scoped(func() {
		loop.Accumulate(t.Builder, folds, append(ir.Extents(ix.AllButLast(axes)), ix.Over(inner, run)), 0, func(index []*ir.Expr) {
			var terms []*ir.Expr
			for j := range run {
				point := ir.Bind(axes, append(ix.AllButLast(index), ir.MulAdd(ix.Last(index), run, ir.Int(j))))
				terms = append(terms, ir.Map(bodies, point.Rewriter())...)
			}
			for i, term := range t.Evaluate(terms...) {
				t.Accumulate(folds[i%len(folds)], term, ix.Last(index))
			}
		})
	})
	return ir.Map(folds, func(f Fold) *ir.Expr { return t.Let(f.Result()) })
}

// hoist evaluates the reductions inside a loop's body that every iteration would repeat.
func (t *Thread) hoist(bodies, axes []*ir.Expr) []*ir.Expr {
	inner := slices.Clone(axes)
	reductions := ir.Find(ir.OpReduce, bodies...)
	for _, r := range reductions {
		inner = append(inner, r.Args[1:]...)
	}
	unconditional := ready(bodies)
	reductions = slices.DeleteFunc(reductions, func(r *ir.Expr) bool {
		return r.Uses(inner...) || !IsSafe(r) && !slices.Contains(unconditional, effect{r, ix.Always})
	})
	return ir.Map(bodies, ir.Bind(reductions, t.Evaluate(reductions...)).Rewriter())
}

// Fold is a reduction in progress.
type Fold struct {
	reducer         ir.Reducer
	Value, Position *ir.Expr // variables. Position is nil unless the result is an index
}

// SlotBytes is the shared memory through which a wave passes a fold's value, or its position, to others.
const SlotBytes = 2 * WordBytes

// PassBytes bounds that of one fold over so many waves.
func PassBytes(waves int) int { return 2 * waves * SlotBytes }

// NewFold declares a reduction of no terms yet.
func (t *Thread) NewFold(r ir.Reducer, dtype ndarray.DType) Fold {
	f := Fold{reducer: r, Value: t.Mutable(r.Identity(dtype))}
	if r.CarriesIndex() {
		f.Position = t.Mutable(ix.Zero)
	}
	return f
}

func (f Fold) RunningSum() *ir.Expr {
	if f.reducer != ir.Sum {
		return nil
	}
	return f.Value
}

func (f Fold) Result() *ir.Expr {
	if f.reducer.CarriesIndex() {
		return f.Position
	}
	return f.Value
}

// Accumulate folds in a term. Of equal extremes the earlier position wins, in whatever order they come.
func (t *Thread) Accumulate(f Fold, term, position *ir.Expr) {
	if !f.reducer.CarriesIndex() {
		t.Set(f.Value, ir.Binary(f.reducer.Op(), f.Value, term))
		return
	}
	term = t.Let(term)
	beats := func(a, b *ir.Expr) *ir.Expr {
		if f.reducer == ir.ArgMax {
			return ir.Or(ir.Lt(b, a), onlyNaN(a, b))
		}
		return ir.Or(ir.Lt(a, b), onlyNaN(a, b))
	}
	winsTie := ir.And(ir.Not(beats(f.Value, term)), ir.Lt(position, f.Position))
	better := t.Let(ir.Or(beats(term, f.Value), winsTie))
	t.Set(f.Value, ir.Select(better, term, f.Value))
	t.Set(f.Position, ir.Select(better, position, f.Position))
}

// onlyNaN holds if a is NaN and b is not.
func onlyNaN(a, b *ir.Expr) *ir.Expr {
	if !a.Type.IsFloat() {
		return ir.Bool(false)
	}
	return ir.And(ir.Not(ir.Eq(a, a)), ir.Eq(b, b))
}
