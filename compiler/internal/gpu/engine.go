package gpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

const signalBytes = 8

// feedByEngine writes Hopper's pipeline. One thread of an extra warp has the copy engine fill the stages, as far
// ahead as they allow and across tiles; warpgroups multiply. Each stage has a signal that it is full, and one that
// it is free.
func (p *product) feedByEngine() {
	signals := p.sharedBytes(p.Schedule) - 2*p.Stages*signalBytes
	line := pipeline{product: p, signals: signals, rounds: one}
	tiles, blocks := ir.Product(p.tiles), p.Kernel().Grid[0]
	if line.persists = p.Split == 1 && blocks != tiles; line.persists {
		line.rounds = p.LetIndex(ir.CeilDiv(ir.Sub(tiles, p.block), blocks), plus(ir.CeilDiv(tiles, blocks), 1))
	}
	line.reuses = line.persists || p.count.Max > int64(p.Stages)

	// Rows that can never exist are left as they are: the engine is slower to fill one with zeros than to copy it.
	line.rows = int(min(int64(p.TileM), max(p.height.Max, 1)))
	line.a = p.mapped(p.engine, line.rows)
	if p.panels == nil {
		line.b = p.mapped(p.direct, p.directColumns())
	}
	warps := ir.Int(p.Threads / p.thread.Wave)
	p.warp = p.Builtin(loop.WarpIndex, plus(warps, 1))
	inOneLane := func(body func()) { p.when(p.call(loop.Elect, ndarray.Bool, 0), body) }
	prepare := func() {
		if p.doAt(loop.PrefetchTensorMap, 0, line.a); line.b != nil {
			p.doAt(loop.PrefetchTensorMap, 0, line.b)
		}
		for stage := range p.Stages {
			p.do(loop.MbarrierInit, 1, line.full(ir.Int(stage)))
			if line.reuses {
				p.do(loop.MbarrierInit, p.Threads/p.thread.Wave, line.free(ir.Int(stage)))
			}
		}
		p.do(loop.FenceProxyAsync, 0)
	}
	p.when(ir.Eq(p.warp, warps), func() { inOneLane(prepare) })
	p.do(loop.Barrier, 0)
	p.IfElse(ir.Lt(p.warp, warps), func() { p.scoped(line.consume) }, func() {
		inOneLane(line.produce)
		if p.clustered(p.Schedule) {
			p.do(loop.ClusterWait, 0)
			p.do(loop.ClusterArrive, 0)
		}
	})
}

// mapped makes a map a parameter, of which each copy takes the given number of rows.
func (p *product) mapped(m *engineMap, rows int) *loop.Memory {
	described := m.TensorMap
	if described.Box = []int{p.stepDepth(), rows}; described.Lower == nil {
		described.Box = append(described.Box, 1, 1)
	}
	return p.TensorMap(m.tensor, described)
}

// directColumns returns how many columns of B one copy brings.
func (p *product) directColumns() int {
	if p.direct.transposed {
		return p.stepDepth()
	}
	return p.TileN
}

// pipeline numbers the steps of all of a block's tiles in one sequence.
type pipeline struct {
	*product
	a, b    *loop.Memory // b is nil if B is packed
	rows    int          // of A, in one copy
	signals int
	rounds  *ir.Expr // how many tiles the block computes
	// persists is set if that may be more than one, and reuses if a stage may be filled twice.
	persists, reuses bool
}

func (l pipeline) stage(n *ir.Expr) *ir.Expr { return times(mod(n, l.Stages), stageBytes(l.Schedule)) }
func (l pipeline) full(n *ir.Expr) *ir.Expr {
	return plus(times(mod(n, l.Stages), signalBytes), l.signals)
}
func (l pipeline) free(n *ir.Expr) *ir.Expr { return plus(l.full(n), l.Stages*signalBytes) }
func (l pipeline) lap(n *ir.Expr) *ir.Expr  { return over(n, l.Stages) }

func (l pipeline) tile(round *ir.Expr) tileOrigin {
	if !l.persists {
		return l.originOf(over(l.block, l.Split))
	}
	return l.originOf(l.LetIndex(ir.Add(l.block, ir.Mul(round, l.Kernel().Grid[0])), ir.Product(l.tiles)))
}

