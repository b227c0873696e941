package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// panel is the number of columns that lie together in a packed B. It is the same for every vector width, so that all
// the variants in a module share their weights.
const panel = 16

// product is a contraction whose operands are fit for register tiles. A's elements are broadcast, one row pointer
// for each row of a tile, and B's are loaded as vectors.
type product struct {
	*family.Contraction
	lowerer *Lowerer
	tiling  schedule.Schedule
	element ndarray.DType
	lanes   int
	m, n    *ir.Expr
	packed  *ir.Tensor // [Batch..., panels, K..., panel]; nil if B is read where it is
	zeros   *ir.Tensor // what a row of A's padding points to
}

func (l *Lowerer) asProduct(t *ir.Tensor) *product {
	c := family.AsContraction(t)
	if c == nil || c.IsThinWindow() {
		return nil
	}
	p := &product{lowerer: l, Contraction: c, element: ir.Arithmetic(c.Sum.Type), m: family.Size(c.M), n: family.Size(c.N)}
	p.lanes = l.cpu.Lanes * 4 / p.element.Size()
	if p.needsCopyOfA() {
		p.Contraction = c.Gathered(len(c.Slides()) == 0 || l.typical(family.Size(c.Channels())) >= shortestRun)
	}
	if !p.A.Guard.Is(1) {
		length := p.inner().Extent
		p.zeros = l.copies.get(copyKey{load: ir.Number(p.element, length.Min)}, func() *ir.Tensor {
			return ir.NewCompute("zeros", []*ir.Expr{length}, func([]*ir.Expr) *ir.Expr { return ir.Number(p.element, 0) })
		})
	}
	if !p.readsBInPlace() {
		p.packed = l.copies.get(copyKey{load: p.B.Load, tensor: t}, p.pack)
	}
	return p
}

// shortestRun is the fewest consecutive steps along K that are worth setting up row pointers for.
const shortestRun = 8

func (p *product) inner() *ir.Expr { return p.K[len(p.K)-1] }

func (p *product) needsCopyOfA() bool {
	inner, address := p.inner(), p.A.Address()
	alongK, _ := ir.Separate(address, p.K...)
	consecutive := family.Stride(address, inner).Is(1)
	switch {
	case p.A.Load.Type != p.element, alongK.Uses(p.M...), alongK.Uses(p.Batch...):
		return true
	case !p.A.Guard.Is(1):
		return p.A.Guard.Uses(inner) || !consecutive || inner.Extent.HasSize() || inner.Extent.Min < shortestRun
	}
	// Rows that stride through memory are worth straightening if several tiles will read them.
	channels, typical := p.Channels(), p.lowerer.typical
	strided := len(channels) > 0 && !slices.ContainsFunc(channels, func(v *ir.Expr) bool { return family.Stride(address, v).Is(1) })
	return strided && typical(family.Size(channels)) >= 2*shortestRun && typical(p.n) > 4*panel && typical(p.m) >= shortestRun
}

// readsBInPlace reports whether B's rows are vectors already, and too small or too seldom read to repay packing.
func (p *product) readsBInPlace() bool {
	const small = 64 << 10
	column := ir.NewAxis("n", p.n)
	return !p.B.IsConstant() && p.B.Guard.Is(1) && p.B.Load.Type == p.element && !p.n.HasSize() &&
		family.Stride(ir.Substitute(p.B.Address(), family.Merged(p.N, column)), column).Is(1) &&
		(p.lowerer.typical(p.m) <= shortestRun || p.depth()*p.lowerer.typical(p.n)*p.element.Size() <= small)
}

func (p *product) depth() int { return p.lowerer.typical(family.Size(p.K)) }

func (p *product) pack() *ir.Tensor {
	shape := slices.Concat(ir.Extents(p.Batch), []*ir.Expr{ir.CeilDiv(p.n, ir.Int(panel))}, ir.Extents(p.K), []*ir.Expr{ir.Int(panel)})
	return ir.NewCompute(p.B.Load.Tensor.Name, shape, func(index []*ir.Expr) *ir.Expr {
		column := ir.MulAdd(index[len(p.Batch)], panel, index[len(index)-1])
		value := ir.Substitute(p.B.Value(), family.Merged(p.N, column).And(p.Batch, index).And(p.K, index[len(p.Batch)+1:]))
		return ir.Cast(p.element, ir.Select(ir.Lt(column, p.n), value, ir.Number(value.Type, 0)))
	})
}

