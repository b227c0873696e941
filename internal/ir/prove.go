package ir

import (
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Facts is what the enclosing conditions say about indices. The zero value knows only each variable's range.
// Its answers are proofs: false means "not shown".
type Facts struct {
	nonNegative []poly
	holding     []*Expr
}

// Given returns f with the knowledge that cond has the given value.
func (f Facts) Given(cond *Expr, value bool) Facts {
	switch {
	case cond.Op == OpNot:
		return f.Given(cond.Args[0], !value)
	case cond.Op == OpAnd && value, cond.Op == OpOr && !value:
		return f.Given(cond.Args[0], value).Given(cond.Args[1], value)
	case !cond.Op.IsComparison() || cond.Args[0].Type != ndarray.Int64 || cond.Op == OpEq && !value:
		return f
	}
	a, b, strict := cond.Args[0], cond.Args[1], cond.Op == OpLt
	if !value {
		a, b, strict = b, a, !strict
	}
	if (a.has|b.has)&mayWrap != 0 { // differences of data may overflow, so such a fact is only matched whole
		if strict {
			f.holding = append(slices.Clip(f.holding), rawComparison(OpLt, a, b))
		}
		f.holding = append(slices.Clip(f.holding), rawComparison(OpLe, a, b))
		return f
	}
	gap := polyOf(b).plus(polyOf(a), -1).offset(-int64(boolScalar(strict)))
	f.nonNegative = append(slices.Clip(f.nonNegative), gap)
	if cond.Op == OpEq {
		f.nonNegative = append(f.nonNegative, poly{}.plus(gap, -1))
	}
	return f
}

func rawComparison(op Op, a, b *Expr) *Expr { return node(op, ndarray.Bool, a, b) }

// Less proves a < b.
func (f Facts) Less(a, b *Expr) bool { return f.ordered(OpLt, a, b) }

// LessEq proves a <= b.
func (f Facts) LessEq(a, b *Expr) bool { return f.ordered(OpLe, a, b) }

// InRange proves 0 <= index < extent.
func (f Facts) InRange(index, extent *Expr) bool {
	return f.LessEq(Int(0), index) && f.Less(index, extent)
}

// IsInside proves that a load is inside its tensor.
func (f Facts) IsInside(load *Expr) bool {
	for axis, index := range load.Args {
		if !f.InRange(index, load.Tensor.Shape[axis]) {
			return false
		}
	}
	return true
}

func (f Facts) ordered(op Op, a, b *Expr) bool {
	switch {
	case a.Max < b.Min || op == OpLe && (a == b || a.Max == b.Min && a.Max != math.MaxInt64 && a.Max != math.MinInt64):
		return true
	case (a.has|b.has)&mayWrap != 0:
		return f.orderedData(op, a, b)
	}
	gap := polyOf(b).plus(polyOf(a), -1).offset(-int64(boolScalar(op == OpLt)))
	effort := 100
	if f.prove(gap, &effort) {
		return true
	}
	return slices.ContainsFunc(f.nonNegative, func(known poly) bool {
		effort := 30
		return f.prove(gap.plus(known, -1), &effort)
	})
}

// orderedData sees through the clamps that keep a value from data in range.
func (f Facts) orderedData(op Op, a, b *Expr) bool {
	if len(f.holding) > 0 && slices.Contains(f.holding, rawComparison(op, a, b)) {
		return true
	}
	// Following only the side that is free of data keeps long chains of clamps from costing more.
	if a.Op == OpMin && b.has&mayWrap == 0 {
		return slices.ContainsFunc(a.Args, func(limit *Expr) bool { return limit.has&mayWrap == 0 && f.ordered(op, limit, b) })
	}
	return false
}

// prove shows p >= 0 by replacing its youngest atom with the bound that makes p least, until ranges decide.
func (f Facts) prove(p poly, effort *int) bool {
	lo, hi := p.bounds()
	if lo >= 0 || slices.ContainsFunc(f.nonNegative, func(known poly) bool { lo, _ := p.plus(known, -1).bounds(); return lo >= 0 }) {
		return true
	}
	if *effort--; hi < 0 || *effort < 0 || p.wrapped {
		return false
	}
	last := p.terms[len(p.terms)-1].atoms
	atom := last[len(last)-1]
	cofactor, rest := p.factor(atom)
	least, most := cofactor.bounds()
	if least < 0 && most > 0 {
		return false
	}
	upper := least < 0
	with := func(bound *Expr, offset int64) bool {
		value := polyOf(bound).offset(offset)
		return bound.has&mayWrap == 0 && f.prove(rest.plus(cofactor.times(value), 1), effort)
	}

	switch args := atom.Args; {
	case upper && atom.Op == OpVar && atom.Extent != nil:
		return with(atom.Extent, -1)
	case upper && (atom.Op == OpCheck || atom.Op == OpMod && isPositiveDivisor(args[1])):
		if with(args[1], -1) {
			return true
		}
	case atom.Op == OpMin && upper, atom.Op == OpMax && !upper:
		return with(args[0], 0) || with(args[1], 0)
	case atom.Op == OpMin, atom.Op == OpMax, atom.Op == OpSelect:
		return with(args[len(args)-2], 0) && with(args[len(args)-1], 0)
	case atom.Op == OpFloorDiv && args[1].Min >= 0 && args[1].IsSize():
		// x-d < d*(x/d) <= x, and an integer p is not negative if d*p > -d.
		x, d := polyOf(args[0]), polyOf(args[1])
		slack := d.plus(poly{constant: 1}, -1)
		if !upper {
			x = x.plus(slack, -1)
		}
		if f.prove(rest.times(d).plus(cofactor.times(x), 1).plus(slack, 1), effort) {
			return true
		}
	}
	if upper {
		return atom.Max < MaxSize>>16 && with(Int(atom.Max), 0)
	}
	return with(Int(atom.Min), 0)
}

// Conjuncts returns the conditions whose conjunction is cond.
func Conjuncts(cond *Expr) []*Expr {
	switch {
	case cond.Is(1):
		return nil
	case cond.Op == OpAnd:
		return append(Conjuncts(cond.Args[0]), Conjuncts(cond.Args[1])...)
	}
	return []*Expr{cond}
}

// Extremes returns the least and greatest values of an index that is linear in its axes, none being empty.
func Extremes(index *Expr) (least, most *Expr, ok bool) {
	if !index.IsIndex() || index.HasLoad() {
		return nil, nil, false
	}
	low, high := Bindings{}, Bindings{}
	for _, v := range index.Free() {
		stride, _, linear := Linear(index, v)
		if !linear || v.Extent == nil || !stride.IsSize() || stride.Min < 0 && stride.Max > 0 {
			return nil, nil, false
		}
		if low[v], high[v] = Int(0), Sub(v.Extent, Int(1)); stride.Min < 0 {
			low[v], high[v] = high[v], low[v]
		}
	}
	return Substitute(index, low), Substitute(index, high), true
}

// Implies proves a comparison of indices.
func (f Facts) Implies(cond *Expr) bool {
	negated := cond.Op == OpNot
	if negated {
		cond = cond.Args[0]
	}
	switch {
	case cond.Op != OpLt && cond.Op != OpLe || cond.Args[0].Type != ndarray.Int64:
		return false
	case negated:
		return f.ordered(OpLt+OpLe-cond.Op, cond.Args[1], cond.Args[0])
	}
	return f.ordered(cond.Op, cond.Args[0], cond.Args[1])
}
