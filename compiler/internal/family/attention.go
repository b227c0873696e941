package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Attention is three tensors in a chain, each read only by the next: sums of products, a pass over their rows, and a
// contraction along those rows. A block of rows of the last needs the same rows of the other two and no more,
// so one kernel can compute all three without storing the first two. Products with weights are left out: each block
// would read all the weights again.
//
// Scores and Weights have the same shape, with the keys last. Output.K is the keys, and Output.A reads Weights. Output's
// Batch and M are in the order of Weights' rows. Weights reads Scores only at the point being computed.
type Attention struct {
	Scores  *ir.Tensor
	Weights *Rows
	Output  *Contraction
}

// AsAttention returns the attention that ends in t, or nil. onlyReader reports whether a tensor is read by just one
// other, and is not an output.
func AsAttention(t *ir.Tensor, onlyReader func(*ir.Tensor) bool) *Attention {
	output := AsContraction(t)
	if output == nil || !output.IsPlain() || len(output.K) != 1 || !output.A.Guard.Is(1) || output.B.IsConstant() {
		return nil
	}
	weights := AsRows(output.A.Load.Tensor)
	if weights == nil || !weights.Spreads || !onlyReader(weights.Tensor) || weights.Tensor.Materialize ||
		output.B.Load.Tensor == weights.Tensor || Loads(output.Body, weights.Tensor) {
		return nil
	}
	shape, address := weights.Tensor.Shape, output.A.Address()
	output.Batch, output.M = ByStride(output.Batch, address), ByStride(output.M, address)
	if output.K[0].Extent != weights.Along.Extent || Size(slices.Concat(output.Batch, output.M, output.K)) != ir.Product(shape) ||
		address != RowMajor(output.Batch, output.M, output.K) || weights.Address != RowMajor(weights.Outer, []*ir.Expr{weights.Along}) {
		return nil
	}
	values := append(ir.Map(weights.Passes, func(p Pass) *ir.Expr { return p.Value }), weights.Body)
	for _, source := range weights.Tensor.Reads() {
		if !IsScores(source) || !onlyReader(source) || source.Materialize || !slices.Equal(source.Shape, shape) {
			continue
		}
		elsewhere := slices.ContainsFunc(ir.Find(ir.OpLoad, values...), func(load *ir.Expr) bool {
			return load.Tensor == source && ir.Flatten(load.Args, shape) != weights.Address
		})
		if !elsewhere {
			return &Attention{source, weights, output}
		}
	}
	return nil
}

// IsScores reports whether t sums products of two loads of floats, neither of them a constant.
func IsScores(t *ir.Tensor) bool {
	reduce := OnlyReduction(t)
	if reduce == nil || !reduce.Type.IsFloat() {
		return false
	}
	left, right, isProduct := Factors(reduce)
	isActivation := func(factor *ir.Expr) bool {
		o, ok := AsOperand(factor)
		return ok && !o.IsConstant()
	}
	return isProduct && isActivation(left) && isActivation(right)
}

// Products returns Scores as a contraction with the batches and rows of Output, and the keys as its columns. It is nil for lone queries.
func (a *Attention) Products() *Contraction {
	c := AsContraction(a.Scores)
	if c == nil || len(c.M) == 0 || len(c.N) != 1 || c.Address() != RowMajor(c.Batch, c.M, c.N) ||
		Size(c.M) != Size(a.Output.M) || c.N[0].Extent != a.Weights.Along.Extent {
		return nil
	}
	return c
}
