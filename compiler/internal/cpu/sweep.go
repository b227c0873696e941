package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// lower emits the product's kernel.
func (p *product) lower(s schedule.Schedule) *loop.Kernel {
	k := p.lowerer.newKernel("contraction")
	if spent := p.lowerer.spentOperand(p.Tensor); spent != nil {
		k.Output(p.Tensor)
		k.Place(spent, p.Tensor)
		k.Kernel().Overwrites = spent
	}
	if a := p.A.Load.Tensor; p.wordsOfA != nil {
		k.Place(a, k.As(a.Type, p.wordsOfA))
	}
	if isOnTiles(s) {
		p.lowerOnTiles(k, s)
	} else {
		p.sweep(k, s)
	}
	return k.Kernel()
}

// sweep takes each block of TaskM tiles of rows across all the columns. The block's rows of A stay in the second
// cache meanwhile, as does each strip of B while it meets those rows.
func (p *product) sweep(k kernel, s schedule.Schedule) {
	transposed := p.transposesSums()
	for transposed && s.TaskM*s.TileM%p.lanes != 0 {
		s.TaskM++
	}
	if p.staged {
		s.TileK = p.blockLength() * ceilDiv(s.TileK, p.blockLength())
	}
	p.tiling = s
	rowTiles, perBlock := ir.CeilDiv(p.m, ir.Int(s.TileM)), ir.Int(s.TaskM)
	shape := append(ir.Extents(p.Batch), ir.CeilDiv(rowTiles, perBlock), ir.CeilDiv(p.n, ir.Int(s.TileN)))
	vectors, batches := s.TileM*s.TileN/p.lanes, len(p.Batch)
	cycles := (p.depth() + p.lowerer.cycles(p.Body)) * vectors
	place := func(index []*ir.Expr, turn *ir.Expr, pass depthPass) {
		row := ir.MulAdd(index[batches], s.TaskM, turn)
		k.If(ir.Lt(row, rowTiles), func() { p.tileAt(k, tilePosition{index[:batches], row, index[batches+1], turn, pass}) })
	}
	if s.TileK == 0 && !transposed && !p.staged {
		k.parallel(append(shape, perBlock), cycles, func(index []*ir.Expr) { place(index, index[batches+2], depthPass{}) })
		return
	}
	all, strip := depthPass{count: ir.Int(1), stay: transposed}, (*ir.Tensor)(nil)
	if s.TileK > 0 || transposed {
		all.partial = k.Shared(p.element, perBlock, ir.Int(s.TileM), ir.Int(s.TileN))
	}
	if s.TileK > 0 {
		all.count = ir.Max(ir.CeilDiv(p.K[0].Extent, ir.Int(s.TileK)), all.count)
	}
	if p.staged {
		strip = p.newStrip(k)
	}
	k.parallel(shape, cycles*s.TaskM, func(index []*ir.Expr) {
		k.For(all.count, func(number *ir.Expr) {
			pass := all
			if pass.number = number; p.staged {
				pass.decoded = p.decodeStrip(k, strip, index[:batches], index[batches+1], number)
			}
			k.For(perBlock, func(turn *ir.Expr) {
				if transposed {
					p.fetchDestination(k, index, turn)
				}
				place(index, turn, pass)
			})
		})
		if transposed {
			p.storeTransposed(k, all.partial, index)
		}
	})
}

// tilePosition says where a tile is.
type tilePosition struct {
	batch       []*ir.Expr
	row, column *ir.Expr // in tiles
	turn        *ir.Expr // its place among the tiles that read the same strip of B in a row
	pass        depthPass
}

// depthPass is one of several passes over a deep K, between which sums wait in partial. It is zero if there is one.
type depthPass struct {
	number, count *ir.Expr
	partial       *ir.Tensor
	stay          bool       // the finished sums wait there too
	decoded       *ir.Tensor // the pass's part of a staged B
}

// tileAt emits the tile at a position: a whole one, or a smaller one at the edges.
func (p *product) tileAt(k kernel, at tilePosition) {
	height := p.tiling.TileM
	t := tile{product: p, k: k, at: at, firstRow: ir.Mul(at.row, ir.Int(height))}
	rowsLeft := ir.Sub(p.m, t.firstRow)
	switch m, fixed := p.m.Int(); {
	case !fixed:
		t.emitLowestCovering(rowsLeft, edgeHeights(height))
	case int(m)%height == 0:
		t.emitRows(height)
	default:
		k.IfElse(ir.Le(ir.Int(height), rowsLeft), func() { t.emitRows(height) }, func() { t.emitRows(int(m) % height) })
	}
}

// edgeHeights lists the tiles that may end a symbolic number of rows: a whole one, two thirds and a third.
func edgeHeights(whole int) []int {
	return slices.Compact([]int{whole, ceilDiv(2*whole, 3), ceilDiv(whole, 3)})
}

// emitLowestCovering emits a tile of each of the heights, which descend, to run if the next is too low.
func (t tile) emitLowestCovering(rowsLeft *ir.Expr, heights []int) {
	if len(heights) == 1 {
		t.emitRows(heights[0])
		return
	}
	nextIsTooLow := ir.Lt(ir.Int(heights[1]), rowsLeft)
	t.k.IfElse(nextIsTooLow, func() { t.emitRows(heights[0]) }, func() { t.emitLowestCovering(rowsLeft, heights[1:]) })
}

// emitRows emits a tile of the given height.
func (t tile) emitRows(rows int) {
	t.rows = rows
	t.withColumns(tile.emit)
}

// withColumns calls body with the tile's columns set, for each width that it may have.
func (t tile) withColumns(body func(tile)) {
	width := ir.Int(t.tiling.TileN)
	firstColumn, leftOver := ir.Mul(t.at.column, width), ir.Mod(t.n, width)
	t.column, t.vectors = firstColumn, t.tiling.TileN/t.lanes
	isWhole := ir.Or(ir.Bool(leftOver.Is(0)), ir.Le(ir.Add(firstColumn, width), t.n))
	t.k.IfElse(isWhole, func() { body(t) }, func() {
		if columns, fixed := leftOver.Int(); fixed {
			t.vectors, t.lastLanes = ceilDiv(int(columns), t.lanes), ir.Int((int(columns)-1)%t.lanes+1)
			body(t)
			return
		}
		t.k.Range(ir.Int(0), ir.CeilDiv(leftOver, ir.Int(t.lanes)), ir.Int(t.vectors), 0, func(j *ir.Expr) {
			t.column = ir.MulAdd(j, t.lanes, firstColumn)
			t.vectors, t.lastLanes = 1, ir.Sub(t.n, t.column)
			body(t)
		})
	})
}
