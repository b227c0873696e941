package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// threadFeeder has every thread both copy operands and multiply. It uses cp.async where the GPU has that.
type threadFeeder struct{ costs *target.FeedCosts }

func (threadFeeder) choose(s schedule.Schedule) schedule.Schedule {
	s.TMA = false
	return s
}

func (threadFeeder) fits(g tiling) bool {
	const maxHeldChunks = 8 // in a thread's registers, on their way to shared memory
	return g.gpu().AsyncCopy || g.chunksPerThread() <= maxHeldChunks
}

func (threadFeeder) stageRange(g tiling) (least, most int) {
	if !g.gpu().AsyncCopy {
		return 1, 2
	}
	if g.c.narrow != nil { // its codes are fetched one step ahead, however many stages there are
		return asyncStages(min(g.stepsPerBlock()+1, minAsyncStages+1))
	}
	return asyncStages(g.stepsPerBlock() + 1)
}

func (threadFeeder) tapLength(c *Contraction) *ir.Expr        { return family.Size(c.operands.run) }
func (threadFeeder) blocks(_ tiling, parts *ir.Expr) *ir.Expr { return parts }
func (threadFeeder) extraWaves() int                          { return 0 }
func (threadFeeder) extraSharedBytes(schedule.Schedule) int   { return 0 }
func (f threadFeeder) overhead() *target.FeedCosts            { return f.costs }

func (threadFeeder) sourceOfB(g tiling) source {
	if g.c.narrow != nil {
		return fromCodes
	}
	return fromPacked
}

func (threadFeeder) mainLoop(k *kernel) {
	origin := k.originOf(ix.Over(k.t.Block, k.s.Split))
	copier := newCopier(k, origin)
	s := k.newShare(origin)
	k.t.AwaitPrevious()
	if k.gpu().AsyncCopy {
		copier.asynchronously(s)
	} else {
		copier.throughRegisters(s)
	}
	s.finish()
}

// copier is one thread's part in copying a tile's operands. Of A it takes the same chunk of several rows.
type copier struct {
	k               *kernel
	origin          tileOrigin
	firstRow, chunk *ir.Expr
	apart           int           // the distance between its rows
	rows            []ir.Bindings // the batch and M at each
	decoder         decoder
}

func newCopier(k *kernel, origin tileOrigin) *copier {
	t, def := k.t, k.c.def
	p := &copier{k: k, origin: origin, firstRow: ix.Over(t.ID, rowChunks), chunk: ix.Mod(t.ID, rowChunks), apart: k.s.Threads / rowChunks}
	p.decoder = newDecoder(k, origin)
	p.rows = ix.Sequence(ix.CeilDiv(k.s.TileM, p.apart), func(i int) ir.Bindings {
		row := t.Clamp(ix.Plus(ir.Add(origin.row, p.firstRow), i*p.apart), k.c.height)
		index := ir.Unflatten(row, ir.Extents(def.M))
		if len(k.c.operands.taps) > 0 { // the window needs each of them at every step
			index = t.LetIndices(index, ir.Extents(def.M))
		}
		return ix.Joined(family.Merged(def.Batch, origin.batch), ir.Bind(def.M, index))
	})
	return p
}

// transfer is a chunk on its way to a place in a stage, which gets zeros unless inside.
type transfer struct {
	from                  *ir.Tensor
	offset, inside, place *ir.Expr
	wanted                *ir.Expr // whether this thread has such a chunk at all
}

// transfers lists this thread's chunks of the block's step i.
func (p *copier) transfers(i *ir.Expr) []transfer {
	step := p.k.t.LetIndex(ir.Add(p.k.firstStep, i), p.k.steps())
	if p.k.packed == nil {
		return p.transfersOfA(step)
	}
	return slices.Concat(p.transfersOfA(step), p.transfersOfB(step))
}

func (p *copier) transfersOfA(step *ir.Expr) (all []transfer) {
	k, a := p.k, p.k.c.operands.a
	term, exists := k.term(ix.Times(ir.MulAdd(step, rowChunks, p.chunk), k.c.chunkDepth()))
	for i, axes := range p.rows {
		at, row := ix.Joined(axes, term).Rewriter(), ix.Plus(p.firstRow, i*p.apart)
		inside := ir.And(exists, at(a.Guard))
		if k.gpu().AsyncCopy { // zeros cost nothing there, and reading one row many times over does
			inside = ir.And(inside, ir.Lt(ir.Add(p.origin.row, row), k.c.height))
		}
		all = append(all, transfer{
			from: a.Load.Tensor, offset: at(a.Address()), inside: k.t.Flatten(inside),
			place: k.placeOf(p.chunk, row), wanted: ir.Lt(row, ir.Int(k.s.TileM)),
		})
	}
	return all
}

