package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A lone query, such as a decoder's at each step, leaves matrix units nothing to share, and its time is that of waiting
// for its keys. So a block takes one query, and asks for TileN keys and their values at once. A team of RowThreads threads
// takes a key, each of them a run of its head. With many keys, up to Split blocks share a query. A cluster joins their parts
// itself, and more blocks leave that to another kernel.

// loneTurns is the most turns that one block takes, where it could share the keys with others.
const loneTurns = 2

func (a *attention) loneSchedules() (all []schedule.Schedule) {
	const mostSplit, mostHeld, usualKeys, blocksPerUnit = 16, 64, 256, 2
	p, head := a.problem, int(max(a.depth.Max, a.width.Max))
	runs := ix.CeilDiv(head, columnRun)
	team := ix.Last(ix.PowersOfTwo(1, min(2*runs-1, p.GPU.Wave))) // a thread for each run, if a wave has so many
	queries := p.Estimate(ir.Mul(family.Size(a.heads), a.queries))
	toFill := max(blocksPerUnit*p.GPU.Units/max(queries, 1), 1) // blocks for each query
	split := ix.Last(ix.PowersOfTwo(1, min(toFill, mostSplit)))
	for _, threads := range []int{256, 512, 128} {
		for _, each := range []int{8, 4, 2, 1} {
			s := schedule.Schedule{TileN: each * threads / team, Threads: threads, RowThreads: team, Split: split}
			if each*a.loneRun(s) <= mostHeld && p.GPU.Room(threads/p.GPU.Wave*a.partBytes(s)) > 0 {
				all = append(all, s)
			}
		}
	}
	keys := usualKeys
	if !a.keys.HasSize() {
		keys = min(keys, int(a.keys.Max))
	}
	return simt.CheapestFirst(all, func(s schedule.Schedule) float64 { return simt.Mismatch(s.TileN, keys) })
}

// loneRun returns the elements of a head that each thread of a team takes.
func (a *attention) loneRun(s schedule.Schedule) int {
	return columnRun * ix.CeilDiv(int(max(a.depth.Max, a.width.Max)), columnRun*s.RowThreads)
}

// partBytes returns the size of a partial in memory: its sums, its peak and its total.
func (a *attention) partBytes(s schedule.Schedule) int {
	return a.loneRun(s)*s.RowThreads*simt.WordBytes + simt.ChunkBytes
}

// partial is what some keys have added to a query's result.
type partial struct {
	peak, total *ir.Expr
	mixed       []*ir.Expr
}

// movedTo returns the partial with its exponentials taken below a higher peak.
func (p partial) movedTo(peak *ir.Expr) partial {
	factor := ir.Unary(ir.OpExp, ir.Sub(p.peak, peak))
	return partial{peak, ir.Mul(p.total, factor), ir.Map(p.mixed, func(sum *ir.Expr) *ir.Expr { return ir.Mul(sum, factor) })}
}

func joinPartials(parts []partial) partial {
	combined := func(op ir.Op, of func(partial) *ir.Expr) *ir.Expr { return inChains(op, ir.Map(parts, of)) }
	peak := combined(ir.OpMax, func(p partial) *ir.Expr { return p.peak })
	parts = ir.Map(parts, func(p partial) partial { return p.movedTo(peak) })
	total := combined(ir.OpAdd, func(p partial) *ir.Expr { return p.total })
	return partial{peak, total, ix.Sequence(len(parts[0].mixed), func(i int) *ir.Expr {
		return combined(ir.OpAdd, func(p partial) *ir.Expr { return p.mixed[i] })
	})}
}

// lowerLone returns kernels for ever more keys, in which ever more blocks share them.
func (a *attention) lowerLone(s schedule.Schedule) []*loop.Kernel {
	counts := []int{1, s.Split}
	if a.problem.GPU.Hopper {
		counts = []int{1, min(s.Split, maxCluster), s.Split}
	}
	var all loop.Variants
	for _, parts := range slices.Compact(counts) {
		suffices := ir.Or(ir.Bool(parts == s.Split), ir.Le(a.keys, ir.Int(loneTurns*parts*s.TileN)))
		all.Add(suffices, lone{a, s, parts}.kernels)
	}
	return all.Kernels
}

// lone is a kernel in which so many blocks share the keys of each query.
type lone struct {
	*attention
	s     schedule.Schedule
	parts int
}

func (l lone) isCluster() bool { return l.problem.GPU.Hopper && l.parts > 1 && l.parts <= maxCluster }

func (l lone) kernels() []*loop.Kernel {
	if l.parts > 1 && !l.isCluster() {
		return l.lowerInParts()
	}
	return []*loop.Kernel{l.lower(func(_, column *ir.Expr, p partial) []simt.Store {
		return []simt.Store{l.resultFrom(p.mixed[0], p.total).At(family.Merged(l.output.N, column), ix.Always)}
	})}
}