func (l pipeline) produce() {
	c := l.contraction
	// Weights need not wait for the previous kernel.
	early := 0
	if l.panels != nil && l.panels.IsConstant() {
		early = min(l.Stages, int(c.steps(l.Schedule).Min)/l.Split)
	}
	first := l.tile(zero)
	for i := range early {
		l.copyColumns(first, ir.Int(i), ir.Int(i))
	}
	l.awaitPrevious()
	copyRows := loop.TMATile
	if c.engine.Lower != nil {
		copyRows = loop.TMAIm2col
	}
	l.repeat(l.rounds, func(round *ir.Expr) {
		o := l.tile(round)
		at := joined(family.Merged(c.Batch, o.batch), family.Merged(c.M, o.row))
		l.repeat(l.count, func(i *ir.Expr) {
			n := l.number(round, i)
			l.when(ir.Le(ir.Int(early), n), func() {
				if l.reuses { // in the first lap, that is the phase before the signal's first, which counts as ended
					l.do(loop.MbarrierWait, 0, l.free(n), mod(plus(l.lap(n), 1), 2))
				}
				l.copyColumns(o, i, n)
			})
			l.doAt(copyRows, 0, l.a, append([]*ir.Expr{l.stage(n), l.full(n)}, ir.Map(c.engine.coordinates, joined(at, l.firstTerm(i)).Rewriter())...)...)
		})
	})
}

// firstTerm returns the axes of the sum at the start of the block's step i.
func (l pipeline) firstTerm(i *ir.Expr) ir.Bindings {
	term, _ := l.term(l.Schedule, times(l.LetIndex(ir.Add(l.first, i), l.steps(l.Schedule)), l.stepDepth()))
	return term
}

// copyColumns starts to fill the nth stage, with B's part of a tile's step i.
func (l pipeline) copyColumns(o tileOrigin, i, n *ir.Expr) {
	l.do(loop.MbarrierExpectTx, (l.rows+l.TileN)*rowBytes, l.full(n))
	place := plus(l.stage(n), l.TileM*rowBytes)
	if l.b == nil {
		l.doAt(loop.TMABulk, l.TileN*rowBytes, l.Memory(l.panels), l.panelOffset(o, ir.Add(l.first, i)), place, l.full(n))
		return
	}
	at := joined(family.Merged(l.Batch, o.batch), family.Merged(l.N, o.column), l.firstTerm(i))
	for column := 0; column < l.TileN; column += l.directColumns() {
		corner := ir.Map(l.direct.coordinates, at.Rewriter())
		corner[0] = plus(corner[0], column)
		l.doAt(loop.TMATile, 0, l.b, append([]*ir.Expr{plus(place, column*rowBytes), l.full(n)}, corner...)...)
	}
}

func (l pipeline) number(round, i *ir.Expr) *ir.Expr {
	if !l.persists {
		return i
	}
	return l.LetIndex(ir.Add(ir.Mul(round, l.count), i), ir.Int(maxNarrow))
}

func (l pipeline) consume() {
	release := func(n, cond *ir.Expr) {
		if l.reuses {
			l.when(ir.And(cond, ir.Eq(mod(l.id, l.thread.Wave), zero)), func() { l.do(loop.MbarrierArrive, 0, l.free(n)) })
		}
	}
	l.awaitPrevious()
	l.repeat(l.rounds, func(round *ir.Expr) {
		s := l.newShare(l.tile(round))
		s.prefetch()
		l.repeat(l.count, func(i *ir.Expr) {
			n := l.number(round, i)
			l.do(loop.MbarrierWait, 0, l.full(n), mod(l.lap(n), 2))
			s.multiplyStage(l.stage(n))
			l.do(loop.WGMMAWait, 1)
			release(plus(n, l.Stages-1), ir.Lt(zero, i))
		})
		l.do(loop.WGMMAWait, 0)
		release(l.number(round, plus(l.count, -1)), ir.Bool(l.persists))
		s.finish()
	})
}
