package gpu

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// transfer is a chunk on its way to shared memory, which is zeros unless inside.
type transfer struct {
	from                  *ir.Tensor
	offset, inside, place *ir.Expr
	wanted                *ir.Expr // whether this thread has such a chunk at all
}

// feedByThreads writes the main loop in which every thread both copies operands and multiplies.
func (p *product) feedByThreads() {
	o := p.originOf(over(p.block, p.Split))
	transfers, s := p.transfers(o), p.newShare(o)
	stage := func(i *ir.Expr) *ir.Expr { return times(mod(i, p.Stages), stageBytes(p.Schedule)) }
	p.awaitPrevious()
	if p.thread.AsyncCopy {
		p.copyAsynchronously(s, transfers, stage)
	} else {
		p.copyThroughRegisters(s, transfers, stage)
	}
	s.finish()
}

// transfers returns a function that lists this thread's chunks of one of the block's steps.
func (p *product) transfers(o tileOrigin) func(i *ir.Expr) []transfer {
	c := p.contraction
	line, chunk, apart := over(p.id, rowChunks), mod(p.id, rowChunks), p.Threads/rowChunks
	rows := sequence(ceilDiv(p.TileM, apart), func(i int) ir.Bindings {
		index := ir.Unflatten(p.clamp(plus(ir.Add(o.row, line), i*apart), c.height), ir.Extents(c.M))
		if len(c.taps) > 0 { // the window needs each of them at every step
			index = sequence(len(index), func(axis int) *ir.Expr { return p.LetIndex(index[axis], c.M[axis].Extent) })
		}
		return joined(family.Merged(c.Batch, o.batch), ir.Bind(c.M, index))
	})
	return func(i *ir.Expr) (all []transfer) {
		step := p.LetIndex(ir.Add(p.first, i), c.steps(p.Schedule))
		term, exists := c.term(p.Schedule, times(ir.MulAdd(step, rowChunks, chunk), c.chunk()))
		for i, row := range rows {
			at, line := joined(row, term).Rewriter(), plus(line, i*apart)
			place := ir.MulAdd(line, rowBytes, times(swizzled(chunk, line), chunkBytes))
			inside := ir.And(exists, at(c.a.Guard))
			if c.AsyncCopy { // zeros cost nothing there, and reading one row many times over does
				inside = ir.And(inside, ir.Lt(ir.Add(o.row, line), c.height))
			}
			all = append(all, transfer{c.a.Load.Tensor, at(c.a.Address()), p.flatten(inside), place, ir.Lt(line, ir.Int(p.TileM))})
		}
		for first := 0; first < p.TileN*rowChunks; first += p.Threads {
			number := plus(p.id, first)
			wanted := ir.Lt(number, ir.Int(p.TileN*rowChunks))
			place := ir.MulAdd(number, chunkBytes, ir.Int(p.TileM*rowBytes))
			all = append(all, transfer{p.panels, ir.MulAdd(number, c.chunk(), p.panelOffset(o, step)), wanted, place, wanted})
		}
		return all
	}
}

// copyAsynchronously keeps the copies of Stages-1 steps in flight.
func (p *product) copyAsynchronously(s *share, transfers func(*ir.Expr) []transfer, stage func(*ir.Expr) *ir.Expr) {
	start := func(i *ir.Expr) {
		p.when(ir.Lt(i, p.count), func() {
			for _, t := range transfers(i) {
				p.If(t.wanted, func() {
					p.doAt(loop.CopyAsync, 0, p.Memory(t.from), ir.Select(t.inside, t.offset, zero), ir.Add(stage(i), t.place), t.inside)
				})
			}
		})
		p.do(loop.CopyAsyncCommit, 0)
	}
	ahead := max(p.Stages-1, 1)
	for i := range ahead {
		start(ir.Int(i))
	}
	s.prefetch()
	p.repeat(p.count, func(i *ir.Expr) {
		p.do(loop.CopyAsyncWait, ahead-1)
		if !p.warpgroups() {
			p.do(loop.Barrier, 0)
			start(plus(i, ahead))
			s.multiplyStage(stage(i))
			return
		}
		p.do(loop.FenceProxyAsync, 0)
		p.do(loop.Barrier, 0)
		s.multiplyStage(stage(i))
		start(plus(i, ahead))
		p.do(loop.WGMMAWait, 0)
	})
}

// copyThroughRegisters loads the next step's operands while this one's are multiplied.
func (p *product) copyThroughRegisters(s *share, transfers func(*ir.Expr) []transfer, stage func(*ir.Expr) *ir.Expr) {
	load := func(i *ir.Expr) (store func()) {
		all := transfers(i)
		chunks := ir.Map(all, func(t transfer) []*ir.Expr {
			return p.loadWords(t.from, t.offset, ir.And(t.inside, ir.Lt(i, p.count)), chunkWords)
		})
		return func() {
			for j, t := range all {
				p.If(t.wanted, func() { p.storeShared(ir.Add(stage(i), t.place), chunks[j]) })
			}
			p.do(loop.Barrier, 0)
		}
	}
	load(zero)()
	if p.count.Is(1) {
		s.multiplyStage(zero)
		return
	}
	p.repeat(p.count, func(i *ir.Expr) {
		store := load(plus(i, 1))
		if s.multiplyStage(stage(i)); p.Stages == 1 {
			p.do(loop.Barrier, 0)
		}
		store()
	})
}
