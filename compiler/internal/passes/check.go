package passes

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Check makes every index safe, and gathers the function's guards. An index is proved in range, or turned into a
// guard on sizes, or checked at run time. Later passes may then move loads freely, as long as selects stay lazy.
func Check(fn *ir.Func) (*ir.Func, error) {
	c := checker{seen: map[*ir.Expr]bool{}, mayNotRun: fn.MayNotRun}
	for _, t := range ir.Sorted(fn.Outputs...) { // these come first, as they name the cause and not a symptom
		for _, g := range t.Guards {
			c.require(g.Holds, g.Message)
		}
	}
	checked := fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor { return c.tensor(t) })
	checked.Guards = c.guards
	fitTypical(checked)

	// A kernel must write each output, so it cannot be an input or a constant itself.
	for i, out := range checked.Outputs {
		if out.Kind == ir.Input || out.IsConstant() {
			checked.Outputs[i] = out.Alias(func(*ir.Tensor) {})
		}
	}
	return checked, c.err
}

// fitTypical halves a typical size that a guard refuses, such as a length past a table of positions. Schedules would be
// chosen for sizes that never run, and the tuner could not run them.
func fitTypical(fn *ir.Func) {
	typical := map[string]int64{}
	maps.Copy(typical, fn.Typical)
	fn.Typical = typical
	for _, g := range fn.Guards {
		for _, symbol := range ir.Find(ir.OpSize, g.Holds) {
			given := fn.Estimate(symbol)
			for size := given / 2; size > 0 && fn.Estimate(g.Holds) == 0; size /= 2 {
				typical[symbol.Name] = size
			}
			if fn.Estimate(g.Holds) == 0 {
				typical[symbol.Name] = given
			}
		}
	}
}

type checker struct {
	guards []ir.Guard
	seen   map[*ir.Expr]bool
	err    error

	mayNotRun bool
}

func (c *checker) require(holds *ir.Expr, message string) {
	switch {
	case holds.Is(0) && c.err == nil:
		c.err = errors.New(message)
	case holds.Op != ir.OpConst && !c.seen[holds]:
		c.seen[holds], c.guards = true, append(c.guards, ir.Guard{Holds: holds, Message: message})
	}
}

func (c *checker) tensor(t *ir.Tensor) *ir.Tensor {
	for axis, size := range t.Shape {
		c.require(ir.Le(ir.Int(0), size), fmt.Sprintf("the inputs are too small: axis %d of %q has the negative size %v", axis, t.Name, size))
	}
	points := ir.Product(ir.Extents(t.Axes))
	if t.Body == nil {
		return t
	}
	safe := *t
	if points.Is(0) {
		safe.Body, safe.Destination = ir.Number(t.Type, 0), ir.Map(t.Destination, func(*ir.Expr) *ir.Expr { return ir.Int(0) })
		return ir.Seal(safe)
	}
	top := site{checker: c, points: points}
	rewrite := top.rewriter()
	safe.Body, safe.Destination = rewrite(t.Body), top.indices(t, ir.Map(t.Destination, rewrite))
	if safe.Body == t.Body && slices.Equal(safe.Destination, t.Destination) {
		return t
	}
	return ir.Seal(safe)
}

// site is a place in a tensor's body.
type site struct {
	*checker
	points  *ir.Expr // how many times it is reached, unless guarded
	guarded bool
	facts   ir.Facts
	// safeLoads has what became of the loads at each site from the top to this one. Reusing those keeps an index the same in
	// a condition and in the load that it guards.
	safeLoads []ir.Bindings
}

func (s site) rewriter() func(*ir.Expr) *ir.Expr {
	own := ir.Bindings{}
	s.safeLoads = append(slices.Clip(s.safeLoads), own)
	return ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case !e.HasLoad():
			return e
		case e.Op == ir.OpLoad:
			if outer := slices.IndexFunc(s.safeLoads, func(known ir.Bindings) bool { return known[e] != nil }); outer >= 0 {
				return s.safeLoads[outer][e]
			}
			own[e] = ir.Load(e.Tensor, s.indices(e.Tensor, ir.Map(e.Args, rewrite))...)
			return own[e]
		case e.Op == ir.OpReduce:
			inner := s
			for _, extent := range ir.Extents(e.Args[1:]) {
				inner.points = ir.Mul(inner.points, ir.Max(extent, ir.Int(0)))
			}
			return ir.Reduce(e.Reducer(), inner.rewriter()(e.Args[0]), e.Args[1:]...)
		case e.Op == ir.OpSelect:
			cond := rewrite(e.Args[0])
			side := func(value *ir.Expr, holds bool) *ir.Expr {
				if !s.needsGuard(value) { // sharing the rewriter keeps a chain of selects linear
					return rewrite(value)
				}
				return site{s.checker, s.points, true, s.facts.Given(cond, holds), s.safeLoads}.rewriter()(value)
			}
			return ir.Select(cond, side(e.Args[1], true), side(e.Args[2], false))
		}
		return nil
	})
}

// needsGuard reports whether e has a load that is not already known to be safe.
func (s site) needsGuard(e *ir.Expr) bool {
	return slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return !s.facts.IsInside(load) })
}

func (s site) indices(t *ir.Tensor, index []*ir.Expr) []*ir.Expr {
	unreached := ir.Eq(s.points, ir.Int(0))
	for axis, i := range index {
		extent := t.Shape[axis]
		message := fmt.Sprintf("an index is out of range for axis %d of %q, whose size is %v", axis, t.Name, extent)
		if s.facts.InRange(i, extent) {
			for _, remainder := range ir.Find(ir.OpMod, i) { // the proof takes a size that divides to be positive
				if divisor := remainder.Args[1]; !s.guarded && divisor.IsSize() && divisor.Min == 0 {
					s.require(ir.Or(unreached, ir.Lt(ir.Int(0), divisor)), message)
				}
			}
			continue
		}
		guarded := s.guarded || s.mayNotRun && extent.Is(0)
		if least, most, linear := ir.Extremes(i); linear && !guarded {
			s.require(ir.Or(unreached, ir.And(ir.Le(ir.Int(0), least), ir.Lt(most, extent))), fmt.Sprintf("%s: it runs from %v to %v", message, least, most))
			continue
		}
		// A failed check reads position 0, so that has to exist. Then a clamped index needs no check.
		hasElements := ir.Lt(ir.Int(0), extent)
		if !guarded || extent.Op != ir.OpConst {
			s.require(ir.Or(unreached, hasElements), message)
		}
		if !s.facts.Given(hasElements, true).InRange(i, extent) {
			index[axis] = ir.Check(i, extent, message)
		}
	}
	return index
}
