package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/rewrite"
	"github.com/trivet/trivet/internal/ir"
)

// Unpin follows a contraction with a transposition if its layout is pinned, as an output's is, and is not the one in
// which it can store whole vectors, unless its own kernel can transpose. Winograd's cannot, if that follows.
func Unpin(fn *ir.Func, winograd bool) *ir.Func {
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		c := family.AsContraction(t)
		if c == nil || t.IsConstant() || isThinWindow(c) || family.Stride(c.Address(), c.N[len(c.N)-1]).Is(1) ||
			storesTransposed(c) && (!winograd || !rewrite.SuitsWinograd(fn, c)) {
			return t
		}
		var rows, columns []int
		for axis, index := range c.Index {
			if index.Uses(c.N...) {
				columns = append(columns, axis)
			} else {
				rows = append(rows, axis)
			}
		}
		order, permuted := slices.Concat(rows, columns), *t
		if slices.IsSorted(order) {
			return t
		}
		permuted.Shape, permuted.Axes = ir.Permute(t.Shape, order), ir.Permute(t.Axes, order)
		stored := ir.Seal(permuted)
		return ir.NewCompute(t.Name, t.Shape, func(index []*ir.Expr) *ir.Expr { return ir.Load(stored, ir.Permute(index, order)...) })
	})
}

// storesTransposed reports whether c's rows, and not its columns, are consecutive where it is stored.
func storesTransposed(c *family.Contraction) bool {
	row := ir.NewAxis("m", family.Size(c.M))
	return len(c.M) > 0 && (c.B.IsConstant() || len(c.Slides()) > 0) && family.Stride(ir.Substitute(c.Address(), family.Merged(c.M, row)), row).Is(1)
}

// storeTransposed applies the epilogue to the sums of one task, whose index is a batch, a block of rows and a strip.
func (p *product) storeTransposed(k kernel, sums *ir.Tensor, task []*ir.Expr) {
	batches, height := len(p.Batch), p.TaskM*p.TileM
	firstRow, firstColumn := ir.Mul(task[batches], ir.Int(height)), ir.Mul(task[batches+1], ir.Int(p.TileN))
	row, column := ir.NewAxis("m", p.m), ir.NewAxis("n", p.n)
	origin := k.Point(sums, ir.Sub(ir.Int(0), ir.MulAdd(firstRow, p.TileN, firstColumn)), ir.Bool(true), nil)
	sum := ir.Load(origin, ir.MulAdd(row, p.TileN, column))
	at := family.Merged(p.M, row).And(p.N, ir.Unflatten(column, ir.Extents(p.N))).And(p.Batch, task)
	at[p.Sum] = ir.Cast(p.Sum.Type, sum)
	n := &nest{p.Tensor, []*ir.Expr{column, row}, []store{store{p.Body, p.Address(), ir.Bool(true)}.with(at.Rewriter())}}
	squares := func(first, extent *ir.Expr, most int, body func(start *ir.Expr)) {
		count := ir.CeilDiv(ir.Min(ir.Sub(extent, first), ir.Int(most)), ir.Int(p.lanes))
		k.Range(ir.Int(0), count, ir.Int(most/p.lanes), 0, func(i *ir.Expr) { body(ir.MulAdd(i, p.lanes, first)) })
	}
	squares(firstColumn, p.n, p.TileN, func(j *ir.Expr) {
		squares(firstRow, p.m, height, func(i *ir.Expr) { k.transposeBlock(n, sum, column, p.lanes, ir.Bindings{column: j, row: i}) })
	})
}
