// Package family recognises what kind of kernel a tensor is, from its structure alone.
package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Contraction is a tensor that sums products of two loads and then applies an epilogue: a matrix product or a dense
// convolution, however it was written.
type Contraction struct {
	Tensor *ir.Tensor
	// Index is the tensor's index in terms of Batch, M and N, which may be its axes split into parts.
	Index []*ir.Expr
	// Both operands vary along Batch, only A along M, and only B along N. K is summed over. Each list is ordered
	// outermost first: K by A's strides, the others by the result's. N and K are never empty.
	Batch, M, N, K []*ir.Expr
	// B is the operand that is better packed: a constant; or else not an image, which packing would copy for each
	// tap; or else the one that varies along the result's last axis.
	A, B Operand
	// Body is the stored value. Sum is a variable in it that stands for the sum.
	Body, Sum *ir.Expr

	pair      func(a, b *ir.Expr) *ir.Expr // nil for a product
	isSwapped bool
}

// Address returns the offset at which Body is stored.
func (c *Contraction) Address() *ir.Expr { return ir.Flatten(c.Index, c.Tensor.Shape) }

// Swapped returns the contraction with A and B in each other's places. M must not be empty.
func (c *Contraction) Swapped() *Contraction {
	swapped := *c
	swapped.exchange()
	swapped.M, swapped.N = c.N, c.M
	swapped.K, swapped.isSwapped = ByStride(c.K, c.B.Address()), true
	return &swapped
}

// InBatches returns the contraction with its first few axes of M as batches.
func (c *Contraction) InBatches(outer int) *Contraction {
	batched := *c
	batched.Batch, batched.M = slices.Concat(c.Batch, c.M[:outer]), c.M[outer:]
	return &batched
}

// IsPlain reports whether c multiplies floats as they are stored, with no integers and no decoding.
func (c *Contraction) IsPlain() bool {
	return c.IsProduct() && c.Sum.Type.IsFloat() && c.A.Decoded == nil && c.B.Decoded == nil
}

// Factors returns the two factors of a sum of products.
func Factors(reduce *ir.Expr) (a, b *ir.Expr, ok bool) {
	if reduce.Op != ir.OpReduce || reduce.Reducer() != ir.Sum || reduce.Args[0].Op != ir.OpMul {
		return nil, nil, false
	}
	return reduce.Args[0].Args[0], reduce.Args[0].Args[1], true
}

// OnlyReduction returns the one reduction in a computed tensor, unless it has none, several, or a select guards it.
func OnlyReduction(t *ir.Tensor) *ir.Expr {
	if t.Kind != ir.Compute {
		return nil
	}
	reductions := ir.Find(ir.OpReduce, t.Body)
	if len(reductions) != 1 || !slices.Contains(Unguarded(t.Body), reductions[0]) {
		return nil
	}
	return reductions[0]
}

// AsContraction returns t as a contraction, or nil.
func AsContraction(t *ir.Tensor) *Contraction {
	reduce := OnlyReduction(t)
	if reduce == nil {
		return nil
	}
	left, right, ok := Factors(reduce)
	if !ok || !reduce.Type.IsFloat() && reduce.Type != ndarray.Int32 {
		return nil
	}
	a, okA := asFactor(left)
	b, okB := asFactor(right)
	if !okA || !okB {
		return nil
	}
	return contractionOf(t, reduce, a, b, nil)
}

// contractionOf sorts the axes of a sum over two operands. It returns nil if tiles would not suit them.
func contractionOf(t *ir.Tensor, reduce *ir.Expr, a, b Operand, pair func(a, b *ir.Expr) *ir.Expr) *Contraction {
	c := &Contraction{pair: pair, Tensor: t, Index: t.Axes, A: a, B: b, K: reduce.Args[1:], Sum: ir.NewVar("sum", reduce.Type)}
	c.Body = ir.Substitute(t.Body, ir.Bindings{reduce: c.Sum})
	axes := slices.DeleteFunc(slices.Clone(t.Axes), func(v *ir.Expr) bool { return v.Extent.Is(1) })
	for c.splitAxis(&axes) || c.splitAxis(&c.K) {
	}

	last := len(axes) - 1
	for last >= 0 && c.A.Uses(axes[last]) == c.B.Uses(axes[last]) {
		last--
	}
	if last < 0 {
		return nil
	}
	swap := c.A.Uses(axes[last])
	if constant := c.A.IsConstant(); constant != c.B.IsConstant() {
		swap = constant
	} else if image := c.isImage(c.B, c.A, axes); image != c.isImage(c.A, c.B, axes) {
		swap = image
	}
	if swap {
		c.exchange()
	}
	for _, v := range axes {
		switch {
		case !c.B.Uses(v):
			c.M = append(c.M, v)
		case c.A.Uses(v):
			c.Batch = append(c.Batch, v)
		default:
			c.N = append(c.N, v)
		}
	}
	// With no axis for A alone, a B that is not packed is better read as rows.
	if len(c.N) == 0 || len(c.M) == 0 && !c.B.IsConstant() && !IsConsecutive(c.B.Address(), c.N) {
		return nil
	}
	c.K = ByStride(c.K, c.A.Address())
	return c
}

// isImage reports whether a window slides over the operand, at more than a few positions for each filter.
func (c *Contraction) isImage(o, filters Operand, axes []*ir.Expr) bool {
	const mostFiltersPerPosition = 4
	only := func(a, b Operand) []*ir.Expr {
		return slices.DeleteFunc(slices.Clone(axes), func(v *ir.Expr) bool { return !a.Uses(v) || b.Uses(v) })
	}
	positions := only(o, filters)
	return Size(positions).Max >= Size(only(filters, o)).Min/mostFiltersPerPosition &&
		slices.ContainsFunc(o.Load.Args, func(index *ir.Expr) bool { return index.Uses(positions...) && index.Uses(c.K...) })
}

// splitAxis replaces one axis v that the operands divide by a constant with its two parts, v/d and v%d. That makes
// groups and attention heads axes of their own.
func (c *Contraction) splitAxis(axes *[]*ir.Expr) bool {
	var addresses []*ir.Expr
	for _, o := range []Operand{c.A, c.B} {
		if o.Decoded == nil || o.Float8() != 0 { // the divisions of one that has a decoding only unpack it
			addresses = append(addresses, o.Address())
		}
	}
	for _, division := range append(ir.Find(ir.OpFloorDiv, addresses...), ir.Find(ir.OpMod, addresses...)...) {
		v, d := division.Args[0], division.Args[1]
		at := slices.Index(*axes, v)
		if at < 0 || !d.IsSize() || !ir.Mod(v.Extent, d).Is(0) {
			continue
		}
		parts := ir.NewAxes(v.Name, []*ir.Expr{ir.FloorDiv(v.Extent, d), d})
		split := ir.Bindings{v: RowMajor(parts)}.Rewriter()
		a, okA := c.A.With(split)
		b, okB := c.B.With(split)
		if !okA || !okB {
			continue
		}
		*axes = slices.Replace(slices.Clone(*axes), at, at+1, parts...)
		c.Index, c.Body, c.A, c.B = ir.Map(c.Index, split), split(c.Body), a, b
		return true
	}
	return false
}
