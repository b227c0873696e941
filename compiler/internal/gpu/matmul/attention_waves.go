package matmul

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// In these kernels each wave takes TileM queries, TileN keys at a time, rescaling its sums whenever a
// row's peak rises.

// attender is how a wave multiplies in attention.
type attender interface {
	// products returns those of the lane's rows with its own keys, among count from first. existing keeps a key in range.
	products(first *ir.Expr, count int, existing func(key *ir.Expr) *ir.Expr) accumulator
	// mix adds the values of the same keys, with the lane's weights for its own.
	mix(weights [][]*ir.Expr, first *ir.Expr, existing func(key *ir.Expr) *ir.Expr)
	// inBands returns the sums as runningRows.finish takes them.
	inBands() (sums accumulator, run int)
}

// waveLayout returns how the lanes share a wave's sums, and how many neighbouring keys each has the scores of.
func (a *attention) waveLayout(s schedule.Schedule) (l layout, keyRun int) {
	if isPlainAttention(s) {
		return newPlain(a.problem.GPU).lanes, plainKeyRun
	}
	return a.mma.layout, columnRun
}

func isPlainAttention(s schedule.Schedule) bool { return s.TileK == plainKeyRun }

func (a *attention) waveSchedules() (all []schedule.Schedule) {
	const maxRegisters, widestPlainHead = 200, 64
	kind, heights := schedule.Schedule{}, []int{1, 2}
	if a.mma == nil {
		// Separate kernels are faster if they can use the matrix units, or if a wide head leaves a lane few queries.
		if a.problem.Precision.TF32 && instructionFor(a.problem, a.types) != nil || max(a.depth.Max, a.width.Max) > widestPlainHead {
			return nil
		}
		kind.TileK, heights = plainKeyRun, []int{1, 2, 4}
	}
	l, keyRun := a.waveLayout(kind)
	for _, height := range heights {
		for _, groups := range []int{1, 2, 4} {
			for _, waves := range []int{1, 2, 4} {
				s := kind
				s.TileM, s.TileN, s.Threads = height*l.minRows, groups*keyRun*l.lanesPerRow, waves*a.problem.GPU.Wave
				isSmallest, hasRoom := height == 1 && groups == 1, !isPlainAttention(s) || a.problem.GPU.Room(a.stagedBytes(s)) > 0
				if hasRoom && (a.waveRegisters(s) <= maxRegisters || isSmallest && a.waveRegisters(s) < maxThreadRegisters) {
					all = append(all, s)
				}
			}
		}
	}
	return simt.CheapestFirst(all, a.waveCost)
}

// padded rounds the depth or the width of a head up to whole column groups.
func (l layout) padded(size *ir.Expr) int {
	return ix.CeilDiv(int(size.Max), l.columnGroup()) * l.columnGroup()
}

// waveRegisters estimates how many a thread needs.
func (a *attention) waveRegisters(s schedule.Schedule) int {
	const halvesPerWord = 2
	l, _ := a.waveLayout(s)
	depth, width, wave := l.padded(a.depth), l.padded(a.width), a.problem.GPU.Wave
	sums := s.TileM * (s.TileN + width)
	if isPlainAttention(s) {
		return (sums+s.TileM*depth)/wave + 2*depth/l.lanesPerRow + a.stagedBytes(s)/simt.WordBytes/s.Threads
	}
	operands := (s.TileM*depth + s.TileN*max(depth, width)) / halvesPerWord
	if a.mma.takesWholeRows() {
		operands *= l.lanesPerRow
	}
	return (sums + operands) / wave
}

// waveCost prefers more queries for each wave, which then loads less, once there are waves enough to fill the GPU.
func (a *attention) waveCost(s schedule.Schedule) float64 {
	l, keyRun := a.waveLayout(s)
	p, group := a.problem, keyRun*l.lanesPerRow
	waves := p.Estimate(family.Size(a.heads)) * ix.CeilDiv(p.Estimate(a.queries), l.minRows)
	queries, keys, threads := l.minRows, 4*group, p.GPU.Wave
	if waves >= p.GPU.Costs.BusyAttentionWaves*p.GPU.Units {
		queries, keys, threads = min(4*l.minRows, p.Estimate(a.queries)), group, 4*p.GPU.Wave
	}
	if isPlainAttention(s) { // its waves share their loads
		threads = max(threads, 2*p.GPU.Wave)
	}
	keys = min(keys, p.Estimate(a.keys))
	return simt.Mismatch(s.TileM, queries) + simt.Mismatch(s.TileN, keys) + simt.Mismatch(s.Threads, threads)
}

// attending is the state of one lane.
type attending struct {
	*runningRows
	line   *ir.Expr
	keyRun int
	mixed  accumulator // the second product
}

