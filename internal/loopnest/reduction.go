package loopnest

import (
	"errors"
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Sum is a reduction, of any kind, whose axes are loops of the nest.
type Sum struct {
	Reducer ir.Reducer
	// Term is what is folded in at each point, and Result is the variable that stands for the outcome.
	Term, Result *ir.Expr
	Position     *ir.Expr // the axis along which an ArgMax or an ArgMin looks
}

// Definition takes t's body apart: its value is body, once each of the sums has been folded over t.Reduced.
func Definition(t *ir.Tensor) (sums []Sum, body *ir.Expr) {
	results := ir.Bindings{}
	for _, r := range outermost(t.Body) {
		reduce := r.node
		others := slices.DeleteFunc(slices.Clone(reduce.Args[1:]), func(v *ir.Expr) bool { return slices.Contains(t.Reduced, v) })
		if len(others) == len(reduce.Args[1:]) || r.when.HasReduce() {
			continue
		}
		term := ir.Reduce(reduce.Reducer(), reduce.Args[0], others...)
		if !isSafe(term) {
			term = ir.Select(r.when, term, reduce.Reducer().Identity(term.Type))
		}
		results[reduce] = ir.NewVar("sum", reduce.Type)
		sums = append(sums, Sum{reduce.Reducer(), term, results[reduce], reduce.Args[1]})
	}
	return sums, ir.Substitute(t.Body, results)
}

// isSafe reports whether e reads in range whatever the conditions around it.
func isSafe(e *ir.Expr) bool {
	return !e.HasCheck() && !slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return !(ir.Facts{}).IsInside(load) })
}

// reached is a reduction, and the condition under which the selects around it evaluate it.
type reached struct{ node, when *ir.Expr }

// outermost returns the reductions of e that are not inside another.
func outermost(e *ir.Expr) (found []reached) {
	when := map[*ir.Expr]*ir.Expr{}
	var operandsFirst []*ir.Expr
	var visit func(*ir.Expr)
	visit = func(e *ir.Expr) {
		if when[e] != nil || !e.HasReduce() {
			return
		}
		if when[e] = ir.Bool(false); e.Op != ir.OpReduce {
			for _, a := range e.Args {
				visit(a)
			}
		}
		operandsFirst = append(operandsFirst, e)
	}
	visit(e)
	when[e] = ir.Bool(true)
	for _, e := range slices.Backward(operandsFirst) {
		if e.Op == ir.OpReduce {
			found = append(found, reached{e, when[e]})
			continue
		}
		for i, a := range e.Args {
			if !a.HasReduce() {
				continue
			}
			path := when[e]
			if e.Op == ir.OpSelect && i > 0 { // a select and not an And, since the outer condition may guard the inner
				path = ir.Select(path, []*ir.Expr{e.Args[0], ir.Not(e.Args[0])}[i-1], ir.Bool(false))
			}
			when[a] = ir.Or(when[a], path)
		}
	}
	slices.Reverse(found)
	return found
}

// Prepare sets t.Reduced to the axes of its reduction as they were written. Directly nested reductions of one kind become
// one, and reductions side by side over one shape come to share their axes. The error says why t has no such axes, if
// it has reductions.
func Prepare(t *ir.Tensor) error {
	var chosen []*ir.Expr
	all := outermost(t.Body)
	for _, r := range all {
		feeds := func(other reached) bool {
			return slices.Contains(ir.Find(ir.OpReduce, other.node.Args[0], other.when), r.node)
		}
		if !r.when.HasReduce() && !slices.ContainsFunc(all, func(other reached) bool { return other != r && feeds(other) }) {
			chosen = append(chosen, r.node)
		}
	}
	if len(all) > 0 && len(chosen) == 0 {
		return errors.New("its reductions depend on each other: give each a tensor of its own")
	}
	var axes []*ir.Expr
	shared := ir.Bindings{}
	for i, reduce := range chosen {
		term, own := flattened(reduce)
		if i == 0 {
			axes = own
		} else if !slices.Equal(ir.Extents(own), ir.Extents(axes)) {
			return errors.New("its reductions have different shapes: give each a tensor of its own")
		}
		shared[reduce] = ir.Reduce(reduce.Reducer(), ir.Substitute(term, ir.Bind(own, axes)), axes...)
	}
	t.Body, t.Reduced = ir.Substitute(t.Body, shared), withUnitAxes(axes, t.UnitAxes)
	return nil
}

func flattened(reduce *ir.Expr) (term *ir.Expr, axes []*ir.Expr) {
	term, axes = reduce.Args[0], reduce.Args[1:]
	for term.Op == ir.OpReduce && term.Reducer() == reduce.Reducer() && !term.Reducer().CarriesIndex() {
		term, axes = term.Args[0], slices.Concat(axes, term.Args[1:])
	}
	return term, axes
}

// withUnitAxes puts back the axes of one point, so that a schedule serves a reduction of any size.
func withUnitAxes(axes []*ir.Expr, units uint64) (written []*ir.Expr) {
	for ; len(axes) > 0 || units&1 != 0; units >>= 1 {
		if units&1 != 0 {
			written = append(written, ir.NewAxis("k", ir.Int(1)))
		} else {
			written, axes = append(written, axes[0]), axes[1:]
		}
	}
	return written
}