func (p *copier) transfersOfB(step *ir.Expr) (all []transfer) {
	k, chunks := p.k, p.k.s.TileN*rowChunks
	for first := 0; first < chunks; first += k.s.Threads {
		number := ix.Plus(k.t.ID, first)
		wanted := ir.Lt(number, ir.Int(chunks))
		all = append(all, transfer{
			from: k.packed, offset: ir.MulAdd(number, k.c.chunkDepth(), k.packedOffset(p.origin, step)), inside: wanted,
			place: k.packedPlace(number), wanted: wanted,
		})
	}
	return all
}

// asynchronously keeps the copies of Stages-1 steps in flight.
func (p *copier) asynchronously(s *share) {
	k, t := p.k, p.k.t
	start := func(i *ir.Expr) {
		t.When(ir.Lt(i, k.stepCount), func() {
			for _, x := range p.transfers(i) {
				t.If(x.wanted, func() {
					from, to := ir.Select(x.inside, x.offset, ix.Zero), ir.Add(k.stage(i), x.place)
					t.DoAt(loop.CopyAsync, 0, t.Memory(x.from), from, to, x.inside)
				})
			}
		})
		t.Do(loop.CopyAsyncCommit, 0)
	}
	ahead := max(k.s.Stages-1, 1)
	for i := range ahead {
		start(ir.Int(i))
	}
	decode := p.decoder.pipelined(ahead)
	s.prefetch()
	t.Repeat(k.stepCount, func(i *ir.Expr) {
		t.Do(loop.CopyAsyncWait, ahead-1)
		k.c.multiplier.multiplyBeside(s, k.stage(i), func() {
			start(ix.Plus(i, ahead))
			decode(ix.Plus(i, ahead))
		})
	})
}

// throughRegisters loads the next turn's operands while this one's are multiplied.
func (p *copier) throughRegisters(s *share) {
	k, t := p.k, p.k.t
	stepsOf := func(turn *ir.Expr) []*ir.Expr {
		return ix.Sequence(k.stepsPerTurn(), func(i int) *ir.Expr { return ir.MulAdd(turn, k.stepsPerTurn(), ir.Int(i)) })
	}
	load := func(turn *ir.Expr) (putAll func()) {
		puts := ir.Map(stepsOf(turn), p.load)
		return func() {
			for _, put := range puts {
				put()
			}
			t.Do(loop.Barrier, 0)
		}
	}
	multiply := func(turn *ir.Expr) {
		for _, i := range stepsOf(turn) {
			s.multiply(k.stage(i))
		}
	}
	putFirst, turns := load(ix.Zero), ix.Covering(k.stepCount, k.stepsPerTurn())
	if k.isPadded() { // cooperative matrices leave registers to spare
		s.prefetch()
	}
	putFirst()
	if turns.Is(1) {
		multiply(ix.Zero)
		return
	}
	t.Repeat(turns, func(turn *ir.Expr) {
		putNext := load(ix.Plus(turn, 1))
		multiply(turn)
		if k.s.Stages == 1 {
			t.Do(loop.Barrier, 0)
		}
		putNext()
	})
}

// load starts the loads of the block's step i, and returns what puts them in its stage. A step past the last is zeros.
func (p *copier) load(i *ir.Expr) (put func()) {
	k, t := p.k, p.k.t
	all := p.transfers(i)
	chunks := ir.Map(all, func(x transfer) []*ir.Expr {
		return t.LoadWords(x.from, x.offset, ir.And(x.inside, ir.Lt(i, k.stepCount)), simt.ChunkWords)
	})
	codes := p.decoder.fetch(i)
	return func() {
		p.decoder.put(i, codes)
		for j, x := range all {
			t.If(x.wanted, func() { t.StoreShared(ir.Add(k.stage(i), x.place), chunks[j]) })
		}
	}
}
