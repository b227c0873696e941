package matmul

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// tmaFeeder is Hopper's pipeline. One thread of an extra warp, the producer, has the Tensor Memory Accelerator fill the
// stages, as far ahead as they allow and across tiles. The other warps consume them.
type tmaFeeder struct {
	a, b *tensorMap // b is nil unless B can be fetched without packing
}

func (tmaFeeder) choose(s schedule.Schedule) schedule.Schedule {
	s.TMA = true
	return s
}

// fits requires a step for each block of a cluster.
func (tmaFeeder) fits(g tiling) bool { return !g.clustered() || g.steps().Min >= int64(g.s.Split) }

func (tmaFeeder) stageRange(g tiling) (least, most int) {
	tilesPerUnit := ix.CeilDiv(g.tileCount(), g.gpu().Units)
	return asyncStages(g.stepsPerBlock() * tilesPerUnit)
}

// tapLength is whole steps, since TMA cannot start a tap in the middle of one.
func (tmaFeeder) tapLength(c *Contraction) *ir.Expr {
	return ix.RoundUp(family.Size(c.operands.run), c.stepDepth())
}

func (f tmaFeeder) sourceOfB(g tiling) source {
	switch {
	case f.b == nil:
		return fromPacked
	case !f.b.transposed:
		return inPlaceAlongK
	case g.s.TileN%g.c.stepDepth() == 0: // it comes in squares
		return inPlaceTransposed
	}
	return fromPacked
}

// blocks makes the kernel persistent, unless its sums are split.
func (tmaFeeder) blocks(g tiling, parts *ir.Expr) *ir.Expr {
	if g.s.Split > 1 {
		return parts
	}
	return ir.Min(parts, ir.Int(g.gpu().Units*g.resident()))
}

func (tmaFeeder) extraWaves() int                          { return 1 }
func (tmaFeeder) extraSharedBytes(s schedule.Schedule) int { return mbarriersBytes(s.Stages) }
func (tmaFeeder) overhead() *target.FeedCosts              { return noOverhead }

func (f tmaFeeder) mainLoop(k *kernel) {
	t, p := k.t, f.newPipeline(k)
	producer := ir.Int(k.s.Threads / k.gpu().Wave)
	k.wave = t.Builtin(loop.WarpIndex, ix.Plus(producer, 1))
	t.When(ir.Eq(k.wave, producer), func() { t.InOneLane(p.prepare) })
	t.Do(loop.Barrier, 0)
	t.IfElse(ir.Lt(k.wave, producer), func() { t.Scoped(p.consume) }, func() {
		t.InOneLane(p.produce)
		if k.clustered() {
			t.Do(loop.ClusterWait, 0)
			t.Do(loop.ClusterArrive, 0)
		}
	})
}

// pipeline numbers the steps of all of a block's tiles in one sequence.
type pipeline struct {
	ring
	k                 *kernel
	maps              tmaFeeder
	a, b              *loop.Memory // the maps as parameters; b is nil if B is packed
	boxRows, boxWidth int          // the rows of A, and the columns of B, in one copy
	rounds            *ir.Expr     // how many tiles the block computes
	// persists is set if that may be more than one, and reuses if a stage may be filled twice.
	persists, reuses bool
}

func (f tmaFeeder) newPipeline(k *kernel) *pipeline {
	p := &pipeline{k: k, maps: f, rounds: ix.One}
	p.ring = ring{bytes: k.stageBytes(), stages: k.s.Stages, mbarriers: k.sharedBytes() - f.extraSharedBytes(k.s)}
	tiles, blocks := ir.Product(k.tiles), k.t.Kernel().Grid[0]
	p.persists = k.s.Split == 1 && blocks != tiles
	if p.persists {
		p.rounds = roundsOf(k.t, tiles)
	}
	p.reuses = p.persists || k.stepCount.Max > int64(k.s.Stages)

	// Rows that can never exist are left as they are: TMA is slower to fill one with zeros than to copy it.
	p.boxRows = int(min(int64(k.s.TileM), max(k.c.height.Max, 1)))
	p.a = p.parameter(f.a, p.boxRows)
	if k.packed == nil {
		p.boxWidth = k.s.TileN
		if f.b.transposed {
			p.boxWidth = k.c.stepDepth()
		}
		p.b = p.parameter(f.b, p.boxWidth)
	}
	return p
}

// parameter passes a map to the kernel. Each copy takes one step of the given number of rows.
func (p *pipeline) parameter(m *tensorMap, rows int) *loop.Memory {
	described := m.TensorMap
	described.Box = []int{p.k.c.stepDepth(), rows}
	if !m.isIm2col() {
		described.Box = append(described.Box, 1, 1)
	}
	return p.k.t.TensorMap(m.tensor, described)
}

// number returns the place in the sequence of a round's step i.
func (p *pipeline) number(round, i *ir.Expr) *ir.Expr {
	if !p.persists {
		return i
	}
	return p.k.t.LetIndex(ir.Add(ir.Mul(round, p.k.stepCount), i), ir.Int(passes.MaxNarrow))
}

