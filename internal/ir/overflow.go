package ir

import (
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Wraps reports whether an operation on two sizes makes a constant or a coefficient that leaves int64.
func Wraps(op Op, a, b *Expr) bool {
	if a.Type != ndarray.Int64 || !a.IsSize() || !b.IsSize() {
		return false
	}
	switch op {
	case OpAdd:
		return polyOf(a).plus(polyOf(b), 1).wrapped
	case OpSub:
		return polyOf(a).plus(polyOf(b), -1).wrapped
	case OpMul:
		return Scale(a)*Scale(b) >= 1<<62 && polyOf(a).times(polyOf(b)).wrapped
	case OpDiv, OpFloorDiv:
		return a.Is(math.MinInt64) && b.Is(-1)
	}
	return false
}

// Scale returns the greatest magnitude among the constant and the coefficients of a size.
func Scale(size *Expr) float64 {
	p := polyOf(size)
	scale := math.Abs(float64(p.constant))
	for _, t := range p.terms {
		scale = max(scale, math.Abs(float64(t.coef)))
	}
	return scale
}

// OverflowTest returns a function that reports whether substituting b takes one of the sizes that a tensor is made
// of out of int64, in this call or an earlier one.
func (b Bindings) OverflowTest() func(*Tensor) bool {
	wrapped := false
	substitute := Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
		switch {
		case !e.HasSize():
			return e
		case e.Op.IsBinary():
			wraps := Wraps(e.Op, rewrite(e.Args[0]), rewrite(e.Args[1]))
			wrapped = wrapped || wraps
		case e.Op == OpSize:
			return b[e]
		}
		return rewriteLazily(e, rewrite)
	})
	return func(t *Tensor) bool {
		for _, size := range slices.Concat(t.Shape, Extents(t.Axes), Map(t.Guards, func(g Guard) *Expr { return g.Holds })) {
			substitute(size)
		}
		return wrapped
	}
}
