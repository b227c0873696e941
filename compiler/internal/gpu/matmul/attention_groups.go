package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// On Hopper a block takes TileM queries, 64 for each warpgroup. One thread of another warpgroup has TMA fetch them, and
// then their keys and values, TileN to a turn. A warpgroup starts the next turn's scores and the last turn's second product
// together, and takes the exponentials while the second is still under way.

// A panel is the part of some rows that fills one swizzled row of shared memory each. Values come in squares of it.
const (
	panelWidth  = rowBytes / 2
	squareBytes = panelWidth * rowBytes
)

func panelsOf(size *ir.Expr) int { return ix.CeilDiv(int(size.Max), panelWidth) }

// suitsWarpgroups reports whether their tiles would be mostly filled.
func (a *attention) suitsWarpgroups() bool {
	p := a.problem
	return 2*a.depth.Max > panelWidth && 2*p.Estimate(a.queries) > groupRows && 2*p.Estimate(a.keys) > panelWidth
}

func (a *attention) groupSchedules() (all []schedule.Schedule) {
	const besideSums = 48 // registers
	if a.mma == nil || !a.problem.GPU.Hopper || a.depth.HasSize() {
		return nil
	}
	for _, groups := range []int{2, 1, 3} {
		for _, keys := range []int{2 * panelWidth, panelWidth} {
			for _, stages := range []int{3, 2} {
				s := schedule.Schedule{TileM: groups * groupRows, TileN: keys, Threads: groups * groupThreads, Stages: stages, TMA: true}
				g := a.newGroups(s)
				sums := (panelsOf(a.width)*panelWidth + keys + keys/2) * groupRows / groupThreads // and the weights, as halves
				if _, each := g.registers(); a.problem.GPU.Room(g.sharedBytes()) >= g.resident() && sums+besideSums <= each {
					all = append(all, s)
				}
			}
		}
	}
	return simt.CheapestFirst(all, a.groupCycles)
}

// groupCycles estimates the time of the busiest compute unit, in the multiplications that a key and a warpgroup take.
func (a *attention) groupCycles(s schedule.Schedule) float64 {
	const keysPerTurn, keysPerTile = 24, 160 // as many take as long as beginning one
	p, g := a.problem, a.newGroups(s)
	tiles := p.Estimate(family.Size(a.heads)) * ix.CeilDiv(p.Estimate(a.queries), s.TileM)
	turns := ix.CeilDiv(p.Estimate(a.keys), s.TileN)
	together := min(ix.CeilDiv(tiles, p.GPU.Units), g.resident()) * s.TileM / groupRows
	rounds := ix.CeilDiv(tiles, p.GPU.Units*g.resident())
	return float64(rounds*(keysPerTile+turns*(s.TileN+keysPerTurn))) * (float64(together) + p.GPU.Costs.Warpgroup.IdleAttentionGroups)
}

// groups is the kernel in the making.
type groups struct {
	*attention
	s schedule.Schedule
	t *simt.Thread
	// Each operand has a ring of stages in shared memory.
	queryRing, keyRing, valueRing ring
	limits                        reach
	tiles                         []*ir.Expr // the heads, and the tiles of each one's queries
}

func (a *attention) newGroups(s schedule.Schedule) *groups {
	g := &groups{attention: a, s: s, tiles: []*ir.Expr{family.Size(a.heads), ix.Covering(a.queries, s.TileM)}}
	g.queryRing = ring{bytes: panelsOf(a.depth) * s.TileM * rowBytes, stages: s.Stages - 1}
	g.keyRing = ring{bytes: panelsOf(a.depth) * s.TileN * rowBytes, stages: s.Stages}
	g.valueRing = ring{bytes: panelsOf(a.width) * s.TileN * rowBytes, stages: s.Stages}
	end := 0
	for _, r := range g.rings() {
		r.place, end = end, end+r.stages*r.bytes
	}
	for _, r := range g.rings() {
		r.mbarriers, end = end, end+mbarriersBytes(r.stages)
	}
	return g
}

func (g *groups) rings() []*ring { return []*ring{&g.queryRing, &g.keyRing, &g.valueRing} }

func (g *groups) sharedBytes() int { return g.valueRing.mbarriers + mbarriersBytes(g.valueRing.stages) }