func (p *pipeline) tile(round *ir.Expr) tileOrigin {
	k, t := p.k, p.k.t
	if !p.persists {
		return k.originOf(ix.Over(t.Block, k.s.Split))
	}
	number := ir.Add(t.Block, ir.Mul(round, t.Kernel().Grid[0]))
	return k.originOf(t.LetIndex(number, ir.Product(k.tiles)))
}

func (p *pipeline) prepare() {
	t, consumers := p.k.t, p.k.s.Threads/p.k.gpu().Wave
	t.DoAt(loop.PrefetchTensorMap, 0, p.a)
	if p.b != nil {
		t.DoAt(loop.PrefetchTensorMap, 0, p.b)
	}
	for stage := range p.k.s.Stages {
		t.Do(loop.MbarrierInit, 1, p.full(ir.Int(stage)))
		if p.reuses {
			t.Do(loop.MbarrierInit, consumers, p.empty(ir.Int(stage)))
		}
	}
	t.Do(loop.FenceProxyAsync, 0)
}

func (p *pipeline) produce() {
	k, t := p.k, p.k.t
	early := 0 // steps of weights, which need not wait for the previous kernel
	if k.packed != nil && k.packed.IsConstant() {
		early = min(k.s.Stages, int(k.steps().Min)/k.s.Split)
	}
	first := p.tile(ix.Zero)
	for i := range early {
		p.copyB(first, ir.Int(i), ir.Int(i))
	}
	t.AwaitPrevious()
	t.Repeat(p.rounds, func(round *ir.Expr) {
		origin := p.tile(round)
		t.Repeat(k.stepCount, func(i *ir.Expr) {
			n := p.number(round, i)
			t.When(ir.Le(ir.Int(early), n), func() {
				if p.reuses {
					p.awaitEmpty(t, n)
				}
				p.copyB(origin, i, n)
			})
			p.copyA(origin, i, n)
		})
	})
}

// firstTerm returns the axes of the sum at the start of the block's step i.
func (p *pipeline) firstTerm(i *ir.Expr) ir.Bindings {
	step := p.k.t.LetIndex(ir.Add(p.k.firstStep, i), p.k.steps())
	term, _ := p.k.term(ix.Times(step, p.k.c.stepDepth()))
	return term
}

// copyA completes the nth stage with A's part of a tile's step i.
func (p *pipeline) copyA(origin tileOrigin, i, n *ir.Expr) {
	k, mode := p.k, loop.TMATile
	if p.maps.a.isIm2col() {
		mode = loop.TMAIm2col
	}
	at := ix.Joined(k.c.rowAt(origin.batch, origin.row), p.firstTerm(i))
	corner := ir.Map(p.maps.a.coordinates, at.Rewriter())
	k.t.DoAt(mode, 0, p.a, append([]*ir.Expr{p.stage(n), p.full(n)}, corner...)...)
}

// copyB starts to fill the nth stage, with B's part of a tile's step i.
func (p *pipeline) copyB(origin tileOrigin, i, n *ir.Expr) {
	k, t, def := p.k, p.k.t, p.k.c.def
	t.Do(loop.MbarrierExpectTx, (p.boxRows+k.s.TileN)*rowBytes, p.full(n))
	place := ix.Plus(p.stage(n), k.s.TileM*rowBytes)
	if p.b == nil {
		from := k.packedOffset(origin, ir.Add(k.firstStep, i))
		t.DoAt(loop.TMABulk, k.s.TileN*rowBytes, t.Memory(k.packed), from, place, p.full(n))
		return
	}
	at := ix.Joined(family.Merged(def.Batch, origin.batch), family.Merged(def.N, origin.column), p.firstTerm(i))
	for column := 0; column < k.s.TileN; column += p.boxWidth {
		corner := ir.Map(p.maps.b.coordinates, at.Rewriter())
		corner[0] = ix.Plus(corner[0], column)
		t.DoAt(loop.TMATile, 0, p.b, append([]*ir.Expr{ix.Plus(place, column*rowBytes), p.full(n)}, corner...)...)
	}
}

// consume keeps one multiplication in flight, and so releases each stage one step late.
func (p *pipeline) consume() {
	k, t := p.k, p.k.t
	release := func(n, cond *ir.Expr) {
		if p.reuses {
			p.release(t, n, cond)
		}
	}
	t.AwaitPrevious()
	t.Repeat(p.rounds, func(round *ir.Expr) {
		s := k.newShare(p.tile(round))
		s.prefetch()
		t.Repeat(k.stepCount, func(i *ir.Expr) {
			n := p.number(round, i)
			p.awaitFull(t, n)
			s.multiply(p.stage(n))
			k.c.multiplier.await(t, 1)
			release(ix.Plus(n, k.s.Stages-1), ir.Lt(ix.Zero, i))
		})
		k.c.multiplier.await(t, 0)
		release(p.number(round, ix.Plus(k.stepCount, -1)), ir.Bool(p.persists))
		s.finish()
	})
}
