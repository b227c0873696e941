package ir

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// simplifyDivision rewrites x/d or x%d, rounding down, or returns nil. Reshapes are written with these, and chains
// of them must cancel for a kernel's addresses to come out linear.
func simplifyDivision(op Op, x, d *Expr) *Expr {
	pick := func(quotient, remainder func() *Expr) *Expr {
		if op == OpFloorDiv {
			return quotient()
		}
		return remainder()
	}
	switch {
	case d.Is(0), d.Is(1) && op == OpMod:
		return Int(0)
	case d.Is(1):
		return x
	case d.Min < 0 || !d.IsSize() || (x.has|d.has)&mayWrap != 0:
		return nil
	}
	var facts Facts
	if facts.InRange(x, d) {
		return pick(func() *Expr { return Int(0) }, func() *Expr { return x })
	}

	divisor := polyOf(d)
	if q, r := polyOf(x).divide(divisor); !r.wrapped && (len(q.terms) > 0 || q.constant != 0) {
		// (q*d + r) / d == q + r/d. A negative r would cost a signed division, so it is not split off.
		if r := r.expr(); r.Is(0) || facts.InRange(r, d) || len(divisor.terms) == 0 && (r.Min >= 0 || x.Min < 0) {
			return pick(func() *Expr { return Add(q.expr(), FloorDiv(r, d)) }, func() *Expr { return Mod(r, d) })
		}
	}
	if g, high, low := polyOf(x).commonFactor(divisor.content()); g > 1 {
		// (g*high + low) / (g*e) == high/e when 0 <= low < g
		e, _ := divisor.divide(poly{constant: g})
		return pick(func() *Expr { return FloorDiv(high, e.expr()) },
			func() *Expr { return MulAdd(Mod(high, e.expr()), int(g), low) })
	}

	if g, high, low := polyOf(x).commonSize(divisor); g != nil { // the same, for a symbolic g
		e, _ := divisor.divide(polyOf(g))
		return pick(func() *Expr { return FloorDiv(high, e.expr()) }, func() *Expr { return Add(Mul(Mod(high, e.expr()), g), low) })
	}
	inner, offset := x, Int(0)
	if x.Op == OpAdd && x.Args[1].Op == OpConst {
		inner, offset = x.Args[0], x.Args[1]
	}
	switch {
	case op == OpFloorDiv && inner.Op == OpFloorDiv && inner.Args[1].Min >= 0 && inner.Args[1].IsSize():
		// (y/a + c) / d == (y + a*c) / (a*d)
		y, a := inner.Args[0], inner.Args[1]
		if !polyOf(y).plus(polyOf(a).times(polyOf(offset)), 1).plus(polyOf(a).times(divisor), 1).wrapped {
			return FloorDiv(Add(y, Mul(a, offset)), Mul(a, d))
		}
	case x.Op == OpMod && isPositiveDivisor(x.Args[1]):
		// (y % (d*e)) % d == y % d, and (y % (d*e)) / d == (y/d) % e
		if e, r := polyOf(x.Args[1]).divide(divisor); len(r.terms) == 0 && r.constant == 0 {
			y := x.Args[0]
			return pick(func() *Expr { return Mod(FloorDiv(y, d), e.expr()) }, func() *Expr { return Mod(y, d) })
		}
	}
	return nil
}

// isPositiveDivisor reports whether rules may take d to be above zero. A size that is zero divides the indices of
// empty tensors only, but an index is zero in every loop.
func isPositiveDivisor(d *Expr) bool { return d.Min > 0 || d.Min == 0 && d.IsSize() }

// divide returns q and r with p == q*d + r, moving into q each term that d's leading term divides.
func (p poly) divide(d poly) (q, r poly) {
	lead := term{coef: d.constant}
	for _, t := range d.terms {
		if len(t.atoms) >= len(lead.atoms) {
			lead = t
		}
	}
	r = p
	for range maxTerms {
		at := slices.IndexFunc(r.terms, func(t term) bool { _, ok := t.over(lead); return ok })
		if at < 0 {
			break
		}
		part, _ := r.terms[at].over(lead)
		q, r = q.plus(part.poly(), 1), r.plus(part.poly().times(d), -1)
	}
	if len(d.terms) == 0 {
		q.constant, r.constant = q.constant+floorDiv(r.constant, d.constant), floorMod(r.constant, d.constant)
	}
	return q, r
}

// commonFactor finds the greatest g that divides n and for which p == g*high + low with 0 <= low < g.
func (p poly) commonFactor(n int64) (g int64, high, low *Expr) {
	for _, t := range p.terms {
		if candidate := gcd(n, t.coef); candidate > max(g, 1) {
			q, r := p.divide(poly{constant: candidate})
			if lo, hi := r.bounds(); lo >= 0 && hi < candidate {
				g, high, low = candidate, q.expr(), r.expr()
			}
		}
	}
	return g, high, low
}

// commonSize is commonFactor for a divisor that is a product of sizes, and a g that has some of them.
func (p poly) commonSize(d poly) (g, high, low *Expr) {
	if len(d.terms) != 1 || d.constant != 0 {
		return nil, nil, nil
	}
	for _, t := range p.terms {
		common := term{coef: gcd(t.coef, d.terms[0].coef)}
		for _, atom := range t.atoms {
			longer := term{1, append(slices.Clip(common.atoms), atom)}
			if _, divides := d.terms[0].over(longer); divides {
				common.atoms = longer.atoms
			}
		}
		if len(common.atoms) == 0 || len(common.atoms) == len(t.atoms) {
			continue
		}
		g = common.poly().expr()
		if q, r := p.divide(common.poly()); !r.wrapped && (Facts{}).InRange(r.expr(), g) {
			return g, q.expr(), r.expr()
		}
	}
	return nil, nil, nil
}

// recombined undoes the splitting of an index: (x/d)*d + x%d is x, and ((x/d)%e)*d + x%d is x%(d*e).
func (p poly) recombined() poly {
	var parts []*Expr
	for _, t := range p.terms {
		for _, a := range t.atoms {
			if (a.Op == OpMod || a.Op == OpFloorDiv) && a.Args[1].IsSize() && a.Args[1].Min >= 0 && !slices.Contains(parts, a) {
				parts = append(parts, a)
			}
		}
	}
	if len(parts) < 2 {
		return p
	}
	for _, low := range parts {
		if low.Op != OpMod {
			continue
		}
		x, d := low.Args[0], low.Args[1]
		scale, rest := p.factor(low)
		quotient := FloorDiv(x, d)
		for _, high := range parts {
			var whole, upper poly
			switch {
			case high.Op == OpFloorDiv && slices.ContainsFunc(polyOf(quotient).terms, func(t term) bool {
				return t.coef == 1 && len(t.atoms) == 1 && t.atoms[0] == high
			}):
				whole, upper = polyOf(x), polyOf(quotient)
			case high.Op == OpMod && high.Args[0] == quotient:
				whole, upper = polyOf(node(OpMod, ndarray.Int64, x, Mul(d, high.Args[1]))), polyOf(high)
			default:
				continue
			}
			joined := rest.plus(upper.times(polyOf(d)).times(scale), -1)
			if left, _ := joined.factor(high); len(left.terms) == 0 && left.constant == 0 {
				return joined.plus(whole.times(scale), 1).recombined()
			}
		}
	}
	return p
}
