package simt

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/internal/ir"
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
		return !ir.Facts{}.InRange(ir.Address(load), load.Tensor.Len())
	})
}

func uncast(e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpCast {
		return e.Args[0]
	}
	return e
}
