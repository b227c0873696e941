package nest

import (
	"math/bits"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/loopnest"
)

const (
	// maxInFlight bounds the elements of tiles that a thread has in registers, on their way to shared memory.
	maxInFlight = 32
	// A compute unit's 32-bit registers, and what a thread with a large tile of sums needs beside them.
	unitRegisters, workingRegisters = 65536, 64
)

type gpuMachine struct {
	*plan
	thread *simt.Thread
}

func newGPU(p *plan) (machine, *loop.Builder) {
	problem := simt.Problem{Tensor: p.nest.Tensor, Func: p.fn, GPU: p.target.GPU, Indices: simt.IndexWidth(p.nest.Tensor)}
	for _, t := range p.absorbed {
		problem.Indices = min(problem.Indices, simt.IndexWidth(t))
	}
	if p.nest.Overreaches { // the limits on its tensors then do not bound its indices
		problem.Indices = loop.NarrowProved
	}
	m := gpuMachine{p, problem.Start(family, ir.Product(extents(p.tasks)), p.blockSize())}

	// Left to itself, the toolchain spends on a large tile the registers that would let a second block hide its waits.
	if sums := p.slotCount() * len(p.sums); sums >= workingRegisters && !p.deep && p.nest.Tensor.Type.Size() <= simt.WordBytes {
		resident := unitRegisters / (max(p.blockSize(), p.target.GPU.Wave) * (sums + workingRegisters))
		if min(resident, p.target.GPU.Room(int(bytesOf(p.arrays)))) >= 2 {
			m.thread.Kernel().Resident = 2
		}
	}
	return m, m.thread.Builder
}

func (m gpuMachine) launch(body func(tasks, threads ir.Bindings)) {
	m.thread.AwaitPrevious()
	body(unflatten(m.thread.Builder, m.thread.Block, m.tasks), unflatten(m.thread.Builder, m.thread.ID, m.threads))
}

func (m gpuMachine) evaluate(exprs []*ir.Expr, done func([]*ir.Expr)) {
	m.thread.Scoped(func() { done(m.thread.Evaluate(exprs...)) })
}

func (m gpuMachine) write(stores []simt.Store) { m.thread.Scoped(func() { m.thread.Write(stores) }) }

func (gpuMachine) anticipate(ir.Bindings) {}

func (m gpuMachine) barrier() { m.thread.Do(loop.Barrier, 0) }

// share is how a block's threads divide a tile: each takes a run of elements in each of some rounds.
type share struct{ run, runs, rounds int }

func (p *plan) shareOf(t *tile) share {
	run := ix.PowerOfTwoDividing(ix.Last(t.axes).extent(), simt.ChunkBytes/t.Operand.Type.Size())
	runs := int(ir.Product(ir.Extents(t.variables())).Min) / run
	return share{run, runs, ix.CeilDiv(runs, max(p.blockSize(), 1))}
}

// fetchesAhead reports whether each turn of a step loads the next one's tiles into registers, while it computes.
func (p *plan) fetchesAhead(s *step) bool {
	elements := 0
	for _, t := range s.tiles {
		elements += p.shareOf(t).run * p.shareOf(t).rounds
	}
	return s.Mode == loopnest.Serial && s.Extent().Max > 1 && elements > 0 && elements <= maxInFlight
}

// copies returns a thread's stores to a tile in one round.
func (m gpuMachine) copies(t *tile, round *ir.Expr, at ir.Bindings) []simt.Store {
	s := m.shareOf(t)
	number := ir.MulAdd(round, m.blockSize(), m.thread.ID)
	element := ix.InRuns(t.variables(), s.run, m.thread.Clamp(number, ir.Int(s.runs)))
	store := simt.Store{To: t.buffer, Offset: t.offset(), Value: t.padded(), Guard: ix.Always}
	return ix.Sequence(s.run, func(i int) simt.Store { return store.At(ix.Joined(at, element(i)), ir.Lt(number, ir.Int(s.runs))) })
}

// allCopies returns those of every round.
func (m gpuMachine) allCopies(tiles []*tile, at ir.Bindings) (stores []simt.Store) {
	for _, t := range tiles {
		for round := range m.shareOf(t).rounds {
			stores = append(stores, m.copies(t, ir.Int(round), at)...)
		}
	}
	return stores
}