// lowerInParts returns the kernel that stores each block's partial, and the one that joins them.
func (l lone) lowerInParts() []*loop.Kernel {
	a := l.attention
	rows := append(slices.Clip(a.heads), a.query)
	row, column := family.RowMajor(rows), family.RowMajor(a.output.N)
	peakAt, totalAt := a.width, ix.Plus(a.width, 1)
	pitch := ix.RoundUp(ix.Plus(totalAt, 1), simt.ChunkWords)
	parts := loop.Buffer(a.problem.Tensor.Name, ndarray.Float32, family.Size(rows), ir.Int(l.parts), pitch)
	first := l.lower(func(part, column *ir.Expr, p partial) []simt.Store {
		store := func(at, value, guard *ir.Expr) simt.Store {
			return simt.Store{To: parts, Offset: ir.Address(ir.Load(parts, row, part, at)), Value: value, Guard: guard}
		}
		once := ir.Eq(column, ix.Zero)
		return []simt.Store{store(column, p.mixed[0], ix.Always), store(peakAt, p.peak, once), store(totalAt, p.total, once)}
	})
	whole := joinPartials(ix.Sequence(l.parts, func(part int) partial {
		stored := func(at *ir.Expr) *ir.Expr { return ir.Load(parts, row, ir.Int(part), at) }
		return partial{stored(peakAt), stored(totalAt), []*ir.Expr{stored(column)}}
	}))
	return []*loop.Kernel{first, a.overResult(a.resultFrom(whole.mixed[0], whole.total))}
}

// lower takes what becomes of one column of a block's partial, or a cluster's, in terms of the axes of the heads and the queries.
func (l lone) lower(stores func(part, column *ir.Expr, p partial) []simt.Store) *loop.Kernel {
	shape := []*ir.Expr{family.Size(l.heads), l.queries, ir.Int(l.parts)}
	t := l.start(ir.Product(shape), l.s.Threads)
	t.Kernel().Resident = 1 // or ptxas saves registers by waiting for each load in turn
	if l.isCluster() {
		t.Kernel().Cluster = l.parts
		t.UseShared(int(l.clusterPlace(ir.Int(l.parts), ix.Zero).Max))
		t.Do(loop.ClusterArrive, 0)
	} else {
		t.UseShared(l.wavesBytes())
	}
	index := t.Locate(t.Block, shape)
	head, query, part := index[0], index[1], index[2]
	t.AwaitPrevious()
	number := func(x float64) *ir.Expr { return t.Mutable(ir.Float(ndarray.Float32, x)) }
	own := partial{number(l.floor), number(0), ix.Sequence(l.loneRun(l.s), func(int) *ir.Expr { return number(0) })}
	span := ix.Covering(l.keys, l.parts)
	t.Repeat(ix.Covering(span, l.s.TileN), func(turn *ir.Expr) {
		start := ir.Mul(part, span)
		l.attend(t, own, head, query, keyRange{ir.MulAdd(turn, l.s.TileN, start), ir.Min(ir.Add(start, span), l.keys)})
	})
	l.share(t, own)
	gather, finishes := l.gather, ix.Always
	if l.isCluster() {
		l.shareInCluster(t, part)
		gather, finishes = l.gatherCluster, ir.Eq(part, ix.Zero)
	}
	l.eachColumn(t, finishes, func(column *ir.Expr) {
		atQuery := func(s simt.Store) simt.Store { return s.At(l.at(head, query, ix.Zero), ix.Always) }
		t.Write(ir.Map(stores(part, column, gather(t, column)), atQuery))
	})
	return t.Kernel()
}

// eachColumn deals the result's columns to the threads of the blocks that meet a condition.
func (l lone) eachColumn(t *simt.Thread, condition *ir.Expr, body func(column *ir.Expr)) {
	for first := 0; first < int(l.width.Max); first += l.s.Threads {
		column := ix.Plus(t.ID, first)
		t.When(ir.And(condition, ir.Lt(column, l.width)), func() { body(t.LetIndex(column, l.width)) })
	}
}

// attend adds the team's share of the first TileN keys of a range to the thread's partial.
func (l lone) attend(t *simt.Thread, own partial, head, query *ir.Expr, keys keyRange) {
	teams, run, member := l.s.Threads/l.s.RowThreads, l.loneRun(l.s), ix.Mod(t.ID, l.s.RowThreads)
	count := l.s.TileN / teams
	numbers := ix.Sequence(count, func(j int) *ir.Expr { return ix.Plus(ir.Add(keys.start, ix.Over(t.ID, l.s.RowThreads)), j*teams) })
	points := ir.Map(numbers, func(key *ir.Expr) ir.Bindings { return l.at(head, query, t.Clamp(key, l.keys)) })
	runsOf := func(element func(at ir.Bindings, i *ir.Expr) *ir.Expr) []*ir.Expr {
		return ix.Sequence(count*run, func(i int) *ir.Expr {
			return simt.Single(element(points[i/run], ir.MulAdd(member, run, ir.Int(i%run))))
		})
	}
	q := runsOf(func(at ir.Bindings, i *ir.Expr) *ir.Expr { return l.termOf(l.q, at, i) })[:run]
	k, v := runsOf(func(at ir.Bindings, i *ir.Expr) *ir.Expr { return l.termOf(l.k, at, i) }), runsOf(l.valueAt)
	scores := ir.Map(points, func(at ir.Bindings) *ir.Expr { return ir.Substitute(l.score, at) })
	t.StartLoads(slices.Concat(q, k, scores, v))
	// The barrier and the branch keep a toolchain from waiting for some of those before it starts the others.
	t.Do(loop.Barrier, 0)
	t.When(ir.Lt(keys.start, keys.end), func() {
		q, k = t.Evaluate(q...), t.Evaluate(k...)
		for j := range scores {
			product := t.AcrossLanes(ir.OpAdd, dot(q, k[j*run:]), l.s.RowThreads, 1)
			score := t.Evaluate(ir.Substitute(scores[j], ir.Bindings{l.product: product}))[0]
			scores[j] = t.Let(ir.Select(ir.Lt(numbers[j], keys.end), score, noScore))
		}
		own.add(t, scores, t.Evaluate(v...))
	})
}

