package simt

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// MaxUnrolled bounds the terms written out for reductions that are evaluated together.
const MaxUnrolled = 512

const (
	maxUnrolledEach = 64 // terms of any one of them
	wholeRun        = 8  // an innermost axis of no more is written out
	termsPerTurn    = 32 // of a loop, for all its reductions together
)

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

	totals := ir.Map(group, func(e effect) *loop.Accumulator { return t.NewAccumulator(e.node.Reducer(), e.node.Args[0].Type, 1) })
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
		loop.Accumulate(t.Builder, totals, append(ir.Extents(ix.AllButLast(axes)), ix.Over(inner, run)), 0, func(index []*ir.Expr) {
			var terms []*ir.Expr
			for j := range run {
				point := ir.Bind(axes, append(ix.AllButLast(index), ir.MulAdd(ix.Last(index), run, ir.Int(j))))
				terms = append(terms, ir.Map(bodies, point.Rewriter())...)
			}
			for i, term := range t.Evaluate(terms...) {
				totals[i%len(totals)].AddInAnyOrder(term, ix.Last(index))
			}
		})
	})
	return ir.Map(totals, func(total *loop.Accumulator) *ir.Expr { return t.Let(total.Result()) })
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

// SlotBytes is the shared memory through which a wave passes a reduction's value, or its position, to others.
const SlotBytes = 2 * WordBytes

// PassBytes bounds that of one reduction over so many waves.
func PassBytes(waves int) int { return 2 * waves * SlotBytes }