func (m gpuMachine) stage(tiles []*tile, at ir.Bindings) {
	if len(tiles) == 0 {
		return
	}
	if tiles[0].depth > 0 { // the turn before may still be reading
		m.barrier()
	}
	for _, t := range tiles {
		if s := m.shareOf(t); s.run*s.rounds <= maxInFlight {
			m.write(m.allCopies([]*tile{t}, at))
		} else {
			m.thread.For(ir.Int(s.rounds), func(round *ir.Expr) { m.write(m.copies(t, round, at)) })
		}
	}
	m.barrier()
}

func (m gpuMachine) repeat(s *step, turns *ir.Expr, at ir.Bindings, body func(turn *ir.Expr)) {
	t := m.thread
	in := func(turn *ir.Expr) ir.Bindings { return ix.Joined(at, ir.Bindings{s.Var: turn}) }
	if !m.fetchesAhead(s) {
		t.Range(ix.Zero, turns, s.Extent(), 0, func(turn *ir.Expr) {
			m.stage(s.tiles, in(turn))
			body(turn)
		})
		return
	}

	var ahead []*ir.Expr
	for _, tile := range s.tiles {
		for range m.shareOf(tile).run * m.shareOf(tile).rounds {
			ahead = append(ahead, t.Mutable(ir.Number(tile.Operand.Type, 0)))
		}
	}
	fetch := func(turn *ir.Expr) {
		t.If(ir.Lt(turn, turns), func() {
			stores := m.allCopies(s.tiles, in(t.LetIndex(turn, s.Extent())))
			m.evaluate(ir.Map(stores, func(s simt.Store) *ir.Expr { return s.Value }), func(values []*ir.Expr) { set(t.Builder, ahead, values) })
		})
	}
	// Tiles that alternate were last read two turns ago, and every thread has passed a barrier since.
	alternates := s.tiles[0].start.Uses(s.Var)
	if fetch(ix.Zero); alternates && s.tiles[0].depth > 1 {
		m.barrier()
	}
	t.Range(ix.Zero, turns, s.Extent(), 1, func(turn *ir.Expr) {
		if !alternates {
			m.barrier()
		}
		stores := m.allCopies(s.tiles, in(turn))
		for i := range stores {
			stores[i].Value = ahead[i]
		}
		m.write(stores)
		m.barrier()
		fetch(ix.Plus(turn, 1))
		body(turn)
	})
}

// teammates is the threads of one loop that share a sum: count of them, spacing apart.
type teammates struct{ spacing, count int }

// teammates returns the bits of a lane's number across which a wave combines its sums, and the threads left after that.
func (p *plan) teammates() (shuffled []int, rest []teammates) {
	spacing := 1
	for _, l := range slices.Backward(p.threads) {
		mates := teammates{spacing, int(l.Extent().Min)}
		if spacing *= mates.count; !l.Reduces {
			continue
		}
		wave := p.target.GPU.Wave
		for p.blockSize()%wave == 0 && bits.OnesCount(uint(mates.spacing)) == 1 && mates.spacing < wave && mates.count%2 == 0 {
			shuffled, mates = append(shuffled, mates.spacing), teammates{2 * mates.spacing, mates.count / 2}
		}
		if mates.count > 1 {
			rest = append(rest, mates)
		}
	}
	return shuffled, rest
}

// exchanges reports whether threads combine their sums through shared memory.
func (p *plan) exchanges() bool {
	_, rest := p.teammates()
	return len(rest) > 0
}

func (m gpuMachine) combine(s *sum, own partial) partial {
	t := m.thread
	shuffled, rest := m.teammates()
	for _, bit := range shuffled {
		s.add(t.Builder, own, ir.Map(own, func(part *ir.Expr) *ir.Expr { return t.ShuffleXor(part, bit) }))
	}
	for _, mates := range rest {
		m.barrier()
		s.store(t.Builder, t.ID, own)
		m.barrier()
		member := ix.Mod(ix.Over(t.ID, mates.spacing), mates.count)
		t.If(ir.Eq(member, ix.Zero), func() {
			t.Range(ix.One, ir.Int(mates.count), ir.Int(mates.count), 0, func(other *ir.Expr) {
				s.add(t.Builder, own, s.load(ir.MulAdd(other, mates.spacing, t.ID)))
			})
		})
	}
	return own
}
