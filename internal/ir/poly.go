package ir

import (
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// poly is the canonical form of an int64 expression: a constant plus sorted terms.
type poly struct {
	terms    []term
	constant int64
	wrapped  bool // a number overflowed: it is still right modulo 2^64, but says nothing of order
}

// term is a coefficient times sorted atoms. An atom is anything but a sum, a product or a constant.
type term struct {
	coef  int64
	atoms []*Expr
}

// maxTerms keeps products of sums from growing exponentially: larger ones stay unexpanded, as one atom.
const maxTerms = 64

// opaque marks such a product in its Bits.
const opaque = 1

func polyOf(e *Expr) poly {
	var p poly
	for more := true; more; {
		last := e
		if more = e.Op == OpAdd; more {
			e, last = e.Args[0], e.Args[1]
		}
		if n, ok := last.Settled().Int(); ok {
			p.constant += n
		} else {
			p.terms = append(p.terms, termOf(last))
		}
	}
	slices.Reverse(p.terms)
	return p
}

func termOf(e *Expr) term {
	t := term{coef: 1}
	for ; e.Op == OpMul && e.Bits != opaque; e = e.Args[0] {
		if n, ok := e.Args[1].Int(); ok {
			t.coef = n
		} else {
			t.atoms = append(t.atoms, e.Args[1])
		}
	}
	t.atoms = append(t.atoms, e)
	slices.Reverse(t.atoms)
	return t
}

// compareTerms orders terms by their youngest atoms.
func compareTerms(a, b term) int {
	for i, j := len(a.atoms)-1, len(b.atoms)-1; i >= 0 && j >= 0; i, j = i-1, j-1 {
		if c := compare(a.atoms[i], b.atoms[j]); c != 0 {
			return c
		}
	}
	return len(a.atoms) - len(b.atoms)
}

func (t term) poly() poly {
	if len(t.atoms) == 0 || t.coef == 0 {
		return poly{constant: t.coef}
	}
	return poly{terms: []term{t}}
}

// over returns t/d if d divides t.
func (t term) over(d term) (term, bool) {
	if t.coef%d.coef != 0 {
		return term{}, false
	}
	rest := slices.Clone(t.atoms)
	for _, a := range d.atoms {
		at := slices.Index(rest, a)
		if at < 0 {
			return term{}, false
		}
		rest = slices.Delete(rest, at, at+1)
	}
	return term{t.coef / d.coef, rest}, true
}

// plus returns p + scale*q.
func (p poly) plus(q poly, scale int64) poly {
	sum := poly{terms: slices.Clone(p.terms), wrapped: p.wrapped || q.wrapped}
	sum.constant = sum.mulAdd(scale, q.constant, p.constant)
	for _, t := range q.terms {
		at, found := slices.BinarySearchFunc(sum.terms, t, compareTerms)
		if !found {
			sum.terms = slices.Insert(sum.terms, at, term{0, t.atoms})
		}
		if sum.terms[at].coef = sum.mulAdd(scale, t.coef, sum.terms[at].coef); sum.terms[at].coef == 0 {
			sum.terms = slices.Delete(sum.terms, at, at+1)
		}
	}
	return sum
}

// mulAdd returns a*b + c, and notes an overflow.
func (p *poly) mulAdd(a, b, c int64) int64 {
	product := a * b
	if b != 0 && (product/b != a || b == -1 && a == math.MinInt64) || (product+c > product) != (c > 0) {
		p.wrapped = true
	}
	return product + c
}

func (p poly) offset(n int64) poly {
	p.constant = p.mulAdd(1, n, p.constant)
	return p
}

func (p poly) times(q poly) poly {
	product := poly{}.plus(p, q.constant).plus(poly{terms: q.terms, wrapped: q.wrapped}, p.constant)
	for _, a := range p.terms {
		for _, b := range q.terms {
			atoms := slices.Concat(a.atoms, b.atoms)
			slices.SortFunc(atoms, compare)
			product = product.plus(term{a.coef, atoms}.poly(), b.coef)
		}
	}
	return product
}

// factor writes p as cofactor*atom + rest.
func (p poly) factor(atom *Expr) (cofactor, rest poly) {
	rest.constant = p.constant
	for _, t := range p.terms {
		if q, ok := t.over(term{1, []*Expr{atom}}); ok {
			cofactor = cofactor.plus(q.poly(), 1)
		} else {
			rest.terms = append(rest.terms, t)
		}
	}
	return cofactor, rest
}

func (p poly) bounds() (lo, hi int64) {
	if p.wrapped {
		return math.MinInt64, math.MaxInt64
	}
	const huge = 1 << 61 // a lower bound that saturated upwards is not infinite, but it is above this
	lo, hi = min(p.constant, huge), max(p.constant, -huge)
	for _, t := range p.terms {
		least, most := t.coef, t.coef
		for _, a := range t.atoms {
			w, x := saturatingMul(least, a.Min), saturatingMul(least, a.Max)
			y, z := saturatingMul(most, a.Min), saturatingMul(most, a.Max)
			least, most = min(w, x, y, z), max(w, x, y, z)
		}
		lo, hi = min(saturatingAdd(lo, min(least, huge)), huge), max(saturatingAdd(hi, max(most, -huge)), -huge)
	}
	return lo, hi
}

func (p poly) expr() *Expr {
	p = p.recombined()
	raw := func(op Op, a, b *Expr) *Expr {
		if a == nil {
			return b
		}
		return intern(Expr{Op: op, Type: ndarray.Int64, Args: []*Expr{a, b}})
	}
	var sum *Expr
	for _, t := range p.terms {
		var product *Expr
		for _, a := range t.atoms {
			product = raw(OpMul, product, a)
		}
		if t.coef != 1 {
			product = raw(OpMul, product, Int(t.coef))
		}
		sum = raw(OpAdd, sum, product)
	}
	if sum == nil || p.constant != 0 {
		sum = raw(OpAdd, sum, Int(p.constant))
	}
	return sum
}

func multiply(a, b *Expr) *Expr {
	p, q := polyOf(a), polyOf(b)
	// Data gains nothing from expansion, and repeated squaring would double a term each time.
	data := len(p.terms) > 0 && len(q.terms) > 0 && a.has&b.has&mayWrap != 0
	if data || min(len(p.terms), len(q.terms)) > 1 && len(p.terms)*len(q.terms) > maxTerms {
		return intern(Expr{Op: OpMul, Type: ndarray.Int64, Bits: opaque, Args: []*Expr{a, b}})
	}
	return p.times(q).expr()
}

// Linear writes the index e as stride*v + rest, if neither part depends on v.
func Linear(e, v *Expr) (stride, rest *Expr, ok bool) {
	if !e.Uses(v) {
		return Int(0), e, true
	}
	cofactor, remainder := polyOf(e).factor(v)
	stride, rest = cofactor.expr(), remainder.expr()
	return stride, rest, !stride.Uses(v) && !rest.Uses(v)
}

// Separate writes the index e as the sum of its terms that use any of the variables, and the rest.
func Separate(e *Expr, vars ...*Expr) (using, rest *Expr) {
	p := polyOf(e)
	in, out := poly{}, poly{constant: p.constant}
	for _, t := range p.terms {
		if slices.ContainsFunc(t.atoms, func(a *Expr) bool { return a.Uses(vars...) }) {
			in.terms = append(in.terms, t)
		} else {
			out.terms = append(out.terms, t)
		}
	}
	return in.expr(), out.expr()
}

// Divisor returns the greatest constant that the form of the index e shows to divide it; 0 if e is 0.
func Divisor(e *Expr) int64 { return polyOf(e).content() }

func (p poly) content() int64 {
	g := gcd(p.constant, 0)
	for _, t := range p.terms {
		g = gcd(g, t.coef)
	}
	return g
}

func gcd(a, b int64) int64 {
	for b != 0 {
		a, b = b, a%b
	}
	return max(a, -a)
}