// resident returns how many blocks share a compute unit, so that one warpgroup multiplies while another does not.
func (g *groups) resident() int { return ix.CeilDiv(2*groupThreads, g.s.Threads) }

// registers returns how many each thread of the producer's warpgroup keeps, and how many each other then has.
func (g *groups) registers() (producer, consumer int) {
	const leastForProducer = 32
	consumers := g.s.Threads / groupThreads
	atLaunch := wholeGrains(g.problem.GPU.Registers / g.resident() / (consumers + 1))
	inAll := atLaunch * (consumers + 1)
	consumer = wholeGrains((inAll - leastForProducer) / consumers)
	return inAll - consumers*consumer, consumer
}

func (a *attention) lowerInGroups(s schedule.Schedule) []*loop.Kernel {
	g := a.newGroups(s)
	g.limits = a.reach()
	blocks := ir.Product(g.tiles)
	if !g.limits.isLimited() { // all tiles take as long, so a block may as well take several, and fetch ahead across them
		blocks = ir.Min(blocks, ir.Int(a.problem.GPU.Units*g.resident()))
	}
	t := a.start(blocks, s.Threads+groupThreads)
	g.t, t.Kernel().Resident = t, g.resident()
	t.UseShared(g.sharedBytes())
	produce := g.producer()
	consumers := ir.Int(s.Threads / a.problem.GPU.Wave)
	wave := t.Builtin(loop.WarpIndex, ix.Plus(consumers, groupWarps))
	asProducer := func(body func()) { t.When(ir.Eq(wave, consumers), func() { t.InOneLane(body) }) }
	asProducer(g.prepare)
	t.Do(loop.Barrier, 0)
	t.AwaitPrevious()
	forProducer, forConsumer := g.registers()
	t.IfElse(ir.Lt(wave, consumers), func() {
		t.Do(loop.RaiseRegisters, forConsumer)
		isLast := ir.Le(ix.Plus(consumers, -groupWarps), wave)
		t.When(ir.And(ir.Bool(g.takeTurns()), isLast), func() { t.Do(loop.NamedArrive, 2*groupThreads, ix.One) })
		t.Scoped(func() { g.eachTile(func(at groupTile) { g.consume(at, t.NameIndex(t.Eval(wave), consumers)) }) })
	}, func() {
		t.Do(loop.LowerRegisters, forProducer)
		asProducer(func() { g.eachTile(produce) })
	})
	if a.keys.Min > 0 {
		return []*loop.Kernel{t.Kernel()}
	}
	zeros := a.overResult(resultOf(a.output).At(ir.Bindings{a.output.Sum: ir.Number(a.output.Sum.Type, 0)}, ix.Always))
	t.Kernel().OnlyWhen(ir.Lt(ix.Zero, a.keys)) // a tensor map cannot be empty
	zeros.OnlyWhen(ir.Eq(a.keys, ix.Zero))
	return []*loop.Kernel{t.Kernel(), zeros}
}

func (g *groups) prepare() {
	for _, r := range g.rings() {
		for stage := range r.stages {
			g.t.Do(loop.MbarrierInit, 1, r.full(ir.Int(stage)))
			g.t.Do(loop.MbarrierInit, g.s.Threads/g.problem.GPU.Wave, r.empty(ir.Int(stage)))
		}
	}
	g.t.Do(loop.FenceProxyAsync, 0)
}

// groupTile is one of a block's tiles of queries.
type groupTile struct {
	round, head, top *ir.Expr
	// It takes turns of keys, at least one, from firstTurn. The block's earlier tiles took earlierTurns.
	firstTurn, turns, earlierTurns *ir.Expr
}

// firstKey returns that of the tile's ith turn.
func (g *groups) firstKey(at groupTile, i *ir.Expr) *ir.Expr {
	return ix.Times(ir.Add(at.firstTurn, i), g.s.TileN)
}

