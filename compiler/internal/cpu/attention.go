package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// queryBlock is the number of rows whose scores a thread holds at once. Many heights of tile divide it.
const queryBlock = 24

// keysPerPass bounds the terms of one running sum, whose error grows with them.
const keysPerPass = 4096

type attention struct {
	scores, output *product
	weights        *family.Rows
}

func (l *Lowerer) asAttention(t *ir.Tensor) *attention {
	a := family.AsAttention(t, func(t *ir.Tensor) bool { return len(l.readers[t]) == 1 && l.readers[t][0] != nil })
	if a == nil || a.Products() == nil || !l.fillsVectors(a.Weights) || a.Scores.Type != a.Weights.Tensor.Type {
		return nil
	}
	scores, output := l.asProduct(a.Scores), l.asProduct(t)
	if scores == nil || output == nil || output.A.Load.Tensor != a.Weights.Tensor {
		return nil
	}
	output.M = family.ByStride(output.M, output.A.Address())
	return &attention{scores, output, a.Weights}
}

// lowerAttention leaves the three tensors apart for a symbolic number of queries that turns out too few to repay packing the keys.
func (l *Lowerer) lowerAttention(a *attention) []*loop.Kernel {
	fused, scores := way{ir.Bool(true), only(func() *loop.Kernel { return l.attention(a) })}, a.scores.original
	if !a.scores.m.HasSize() || !isAlongK(scores, scores.B) || !a.output.hasVectorsOfB() {
		return fused.lower()
	}
	l.fewScores[scores.Tensor] = true
	return firstThatSuits(way{atMost(a.scores.m, mostInPlace), only(a.output.lowerInPlace)}, fused)
}

// attention takes a block of queries through both products. Its scores, and the weights that replace them, never
// leave the thread's own memory.
func (l *Lowerer) attention(a *attention) *loop.Kernel {
	k := l.newKernel("attention")
	k.Kernel().Absorbed = []*ir.Tensor{a.scores.Tensor, a.weights.Tensor}
	queries, keys := a.scores.m, a.scores.n
	block := k.Shared(a.scores.Tensor.Type, ir.Int(queryBlock), keys)
	rows := k.planRows(a.weights)
	cycles := queryBlock * l.typical(keys) * (a.scores.depth() + l.typical(a.output.n)) / l.cpu.Lanes
	k.parallel([]*ir.Expr{family.Size(a.scores.Batch), ir.CeilDiv(queries, ir.Int(queryBlock))}, cycles, func(index []*ir.Expr) {
		first := ir.Mul(index[1], ir.Int(queryBlock))
		count, above := ir.Min(ir.Sub(queries, first), ir.Int(queryBlock)), ir.Add(ir.Mul(index[0], queries), first)
		shifted := k.Point(block, ir.Mul(ir.Mul(above, keys), ir.Int(-1)), ir.Bool(true), nil)
		k.Place(a.scores.Tensor, shifted)
		k.Place(a.weights.Tensor, shifted)

		multiply := func(p *product, batchOrder []*ir.Expr) {
			tiles := p.tiles()
			p.tiling = tiles[slices.IndexFunc(tiles, func(s schedule.Schedule) bool { return queryBlock%s.TileM == 0 })]
			p.tiling.TaskM = 1
			batch := ir.Map(p.Batch, family.Merged(batchOrder, index[0]).Rewriter())
			pass := depthPass{count: ir.Int(1)}
			if p == a.output && keys.Max > keysPerPass {
				p.tiling.TileK, pass.count = keysPerPass, ir.Max(ir.CeilDiv(keys, ir.Int(keysPerPass)), ir.Int(1))
				pass.partial = k.Shared(p.element, ir.Int(queryBlock/p.tiling.TileM), ir.Int(p.tiling.TileM), ir.Int(p.tiling.TileN))
			}
			k.Nest([]*ir.Expr{ir.CeilDiv(p.n, ir.Int(p.tiling.TileN)), pass.count}, func(step []*ir.Expr) {
				pass.number = step[1]
				k.Range(ir.Int(0), ir.CeilDiv(count, ir.Int(p.tiling.TileM)), ir.Int(queryBlock/p.tiling.TileM), 0, func(turn *ir.Expr) {
					p.tileAt(k, tilePosition{batch, ir.MulAdd(index[1], queryBlock/p.tiling.TileM, turn), step[0], turn, pass})
				})
			})
		}
		multiply(a.scores, a.scores.Batch)
		k.Range(ir.Int(0), count, ir.Int(queryBlock), 0, func(i *ir.Expr) {
			outer := a.weights.Outer
			at := family.Merged(outer[:len(outer)-1], index[0])
			at[outer[len(outer)-1]] = ir.Add(first, i)
			if outer[len(outer)-1].Extent != queries {
				at = family.Merged(outer, ir.Add(above, i))
			}
			rows.emit(at)
		})
		multiply(a.output, family.ByStride(a.output.Batch, a.output.A.Address()))
	})
	return k.Kernel()
}