func (a *attention) lowerInWaves(s schedule.Schedule) *loop.Kernel {
	lanes, keyRun := a.waveLayout(s)
	waveSize, group := a.problem.GPU.Wave, keyRun*lanes.lanesPerRow
	blockRows := s.TileM * s.Threads / waveSize
	shape := []*ir.Expr{family.Size(a.heads), ix.Covering(a.queries, blockRows)}
	t := a.start(ir.Product(shape), s.Threads)
	t.AwaitPrevious()
	index := t.Locate(t.Block, shape)
	head, blockTop := index[0], ix.Times(index[1], blockRows)
	line, slot := lanes.locate(t.Lane())
	top := ir.MulAdd(ix.Over(t.ID, waveSize), s.TileM, blockTop)
	// The rows that take the same keys. On lavapipe, a wave that sits out spoils its neighbours' cooperative matrices.
	sharedTop, sharedRows := blockTop, blockRows
	switch {
	case isPlainAttention(s):
		t.UseShared(a.stagedBytes(s))
	case a.mma.matrix.Cooperative:
		t.UseShared(0) // so that it is in scope in each loop
	default:
		sharedTop, sharedRows = top, s.TileM
	}
	t.When(ir.Lt(sharedTop, a.queries), func() {
		rows := ix.Sequence(s.TileM/lanes.lines, func(i int) *ir.Expr { return ix.Plus(ir.Add(top, line), i*lanes.lines) })
		l := &attending{runningRows: a.newRunningRows(t, lanes, a.score, head, slot, rows), line: line, keyRun: keyRun}
		l.mixed = lanes.newAccumulator(t, a.types.Sum, s.TileM, lanes.padded(a.width))
		seen, _ := a.reach().ofRows(t, head, sharedTop, sharedRows)
		whole := ix.Over(a.keys, s.TileN)
		firstTurn := ir.Min(ix.Over(seen.start, s.TileN), whole)
		multiplier := l.newAttender(s, ix.Times(firstTurn, s.TileN))
		t.RepeatBetween(firstTurn, ir.Min(ix.Covering(seen.end, s.TileN), whole), whole, func(i *ir.Expr) {
			l.attend(multiplier, ix.Times(i, s.TileN), s.TileN, false)
		})
		rest, restStart := ix.Covering(ix.Mod(a.keys, s.TileN), group), ix.Times(whole, s.TileN)
		restSeen := ix.Covering(ir.Max(ir.Sub(seen.end, restStart), ix.Zero), group)
		t.RepeatBetween(ix.Zero, ir.Min(restSeen, rest), rest, func(i *ir.Expr) {
			l.attend(multiplier, ir.MulAdd(i, group, restStart), group, true)
		})
		l.finish(multiplier.inBands())
	})
	return t.Kernel()
}

func (l *attending) newAttender(s schedule.Schedule, firstKey *ir.Expr) attender {
	if isPlainAttention(s) {
		return newPlainAttender(l, s, firstKey)
	}
	return newMatrixAttender(l)
}

// ownKey returns the jth of a slot's keys from first.
func (l *attending) ownKey(first, slot *ir.Expr, j int) *ir.Expr {
	return ir.Add(first, ir.MulAdd(slot, l.keyRun, ir.Int(j/l.keyRun*l.keyRun*l.layout.lanesPerRow+j%l.keyRun)))
}

// position returns where the ith of a slot's elements is in a head. It has a run of each column group.
func (l *attending) position(slot *ir.Expr, i int) *ir.Expr {
	return ir.MulAdd(slot, columnRun, ir.Int(i/columnRun*l.layout.columnGroup()+i%columnRun))
}

// attend takes in count keys from first, of which some may not exist if they are ragged.
func (l *attending) attend(multiplier attender, first *ir.Expr, count int, ragged bool) {
	existing := func(key *ir.Expr) *ir.Expr {
		if ragged {
			return l.t.Clamp(key, l.keys)
		}
		return key
	}
	own := ix.Sequence(count/l.layout.lanesPerRow, func(j int) *ir.Expr { return l.ownKey(first, l.slot, j) })
	held, weights := ir.Map(own, existing), make([][]*ir.Expr, len(l.rows))
	for i, products := range multiplier.products(first, count, existing) {
		scores := l.scores(i, held, products)
		for j := 0; ragged && j < len(scores); j++ {
			scores[j] = ir.Select(ir.Lt(own[j], l.keys), scores[j], noScore)
		}
		var factor *ir.Expr
		weights[i], factor = l.weigh(i, scores)
		l.rescale(l.mixed[i], factor)
	}
	multiplier.mix(weights, first, existing)
}