func (g *groups) eachTile(body func(groupTile)) {
	t, count, blocks := g.t, ir.Product(g.tiles), g.t.Kernel().Grid[0]
	rounds, allTurns := ix.One, ix.Covering(g.keys, g.s.TileN)
	if blocks != count {
		rounds = roundsOf(t, count)
	}
	t.Repeat(rounds, func(round *ir.Expr) {
		index := ir.Unflatten(t.LetIndex(ir.Add(ir.Mul(round, blocks), t.Block), count), g.tiles)
		lastFirst := ir.Sub(ix.Plus(g.tiles[1], -1), index[1]) // under a causal mask they take longest
		at := groupTile{round: round, head: t.LetIndex(index[0], g.tiles[0]), top: ix.Times(t.LetIndex(lastFirst, g.tiles[1]), g.s.TileM)}
		at.firstTurn, at.turns, at.earlierTurns = ix.Zero, allTurns, t.LetIndex(ir.Mul(round, allTurns), ir.Int(passes.MaxNarrow))
		if g.limits.isLimited() {
			seen, _ := g.limits.ofRows(t, at.head, at.top, g.s.TileM)
			at.firstTurn = t.Clamp(ix.Over(seen.start, g.s.TileN), allTurns)
			at.turns = t.LetIndex(ir.Max(ir.Sub(ix.Covering(seen.end, g.s.TileN), at.firstTurn), ix.One), ix.Plus(allTurns, 1))
		}
		body(at)
	})
}

// producer passes the tensor maps to the kernel, and returns what fetches a tile's operands.
func (g *groups) producer() func(groupTile) {
	t := g.t
	// fetcher returns what fills the nth stage of a ring with rows from first, in boxes of the given height.
	fetcher := func(r ring, value, row *ir.Expr, across []*ir.Expr, height int) func(at groupTile, n, first *ir.Expr) {
		m, panels := g.tensorMapOf(value, row, across), panelsOf(family.Size(across))
		m.Box = []int{panelWidth, height, 1, 1}
		parameter := t.TensorMap(m.tensor, m.TensorMap)
		return func(at groupTile, n, first *ir.Expr) {
			r.awaitEmpty(t, n)
			t.Do(loop.MbarrierExpectTx, r.bytes, r.full(n))
			outer := ir.Map(m.coordinates[2:], family.Merged(g.heads, at.head).Rewriter())
			for box := range r.bytes / (height * rowBytes) {
				place := ix.Plus(r.stage(n), box*height*rowBytes)
				column, top := ir.Int(box%panels*panelWidth), ix.Plus(first, box/panels*height)
				t.DoAt(loop.TMATile, 0, parameter, slices.Concat([]*ir.Expr{place, r.full(n), column, top}, outer)...)
			}
		}
	}
	queries := fetcher(g.queryRing, g.q, g.query, g.terms, g.s.TileM)
	keys := fetcher(g.keyRing, g.k, g.key, g.terms, g.s.TileN)
	values := fetcher(g.valueRing, g.output.B.Value(), g.key, g.output.N, panelWidth)
	return func(at groupTile) {
		queries(at, at.round, at.top)
		t.Repeat(at.turns, func(i *ir.Expr) {
			keys(at, ir.Add(at.earlierTurns, i), g.firstKey(at, i))
			values(at, ir.Add(at.earlierTurns, i), g.firstKey(at, i))
		})
	}
}

// tensorMapOf describes an operand as a matrix for each head. If it is not stored so, the map is of a copy.
func (g *groups) tensorMapOf(value, row *ir.Expr, across []*ir.Expr) *tensorMap {
	heads := slices.DeleteFunc(slices.Clone(g.heads), func(v *ir.Expr) bool { return !value.Uses(v) })
	if o, ok := family.AsOperand(value); ok && o.Load.Type == g.types.A {
		if m := matricesOf(o, across, row, heads); m != nil {
			return m
		}
	}
	rows, length := append(slices.Clip(heads), row), family.Size(across)
	padded := ir.NewAxis("k", ix.RoundUp(length, columnRun))
	element := ir.Cast(g.types.A, ix.OrZero(ir.Lt(padded, length), ir.Substitute(value, family.Merged(across, padded))))
	axes := append(slices.Clip(rows), padded)
	copied := ir.ComputeOver(g.problem.Tensor.Name, axes, element)
	return matricesOf(family.Operand{Load: ir.Load(copied, axes...), Guard: ix.Always}, []*ir.Expr{padded}, row, heads)
}
