package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A tile of a contraction is a running sum, with no registers to spare for a more accurate one. So a contraction of
// more than deepestSum terms is done in chunks.
const deepestSum = 4 * chunk

// Deep is another way to compute a contraction, for the sizes at which its sums are long.
type Deep struct {
	When *ir.Expr
	// Parts is a batch of contractions, one for each chunk of the terms. It is empty unless When holds.
	Parts *ir.Tensor
	// Total has the values of the original tensor.
	Total *ir.Tensor
}

// AsDeep returns nil unless t is a float32 contraction that may be too deep for one running sum.
func AsDeep(t *ir.Tensor) *Deep {
	c := family.AsTiled(t)
	if c == nil || ir.Arithmetic(c.Sum.Type) != ndarray.Float32 || family.Size(c.K).Max <= deepestSum {
		return nil
	}
	depth := family.Size(c.K)
	d := &Deep{When: ir.Lt(ir.Int(deepestSum), depth)}
	chunks, length := ir.Select(d.When, ir.CeilDiv(depth, ir.Int(chunk)), ir.Int(0)), chunkLength(c)
	points := slices.Concat(c.Batch, c.M, c.N)
	term := func(position *ir.Expr, point []*ir.Expr) *ir.Expr {
		at := family.Merged(c.K, position).And(points, point).Rewriter()
		factor := func(o family.Operand) *ir.Expr {
			return ir.Cast(ndarray.Float32, ir.Select(ir.Lt(position, depth), at(o.Value()), ir.Number(o.Value().Type, 0)))
		}
		return c.Term(factor(c.A), factor(c.B))
	}
	d.Parts = ir.NewCompute(t.Name, append([]*ir.Expr{chunks}, ir.Extents(points)...), func(index []*ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", ir.Int(length))
		return ir.Reduce(ir.Sum, term(ir.MulAdd(index[0], length, k), index[1:]), k)
	})

	// Each axis of t is one of the contraction's, or was split into several.
	parts := ir.Bindings{}
	for axis, index := range c.Index {
		digits := family.ByStride(index.Free(), index)
		parts = parts.And(digits, ir.Unflatten(t.Axes[axis], ir.Extents(digits)))
	}
	k := ir.NewAxis("k", chunks)
	sum := ir.Reduce(ir.Sum, ir.Load(d.Parts, append([]*ir.Expr{k}, points...)...), k)
	covered := ir.Mul(chunks, ir.Int(length))
	if left, fixed := ir.Sub(depth, covered).Int(); fixed && left > 0 {
		rest := ir.NewAxis("k", ir.Int(left))
		sum = ir.Add(sum, ir.Reduce(ir.Sum, term(ir.Add(covered, rest), points), rest))
	}
	d.Total = WithBody(t, ir.Substitute(ir.Substitute(c.Body, ir.Bindings{c.Sum: ir.Cast(c.Sum.Type, sum)}), parts))
	return d
}

// chunkLength returns the terms in a chunk. Padding the last would cost a copy of A, so a fixed depth is shared evenly, in
// chunks that are as aligned as it is. The total adds the few terms that are then left.
func chunkLength(c *family.Contraction) int {
	const mostAlignment = 64
	depth, fixed := family.Size(c.K).Int()
	if !fixed || len(c.K) > 1 {
		return chunk
	}
	alignment, chunks := min(depth&-depth, mostAlignment), (depth+chunk-1)/chunk
	return int(depth / chunks / alignment * alignment)
}
