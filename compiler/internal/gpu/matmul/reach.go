package matmul

import (
	"math"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// reach is the part of a mask that limits the keys of each query to a range, as a causal mask or a window does.
type reach struct {
	*attention
	// A query sees no key before any of firsts, or after any of lasts. Each rises or falls steadily with the query.
	firsts, lasts []*ir.Expr
	// within is the score of a key in the range.
	within *ir.Expr
}

func (a *attention) reach() reach {
	r := reach{attention: a, within: a.score}
	others := ix.Always
	for r.within.Op == ir.OpSelect && (r.within.Args[1] == noScore || r.within.Args[2] == noScore) {
		visible, score := r.within.Args[0], r.within.Args[1]
		if score == noScore {
			visible, score = ir.Not(visible), r.within.Args[2]
		}
		for _, cond := range ir.Conjuncts(visible) {
			if !r.limitBy(cond) {
				others = ir.And(others, cond)
			}
		}
		r.within = score
	}
	// What a mask keeps in range, or leaves unchecked, must stay behind it.
	if r.within = ir.Select(others, r.within, noScore); !simt.IsSafe(r.within) {
		r.within = a.score
	}
	return r
}

func (r reach) isLimited() bool { return len(r.firsts)+len(r.lasts) > 0 }

// limitBy takes a condition that bounds the key, and reports whether it was one.
func (r *reach) limitBy(cond *ir.Expr) bool {
	const pastAnyKey = 1 << 61
	if cond.Op != ir.OpLt && cond.Op != ir.OpLe || cond.Args[0].Type != ndarray.Int64 || cond.Uses(r.product) || !simt.IsSafe(cond) {
		return false
	}
	difference := ir.Sub(cond.Args[1], cond.Args[0])
	alongKeys, isSteady := slope(difference, r.key)
	if _, isSteadyToo := slope(difference, r.query); !isSteady || !isSteadyToo || alongKeys*alongKeys != 1 {
		return false
	}
	sides := ir.Map(cond.Args, func(side *ir.Expr) *ir.Expr {
		return between(ir.Substitute(side, ix.Zeroed(r.key)), ir.Int(-pastAnyKey), ir.Int(pastAnyKey))
	})
	slack := ir.Sub(sides[1], sides[0])
	if cond.Op == ir.OpLt {
		slack = ix.Plus(slack, -1)
	}
	if alongKeys < 0 {
		r.lasts = append(r.lasts, slack)
	} else {
		r.firsts = append(r.firsts, ir.Sub(ix.Zero, slack))
	}
	return true
}

// slope returns how far an integer moves with each step along an axis, if that is a constant. The integer may read data.
func slope(e, axis *ir.Expr) (step int64, isSteady bool) {
	switch {
	case e == axis:
		return 1, true
	case !e.Uses(axis):
		return 0, true
	case e.Op != ir.OpAdd && e.Op != ir.OpSub && e.Op != ir.OpMul:
		return 0, false
	}
	left, isLeftSteady := slope(e.Args[0], axis)
	right, isRightSteady := slope(e.Args[1], axis)
	switch e.Op {
	case ir.OpSub:
		right = -right
	case ir.OpMul:
		factor, isConstant := e.Args[1].Int()
		return left * factor, isLeftSteady && isConstant
	}
	return left + right, isLeftSteady && isRightSteady
}

func between(e, least, most *ir.Expr) *ir.Expr { return ir.Min(ir.Max(e, least), most) }

// keyRange is the keys from start up to end.
type keyRange struct{ start, end *ir.Expr }

// of returns the range of one query of a head.
func (r reach) of(t *simt.Thread, head, query *ir.Expr) keyRange {
	start, end := ix.Zero, r.keys
	for _, first := range r.firsts {
		start = between(first, start, r.keys)
	}
	for _, last := range r.lasts {
		end = between(ix.Plus(last, 1), ix.Zero, end)
	}
	ends := t.Evaluate(ir.Map([]*ir.Expr{start, end}, r.at(head, query, ix.Zero).Rewriter())...)
	return keyRange{r.position(t, ends[0]), r.position(t, ends[1])}
}

// position names a number from 0 to that of the keys.
func (r reach) position(t *simt.Thread, e *ir.Expr) *ir.Expr {
	if e.IsSize() {
		return e
	}
	if r.keys.Max <= math.MaxInt32 || r.problem.Indices == loop.NarrowAll {
		e = ir.Cast(ndarray.Int32, e)
	}
	return t.NameIndex(t.Eval(e), ix.Plus(r.keys, 1))
}

// ofRows returns a range that has the keys of all of count queries from top, and one whose keys each of them sees.
func (r reach) ofRows(t *simt.Thread, head, top *ir.Expr, count int) (anySees, allSee keyRange) {
	anySees, allSee = keyRange{ix.Zero, r.keys}, keyRange{ix.Zero, r.keys}
	corners := []*ir.Expr{t.Clamp(top, r.queries), t.Clamp(ix.Plus(top, count-1), r.queries)}
	narrow := func(limit reach) { // by one limit, whose extremes are at the corners
		upper, lower := limit.of(t, head, corners[0]), limit.of(t, head, corners[1])
		anySees = keyRange{ir.Max(anySees.start, ir.Min(upper.start, lower.start)), ir.Min(anySees.end, ir.Max(upper.end, lower.end))}
		allSee = keyRange{ir.Max(allSee.start, ir.Max(upper.start, lower.start)), ir.Min(allSee.end, ir.Min(upper.end, lower.end))}
	}
	for i := range r.firsts {
		narrow(reach{attention: r.attention, firsts: r.firsts[i : i+1]})
	}
	for i := range r.lasts {
		narrow(reach{attention: r.attention, lasts: r.lasts[i : i+1]})
	}
	return anySees, allSee
}
