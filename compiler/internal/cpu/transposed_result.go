package cpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// transposesSums reports whether vectors of sums are transposed on their way to the result. The kernel for a single row has nothing to transpose.
func (p *product) transposesSums() bool { return p.StoresTransposed() && !p.m.Is(1) }

// storeTransposed applies the epilogue to the sums of one task, whose index is a batch, a block of rows and a strip.
func (p *product) storeTransposed(k kernel, sums *ir.Tensor, task []*ir.Expr) {
	batches, height := len(p.Batch), p.tiling.TaskM*p.tiling.TileM
	firstRow, firstColumn := ir.Mul(task[batches], ir.Int(height)), ir.Mul(task[batches+1], ir.Int(p.tiling.TileN))
	row, column := ir.NewAxis("m", p.m), ir.NewAxis("n", p.n)
	origin := k.Point(sums, ir.Sub(ir.Int(0), ir.MulAdd(firstRow, p.tiling.TileN, firstColumn)), ir.Bool(true), nil)
	sum := ir.Load(origin, ir.MulAdd(row, p.tiling.TileN, column))
	at := family.Merged(p.M, row).And(p.N, ir.Unflatten(column, ir.Extents(p.N))).And(p.Batch, task)
	at[p.Sum] = ir.Cast(p.Sum.Type, sum)
	n := &nest{p.Tensor, []*ir.Expr{column, row}, []store{store{p.Body, p.Address(), ir.Bool(true)}.with(at.Rewriter())}}
	squares := func(first, extent *ir.Expr, most int, body func(start *ir.Expr)) {
		count := ir.CeilDiv(ir.Min(ir.Sub(extent, first), ir.Int(most)), ir.Int(p.lanes))
		k.Range(ir.Int(0), count, ir.Int(most/p.lanes), 0, func(i *ir.Expr) { body(ir.MulAdd(i, p.lanes, first)) })
	}
	squares(firstColumn, p.n, p.tiling.TileN, func(j *ir.Expr) {
		squares(firstRow, p.m, height, func(i *ir.Expr) { k.transposeBlock(n, sum, column, p.lanes, ir.Bindings{column: j, row: i}) })
	})
}