// lower sweeps each block of TaskM tiles of rows across all the columns. The block's rows of A stay in the second
// cache meanwhile, as does each strip of B while it meets those rows.
func (p *product) lower(s schedule.Schedule) *loop.Kernel {
	transposed := p.StoresTransposed()
	for transposed && s.TaskM*s.TileM%p.lanes != 0 {
		s.TaskM++
	}
	p.tiling = s
	k := p.lowerer.newKernel("contraction")
	if spent := p.lowerer.spentOperand(p.Tensor); spent != nil {
		k.Output(p.Tensor)
		k.Place(spent, p.Tensor)
		k.Kernel().Overwrites = spent
	}
	rowTiles, perBlock := ir.CeilDiv(p.m, ir.Int(s.TileM)), ir.Int(s.TaskM)
	shape := append(ir.Extents(p.Batch), ir.CeilDiv(rowTiles, perBlock), ir.CeilDiv(p.n, ir.Int(s.TileN)))
	vectors, batches := s.TileM*s.TileN/p.lanes, len(p.Batch)
	cycles := (p.depth() + p.lowerer.cycles(p.Body)) * vectors
	place := func(index []*ir.Expr, turn *ir.Expr, pass depthPass) {
		row := ir.MulAdd(index[batches], s.TaskM, turn)
		k.If(ir.Lt(row, rowTiles), func() { p.tileAt(k, tilePosition{index[:batches], row, index[batches+1], turn, pass}) })
	}
	if s.TileK == 0 && !transposed {
		k.parallel(append(shape, perBlock), cycles, func(index []*ir.Expr) { place(index, index[batches+2], depthPass{}) })
		return k.Kernel()
	}
	partial := k.Shared(p.element, perBlock, ir.Int(s.TileM), ir.Int(s.TileN))
	passes := ir.Int(1)
	if s.TileK > 0 {
		passes = ir.Max(ir.CeilDiv(p.K[0].Extent, ir.Int(s.TileK)), passes)
	}
	k.parallel(shape, cycles*s.TaskM, func(index []*ir.Expr) {
		k.Nest([]*ir.Expr{passes, perBlock}, func(step []*ir.Expr) {
			if transposed {
				p.fetchDestination(k, index, step[1])
			}
			place(index, step[1], depthPass{step[0], passes, partial, transposed})
		})
		if transposed {
			p.storeTransposed(k, partial, index)
		}
	})
	return k.Kernel()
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
	stay          bool // the finished sums wait there too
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

// emitRows emits a tile of the given height: a whole one, or narrower ones for the last columns.
func (t tile) emitRows(rows int) {
	width := ir.Int(t.tiling.TileN)
	firstColumn, leftOver := ir.Mul(t.at.column, width), ir.Mod(t.n, width)
	t.rows, t.column, t.vectors = rows, firstColumn, t.tiling.TileN/t.lanes
	isWhole := ir.Or(ir.Bool(leftOver.Is(0)), ir.Le(ir.Add(firstColumn, width), t.n))
	t.k.IfElse(isWhole, t.emit, func() {
		if columns, fixed := leftOver.Int(); fixed {
			t.vectors, t.lastLanes = ceilDiv(int(columns), t.lanes), ir.Int((int(columns)-1)%t.lanes+1)
			t.emit()
			return
		}
		t.k.Range(ir.Int(0), ir.CeilDiv(leftOver, ir.Int(t.lanes)), ir.Int(t.vectors), 0, func(j *ir.Expr) {
			t.column = ir.MulAdd(j, t.lanes, firstColumn)
			t.vectors, t.lastLanes = 1, ir.Sub(t.n, t.column)
			t.emit()
		})
	})
}
