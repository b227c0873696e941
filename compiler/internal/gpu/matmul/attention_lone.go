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
// takes a key, each of them a run of its head. With many keys, Split blocks share a query, and another kernel joins their parts.

// loneTurns is the most turns that one block takes, where it could share the keys with others.
const loneTurns = 2

func (a *attention) loneSchedules() (all []schedule.Schedule) {
	const mostSplit, mostHeld, usualKeys = 16, 64, 256
	p, head := a.problem, int(max(a.depth.Max, a.width.Max))
	team := ix.Last(ix.PowersOfTwo(1, min(2*ix.CeilDiv(head, columnRun)-1, p.GPU.Wave)))
	queries := p.Estimate(ir.Mul(family.Size(a.heads), a.queries))
	split := ix.Last(ix.PowersOfTwo(1, min(max(2*p.GPU.Units/max(queries, 1), 1), mostSplit)))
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

func (a *attention) lowerLone(s schedule.Schedule) (kernels []*loop.Kernel) {
	isWhole := ir.Or(ir.Bool(s.Split == 1), ir.Le(a.keys, ir.Int(loneTurns*s.TileN)))
	if !isWhole.Is(0) {
		whole := lone{a, s, 1}.lower(func(_, column *ir.Expr, p partial) []simt.Store {
			return []simt.Store{a.resultFrom(p.mixed[0], p.total).At(family.Merged(a.output.N, column), ix.Always)}
		})
		whole.OnlyWhen(isWhole)
		kernels = append(kernels, whole)
	}
	if !isWhole.Is(1) {
		shared := a.lowerInParts(s)
		for _, k := range shared {
			k.OnlyWhen(ir.Not(isWhole))
		}
		shared[0].Variant = true
		kernels = append(kernels, shared...)
	}
	return kernels
}

// lowerInParts returns the kernel that stores Split partials for each query, and the one that joins them.
func (a *attention) lowerInParts(s schedule.Schedule) []*loop.Kernel {
	rows := append(slices.Clip(a.heads), a.query)
	row, column := ir.Flatten(rows, ir.Extents(rows)), ir.Flatten(a.output.N, ir.Extents(a.output.N))
	peakAt, totalAt := a.width, ix.Plus(a.width, 1)
	parts := loop.Buffer(a.problem.Tensor.Name, ndarray.Float32, family.Size(rows), ir.Int(s.Split), ix.RoundUp(ix.Plus(a.width, 2), simt.ChunkWords))
	first := lone{a, s, s.Split}.lower(func(part, column *ir.Expr, p partial) []simt.Store {
		store := func(at, value, guard *ir.Expr) simt.Store {
			return simt.Store{To: parts, Offset: loop.Address(ir.Load(parts, row, part, at)), Value: value, Guard: guard}
		}
		once := ir.Eq(column, ix.Zero)
		return []simt.Store{store(column, p.mixed[0], ix.Always), store(peakAt, p.peak, once), store(totalAt, p.total, once)}
	})
	whole := joinPartials(ix.Sequence(s.Split, func(part int) partial {
		stored := func(at *ir.Expr) *ir.Expr { return ir.Load(parts, row, ir.Int(part), at) }
		return partial{stored(peakAt), stored(totalAt), []*ir.Expr{stored(column)}}
	}))
	return []*loop.Kernel{first, a.overResult(a.resultFrom(whole.mixed[0], whole.total))}
}

// overResult returns a kernel in which each thread makes one element's store.
func (a *attention) overResult(store simt.Store) *loop.Kernel {
	const threads = 128
	axes := slices.Concat(a.heads, []*ir.Expr{a.query}, a.output.N)
	return a.problem.OverItems("map", family.Size(axes), threads, func(t *simt.Thread, item *ir.Expr) {
		t.HalfResults = a.problem.KeepsFewBits()
		t.Write([]simt.Store{store.At(family.Merged(axes, item), ix.Always)})
	})
}

// lone is a kernel in which so many blocks share the keys of each query.
type lone struct {
	*attention
	s     schedule.Schedule
	parts int
}

// lower takes what becomes of one column of a block's partial, in terms of the axes of the heads and the queries.
func (l lone) lower(stores func(part, column *ir.Expr, p partial) []simt.Store) *loop.Kernel {
	shape := []*ir.Expr{family.Size(l.heads), ir.Int(l.parts), l.queries}
	t, wave := l.start(ir.Product(shape), l.s.Threads), l.problem.GPU.Wave
	t.UseShared(l.s.Threads / wave * l.partBytes(l.s))
	index := ir.Unflatten(t.Block, shape)
	head, part, query := t.LetIndex(index[0], shape[0]), t.LetIndex(index[1], shape[1]), t.LetIndex(index[2], shape[2])
	t.AwaitPrevious()
	number := func(x float64) *ir.Expr { return t.Mutable(ir.Float(ndarray.Float32, x)) }
	own := partial{number(l.floor), number(0), ix.Sequence(l.loneRun(l.s), func(int) *ir.Expr { return number(0) })}
	span := ix.Covering(l.keys, l.parts)
	t.Repeat(ix.Covering(span, l.s.TileN), func(turn *ir.Expr) {
		start := ir.Mul(part, span)
		l.attend(t, own, head, query, keyRange{ir.MulAdd(turn, l.s.TileN, start), ir.Min(ir.Add(start, span), l.keys)})
	})
	l.share(t, own)
	for first := 0; first < int(l.width.Max); first += l.s.Threads {
		t.When(ir.Lt(ix.Plus(t.ID, first), l.width), func() {
			column := t.LetIndex(ix.Plus(t.ID, first), l.width)
			t.Write(ir.Map(stores(part, column, l.gather(t, column)), func(s simt.Store) simt.Store { return s.At(l.at(head, query, ix.Zero), ix.Always) }))
		})
	}
	return t.Kernel()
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
	q, k = t.Evaluate(q...), t.Evaluate(k...)
	for j := range scores {
		product := t.AcrossLanes(ir.OpAdd, dot(q, k[j*run:]), l.s.RowThreads, 1)
		score := t.Evaluate(ir.Substitute(scores[j], ir.Bindings{l.product: product}))[0]
		scores[j] = t.Let(ir.Select(ir.Lt(numbers[j], keys.end), score, noScore))
	}
	next := own.movedTo(t.Let(ir.Max(own.peak, inChains(ir.OpMax, scores))))
	v = t.Evaluate(v...)
	for j, score := range scores {
		power := t.Let(ir.Unary(ir.OpExp, ir.Sub(score, next.peak)))
		next.total = ir.Add(next.total, power)
		for i, sum := range next.mixed {
			next.mixed[i] = ir.Add(sum, ir.Mul(power, v[j*run+i]))
		}
	}
	values := ir.Map(append(next.mixed, next.total, next.peak), t.Let)
	for i, variable := range append(slices.Clip(own.mixed), own.total, own.peak) {
		t.Set(variable, values[i])
	}
}

// share joins the partials of each wave's teams, and leaves the outcome in shared memory.
func (l lone) share(t *simt.Thread, own partial) {
	wave, team := l.problem.GPU.Wave, l.s.RowThreads
	own = own.movedTo(t.AcrossLanes(ir.OpMax, own.peak, wave/team, team))
	sums := ir.Map(append(own.mixed, own.total), func(x *ir.Expr) *ir.Expr { return simt.AsWords(t.AcrossLanes(ir.OpAdd, x, wave/team, team))[0] })
	lane, start := ix.Mod(t.ID, wave), ix.Times(ix.Over(t.ID, wave), l.partBytes(l.s))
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
	floats := func(place *ir.Expr, count int) []*ir.Expr {
		return ir.Map(t.LoadShared(place, count), func(word *ir.Expr) *ir.Expr { return ir.Bitcast(ndarray.Float32, word) })
	}
	return joinPartials(ix.Sequence(l.s.Threads/l.problem.GPU.Wave, func(wave int) partial {
		start := wave * l.partBytes(l.s)
		statistics := floats(ir.Int(start+l.partBytes(l.s)-simt.ChunkBytes), 2)
		return partial{statistics[0], statistics[1], floats(ir.MulAdd(column, simt.WordBytes, ir.Int(start)), 1)}
	}))
}
