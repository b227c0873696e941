package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// AsTiled returns t as a contraction, or as a sum of some other function of pairs, as distances are; or else nil.
// The function must make zero of two zeros, which is what operands are padded with.
func AsTiled(t *ir.Tensor) *Contraction {
	if c := AsContraction(t); c != nil {
		return c
	}
	reduce := OnlyReduction(t)
	if reduce == nil || reduce.Reducer() != ir.Sum || !reduce.Type.IsFloat() && reduce.Type != ndarray.Int64 || reduce.Type != ir.Arithmetic(reduce.Type) {
		return nil
	}
	term, loads := reduce.Args[0], ir.Find(ir.OpLoad, reduce)
	if len(loads) != 2 || len(Unguarded(term)) != 2 || !isDirect(slices.Concat(loads[0].Args, loads[1].Args)...) {
		return nil
	}
	of := func(a, b *ir.Expr) *ir.Expr {
		return ir.Substitute(term, ir.Bindings{ir.Cast(term.Type, loads[0]): a, ir.Cast(term.Type, loads[1]): b})
	}
	a, b, zero := ir.NewVar("a", term.Type), ir.NewVar("b", term.Type), ir.Number(term.Type, 0)
	isWide := func(load *ir.Expr) bool { return ir.Arithmetic(load.Type) == term.Type }
	if !isWide(loads[0]) || !isWide(loads[1]) || len(of(a, b).Free()) != 2 || of(a, b).HasLoad() || !of(zero, zero).Is(0) {
		return nil
	}
	c := contractionOf(t, reduce, Operand{Load: loads[0], Guard: ir.Bool(true)}, Operand{Load: loads[1], Guard: ir.Bool(true)}, of)
	if c == nil || len(c.M) == 0 {
		return nil
	}
	return c
}

// IsProduct reports whether each term is the product of its operands.
func (c *Contraction) IsProduct() bool { return c.pair == nil }

// Term returns what an element of A and one of B add to a sum.
func (c *Contraction) Term(a, b *ir.Expr) *ir.Expr {
	if c.IsProduct() {
		return ir.Mul(a, b)
	}
	return c.pair(a, b)
}

// exchange puts A and B in each other's places.
func (c *Contraction) exchange() {
	c.A, c.B = c.B, c.A
	if pair := c.pair; pair != nil {
		c.pair = func(a, b *ir.Expr) *ir.Expr { return pair(b, a) }
	}
}

// Unmatched returns about how many terms t has if they are very many, each element that it reads is in many, and no family
// keeps those in registers. Otherwise it returns 0.
func Unmatched(fn *ir.Func, t *ir.Tensor) (terms float64) {
	const heavy, reuse, largestWindow = 1e8, 64, 1024
	if t.Kind != ir.Compute || !t.Body.HasReduce() {
		return 0
	}
	estimate := func(axes []*ir.Expr) float64 {
		product := 1.0
		for _, v := range axes {
			product *= float64(fn.Estimate(v.Extent))
		}
		return product
	}
	for _, reduce := range ir.Find(ir.OpReduce, t.Body) {
		terms += estimate(reduce.Free()) * estimate(reduce.Args[1:])
	}
	elements := float64(fn.Estimate(t.Len()))
	for _, read := range t.Reads() {
		elements += float64(fn.Estimate(read.Len()))
	}
	if terms < heavy || terms < reuse*elements || AsTiled(t) != nil || IsWindow(t) && estimate(OnlyReduction(t).Args[1:]) <= largestWindow {
		return 0
	}
	return terms
}
