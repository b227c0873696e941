package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Attention is three tensors in a chain, each read only by the next: a contraction, a pass over its rows, and a
// contraction along those rows. A block of rows of the last needs the same rows of the other two and no more,
// so one kernel can compute all three without storing the first two. Products with weights are left out: each block
// would read all the weights again.
//
// Scores and Weights have the same shape, with the keys last. Scores.N and Output.K are the keys, and Output.A reads
// Weights. Weights reads Scores only at the point being computed.
type Attention struct {
	Scores  *Contraction
	Weights *Rows
	Output  *Contraction
}

// AsAttention returns the attention that ends in t, or nil. onlyReader reports whether a tensor is read by just one
// other, and is not an output.
func AsAttention(t *ir.Tensor, onlyReader func(*ir.Tensor) bool) *Attention {
	output := AsContraction(t)
	if output == nil || !output.IsPlain() || len(output.K) != 1 || len(output.M) != 1 || !output.A.Guard.Is(1) || output.B.IsConstant() {
		return nil
	}
	weights := AsRows(output.A.Load.Tensor)
	if weights == nil || !weights.Spreads || !onlyReader(weights.Tensor) || weights.Tensor.Materialize ||
		output.B.Load.Tensor == weights.Tensor || readsIn(output.Body, weights.Tensor) {
		return nil
	}
	shape := weights.Tensor.Shape
	rowMajor := func(axes ...[]*ir.Expr) *ir.Expr {
		all := slices.Concat(axes...)
		return ir.Flatten(all, ir.Extents(all))
	}
	if output.K[0].Extent != weights.Along.Extent || Size(slices.Concat(output.Batch, output.M, output.K)) != ir.Product(shape) ||
		output.A.Address() != rowMajor(ByStride(output.Batch, output.A.Address()), output.M, output.K) ||
		weights.Address != rowMajor(weights.Outer, []*ir.Expr{weights.Along}) {
		return nil
	}
	values := append(ir.Map(weights.Passes, func(p Pass) *ir.Expr { return p.Value }), weights.Body)
	for _, source := range weights.Tensor.Reads() {
		scores := AsContraction(source)
		if scores == nil || !scores.IsPlain() || scores.B.IsConstant() || !onlyReader(source) || source.Materialize || !slices.Equal(source.Shape, shape) ||
			len(scores.M) != 1 || len(scores.N) != 1 || scores.Address() != rowMajor(scores.Batch, scores.M, scores.N) ||
			scores.M[0].Extent != output.M[0].Extent || scores.N[0].Extent != weights.Along.Extent {
			continue
		}
		elsewhere := slices.ContainsFunc(ir.Find(ir.OpLoad, values...), func(load *ir.Expr) bool {
			return load.Tensor == source && ir.Flatten(load.Args, shape) != weights.Address
		})
		if !elsewhere {
			return &Attention{scores, weights, output}
		}
	}
	return nil
}

func readsIn(e *ir.Expr, t *ir.Tensor) bool {
	return slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return load.Tensor == t })
}