// add takes in some keys, given their scores and then a run of each one's value. The partial must be of variables.
func (p partial) add(t *simt.Thread, scores, values []*ir.Expr) {
	next := p.movedTo(t.Let(ir.Max(p.peak, inChains(ir.OpMax, scores))))
	for j, score := range scores {
		power := t.Let(ir.Unary(ir.OpExp, ir.Sub(score, next.peak)))
		next.total = ir.Add(next.total, power)
		for i, sum := range next.mixed {
			next.mixed[i] = ir.Add(sum, ir.Mul(power, values[j*len(p.mixed)+i]))
		}
	}
	updates := ir.Map(append(next.mixed, next.total, next.peak), t.Let)
	for i, variable := range append(slices.Clip(p.mixed), p.total, p.peak) {
		t.Set(variable, updates[i])
	}
}

// share joins the partials of each wave's teams, and leaves the outcome in shared memory.
func (l lone) share(t *simt.Thread, own partial) {
	wave, team := l.problem.GPU.Wave, l.s.RowThreads
	own = own.movedTo(t.AcrossLanes(ir.OpMax, own.peak, wave/team, team))
	acrossTeams := func(x *ir.Expr) *ir.Expr { return simt.AsWords(t.AcrossLanes(ir.OpAdd, x, wave/team, team))[0] }
	sums := ir.Map(append(own.mixed, own.total), acrossTeams)
	lane, start := t.Lane(), ix.Times(ix.Over(t.ID, wave), l.partBytes(l.s))
	t.When(ir.Lt(lane, ir.Int(team)), func() {
		for i := 0; i < len(own.mixed); i += simt.ChunkWords {
			t.StoreShared(ir.MulAdd(ir.MulAdd(ix.Mod(lane, team), len(own.mixed), ir.Int(i)), simt.WordBytes, start), sums[i:i+simt.ChunkWords])
		}
	})
	t.When(ir.Eq(lane, ix.Zero), func() {
		t.StoreShared(ix.Plus(start, l.partBytes(l.s)-simt.ChunkBytes), append(simt.AsWords(own.peak), ix.Last(sums)))
	})
	t.Do(loop.Barrier, 0)
}

// gather joins one column of what the waves have shared.
func (l lone) gather(t *simt.Thread, column *ir.Expr) partial {
	return joinPartials(ix.Sequence(l.s.Threads/l.problem.GPU.Wave, func(wave int) partial {
		start := wave * l.partBytes(l.s)
		statistics := t.LoadSharedFloats(ir.Int(start+l.partBytes(l.s)-simt.ChunkBytes), 2)
		return partial{statistics[0], statistics[1], t.LoadSharedFloats(ir.MulAdd(column, simt.WordBytes, ir.Int(start)), 1)}
	}))
}

// Shared memory has each wave's partial, and then a chunk for each column of each block of a cluster.
func (l lone) wavesBytes() int { return l.s.Threads / l.problem.GPU.Wave * l.partBytes(l.s) }

func (l lone) clusterPlace(part, column *ir.Expr) *ir.Expr {
	return ix.Plus(ix.Times(ir.MulAdd(part, int(l.width.Max), column), simt.ChunkBytes), l.wavesBytes())
}

// shareInCluster sends each block's partial to the first.
func (l lone) shareInCluster(t *simt.Thread, part *ir.Expr) {
	t.Do(loop.ClusterWait, 0) // every block has started
	l.eachColumn(t, ix.Always, func(column *ir.Expr) {
		p := l.gather(t, column)
		t.Do(loop.StoreRemote, 0, l.clusterPlace(part, column), p.peak, p.total, p.mixed[0], ir.Float(ndarray.Float32, 0))
	})
	t.Do(loop.ClusterArrive, 1)
	t.Do(loop.ClusterWait, 0)
}

func (l lone) gatherCluster(t *simt.Thread, column *ir.Expr) partial {
	return joinPartials(ix.Sequence(l.parts, func(part int) partial {
		sent := t.LoadSharedFloats(l.clusterPlace(ir.Int(part), column), simt.ChunkWords)
		return partial{sent[0], sent[1], sent[2:3]}
	}))
}
