package matmul

import (
	"math"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// attention computes a softmax between two products without storing its scores. Each wave takes TileM queries and
// works alone, TileN keys at a time, rescaling its sums whenever a row's peak rises. A lane's run of scores is exactly
// its chunk of the second product's left operand, so only cooperative matrices need shared memory.
type attention struct {
	problem        simt.Problem
	scores, output *family.Contraction
	weights        *family.Rows
	softmax        softmax
	mma            *instruction
	layout         layout
	batch          []*ir.Expr // output's, in the order of the scores'

	queries, keys, depth, width *ir.Expr
}

// maxHead bounds the depth and the width of a head, which stay in registers.
const maxHead = 128

// Attention returns nil unless the products are of halves on matrix units, and the weights are a softmax.
func Attention(p simt.Problem, found *family.Attention) simt.Method {
	if found == nil {
		return nil
	}
	scores, output := found.Scores, found.Output
	types := typesFor(p, output)
	mma := instructionFor(p, types)
	if mma == nil || !simt.IsHalf(types.A) || typesFor(p, scores) != types {
		return nil
	}
	form, isSoftmax := asSoftmax(found.Weights)
	a := &attention{
		problem: p, scores: scores, output: output, weights: found.Weights, softmax: form, mma: mma, layout: mma.layout,
		batch:   family.ByStride(output.Batch, output.A.Address()),
		queries: output.M[0].Extent, keys: output.K[0].Extent, depth: family.Size(scores.K), width: family.Size(output.N),
	}
	headFits := a.depth.Min > 0 && a.depth.Max <= maxHead && a.width.Max <= maxHead && !a.width.HasSize()
	if !isSoftmax || !headFits {
		return nil
	}
	for _, t := range []*ir.Tensor{scores.Tensor, found.Weights.Tensor} {
		if simt.IndexWidth(t) == loop.NarrowProved && t.Len().HasSize() {
			a.problem.Indices = loop.NarrowProved
		}
	}
	return a
}

func (a *attention) Schedules() (all []schedule.Schedule) {
	const maxRegisters = 200
	rows, group := a.layout.minRows, a.layout.columnGroup()
	for _, queries := range []int{rows, 2 * rows} {
		for _, keys := range []int{group, 2 * group, 4 * group} {
			for _, waves := range []int{1, 2, 4} {
				if a.registers(queries, keys) <= maxRegisters || len(all) == 0 {
					all = append(all, schedule.Schedule{TileM: queries, TileN: keys, Threads: waves * a.problem.GPU.Wave})
				}
			}
		}
	}
	return simt.CheapestFirst(all, a.cost)
}

// padded rounds the depth or the width of a head up to whole column groups.
func (a *attention) padded(size *ir.Expr) int {
	return ix.CeilDiv(int(size.Max), a.layout.columnGroup()) * a.layout.columnGroup()
}

// registers estimates how many a thread needs.
func (a *attention) registers(queries, keys int) int {
	const halvesPerWord = 2
	depth, width := a.padded(a.depth), a.padded(a.width)
	sums := queries * (keys + width)
	operands := (queries*depth + keys*max(depth, width)) / halvesPerWord
	if a.mma.takesWholeRows() {
		operands *= a.layout.lanesPerRow
	}
	return (sums + operands) / a.problem.GPU.Wave
}

// cost prefers more queries for each wave, which then loads less, once there are waves enough to fill the GPU.
func (a *attention) cost(s schedule.Schedule) float64 {
	p, rows, group := a.problem, a.layout.minRows, a.layout.columnGroup()
	waves := p.Estimate(family.Size(a.batch)) * ix.CeilDiv(p.Estimate(a.queries), rows)
	queries, keys, threads := rows, 4*group, p.GPU.Wave
	if waves >= p.GPU.Costs.BusyAttentionWaves*p.GPU.Units {
		queries, keys, threads = 2*rows, group, 4*p.GPU.Wave
	}
	keys = min(keys, p.Estimate(a.keys))
	return simt.Mismatch(s.TileM, queries) + simt.Mismatch(s.TileN, keys) + simt.Mismatch(s.Threads, threads)
}

// attending is the state of one lane.
type attending struct {
	*attention
	t                *simt.Thread
	tileM            int
	head, line, slot *ir.Expr
	rows             []*ir.Expr     // the lane's queries, clamped
	q                [][][]*ir.Expr // their words, by slab and row
	peaks, totals    []*ir.Expr
	mixed            accumulator // the second product
}

func (a *attention) Lower(s schedule.Schedule) []*loop.Kernel {
	waveSize, lines, group := a.problem.GPU.Wave, a.layout.lines, a.layout.columnGroup()
	waves := s.Threads / waveSize
	shape := []*ir.Expr{family.Size(a.batch), ix.Covering(a.queries, s.TileM*waves)}
	t := a.problem.Start("attention", ir.Product(shape), s.Threads)
	t.HalfResults = true
	t.Kernel().Absorbed = []*ir.Tensor{a.scores.Tensor, a.weights.Tensor}
	t.AwaitPrevious()

	index := ir.Unflatten(t.Block, shape)
	l := &attending{attention: a, t: t, tileM: s.TileM, head: t.LetIndex(index[0], shape[0])}
	l.line, l.slot = a.layout.locate(ix.Mod(t.ID, waveSize))
	waveInHead := ir.MulAdd(t.LetIndex(index[1], shape[1]), waves, ix.Over(t.ID, waveSize))
	top := ix.Times(waveInHead, s.TileM)
	hasWork := ir.Lt(top, a.queries)
	if a.mma.matrix.Cooperative {
		t.UseShared(0)      // so that it is in scope in each loop
		hasWork = ix.Always // on lavapipe, a wave that sits out spoils its neighbours' matrices
	}
	t.When(hasWork, func() {
		rows := ix.Sequence(s.TileM/lines, func(i int) *ir.Expr { return ix.Plus(ir.Add(top, l.line), i*lines) })
		l.begin(rows)
		t.Repeat(ix.Over(a.keys, s.TileN), func(i *ir.Expr) { l.attend(ix.Times(i, s.TileN), s.TileN, false) })
		rest := ix.Mod(a.keys, s.TileN)
		t.Repeat(ix.Covering(rest, group), func(i *ir.Expr) { l.attend(ir.MulAdd(i, group, ir.Sub(a.keys, rest)), group, true) })
		l.finish(rows)
	})
	return []*loop.Kernel{t.Kernel()}
}

// words packs the nth chunk of a list of halves.
func (l *attending) words(values []*ir.Expr, n int) []*ir.Expr {
	return ir.Map(l.t.Pack(l.mma.matrix.Types.A, values[n*columnRun:][:columnRun]), l.t.Let)
}

// chunks evaluates count chunks together, and returns the words of each.
func (l *attending) chunks(count int, element func(chunk, i int) *ir.Expr) [][]*ir.Expr {
	elements := ix.Sequence(count*columnRun, func(i int) *ir.Expr { return element(i/columnRun, i%columnRun) })
	values := l.t.Evaluate(elements...)
	return ix.Sequence(count, func(n int) []*ir.Expr { return l.words(values, n) })
}

// position returns where element i of a slot's run in a column group is: along the keys, or in a head.
func (l *attending) position(slot *ir.Expr, group, i int) *ir.Expr {
	return ir.MulAdd(slot, columnRun, ir.Int(group*l.layout.columnGroup()+i))
}

// slabOf returns what the lane feeds the instructions of a slab of some queries or keys, which are indices along an axis.
func (l *attending) slabOf(o family.Operand, axis *ir.Expr, indices []*ir.Expr, slab int) [][]*ir.Expr {
	return l.mma.feed(l.slot, func(slot *ir.Expr) [][]*ir.Expr {
		return l.chunks(len(indices), func(n, i int) *ir.Expr {
			k := l.position(slot, slab, i)
			point := ix.Joined(family.Merged(l.scores.Batch, l.head), family.Merged(l.scores.K, k), ir.Bindings{axis: indices[n]})
			return ix.OrZero(ir.Lt(k, l.depth), ir.Substitute(o.Value(), point))
		})
	})
}

func (l *attending) begin(rows []*ir.Expr) {
	t := l.t
	l.rows = ir.Map(rows, func(row *ir.Expr) *ir.Expr { return t.Clamp(row, l.queries) })
	l.q = ix.Sequence(l.padded(l.depth)/l.layout.columnGroup(), func(slab int) [][]*ir.Expr {
		return l.slabOf(l.scores.A, l.scores.M[0], l.rows, slab)
	})
	l.peaks = ir.Map(rows, func(*ir.Expr) *ir.Expr { return t.Mutable(ir.Float(ndarray.Float32, l.softmax.floor)) })
	l.totals = ir.Map(rows, func(*ir.Expr) *ir.Expr { return t.Mutable(ir.Float(ndarray.Float32, 0)) })
	l.mixed = l.layout.newAccumulator(t, l.mma.matrix.Types.Sum, l.tileM, l.padded(l.width))
}

// acrossRow combines a value over the lanes that share a row.
func (l *attending) acrossRow(op ir.Op, x *ir.Expr) *ir.Expr {
	x = l.t.Let(x)
	for bit := 1; bit < l.layout.lanesPerRow; bit *= 2 {
		x = l.t.Let(ir.Binary(op, x, l.t.ShuffleXor(x, bit*l.layout.slotStride)))
	}
	return x
}

// attend takes in count keys from first, of which some may not exist if they are ragged.
func (l *attending) attend(first *ir.Expr, count int, ragged bool) {
	existing := func(key *ir.Expr) *ir.Expr {
		if ragged {
			return l.t.Clamp(key, l.keys)
		}
		return key
	}
	// The lane gets the scores of some keys, and feeds the instructions with others.
	scored := ix.Sequence(count/l.layout.lanesPerRow, func(j int) *ir.Expr { return ir.Add(first, l.position(l.slot, j/columnRun, j%columnRun)) })
	held := ir.Map(scored, existing)
	products := l.layout.newAccumulator(l.t, l.mma.matrix.Types.Sum, l.tileM, count)
	n := l.layout.lines
	fed := ix.Sequence(count/n, func(j int) *ir.Expr { return existing(ir.Add(first, l.layout.columnOf(ix.Plus(l.line, j*n)))) })
	for slab, q := range l.q {
		l.mma.multiplySlab(l.t, products, q, l.slabOf(l.scores.B, l.scores.N[0], fed, slab))
	}

	weights := make([][]*ir.Expr, len(l.rows))
	for i, row := range l.rows {
		scores := ix.Sequence(len(held), func(j int) *ir.Expr { return l.scoreAt(row, held[j], l.t.Let(products[i][j])) })
		scores = l.t.Evaluate(scores...)
		for j := 0; ragged && j < len(scores); j++ {
			scores[j] = ir.Select(ir.Lt(scored[j], l.keys), scores[j], ir.Float(ndarray.Float32, math.Inf(-1)))
		}
		weights[i] = l.weigh(i, scores)
	}
	l.mix(weights, held)
}

// bandInstructions returns how many instructions a lane feeds from neighbouring columns of V, which it loads together.
// Their columns are a band, of which each lane of a line ends with one run.
func (l *attending) bandInstructions() int {
	const most = 4
	return ix.PowerOfTwoDividing(ir.Int(len(l.mixed[0])/l.layout.run), most)
}

// bandRun returns the sums that a lane has of each row of a band.
func (l *attending) bandRun() int { return l.bandInstructions() * l.layout.run }

// mix adds the product of the weights and the values of their keys.
func (l *attending) mix(weights [][]*ir.Expr, keys []*ir.Expr) {
	perBand, bandWidth := l.bandInstructions(), l.bandRun()*l.layout.lanesPerRow
	slot, sum := l.layout.holder(l.line)
	inOrder := ir.MulAdd(slot, l.layout.run, sum)
	for slab := range len(keys) / columnRun {
		p := ir.Map(weights, func(row []*ir.Expr) []*ir.Expr { return l.words(row, slab) })
		v := l.chunks(len(l.mixed[0])/l.layout.run, func(j, i int) *ir.Expr {
			band, inBand := j/perBand, j%perBand
			column := ir.MulAdd(inOrder, perBand, ir.Int(band*bandWidth+inBand))
			key := ir.Bindings{l.output.K[0]: keys[slab*columnRun+i]}
			point := ix.Joined(family.Merged(l.batch, l.head), family.Merged(l.output.N, column), key)
			return ix.OrZero(ir.Lt(column, l.width), ir.Substitute(l.output.B.Value(), point))
		})
		l.mma.multiplySlab(l.t, l.mixed, l.mma.feedOwn(l.t, l.slot, p), l.mma.feedOwn(l.t, l.slot, v))
	}
}

// mixedAt returns the sum for element e of the lane's run in a band, given the order in which mix feeds V.
func (l *attending) mixedAt(row, band, e int) *ir.Expr {
	instruction, element := e%l.bandInstructions(), e/l.bandInstructions()
	return l.mixed[row][band*l.bandRun()+instruction*l.layout.run+element]
}

// inRow returns the outer axes of the weights for a query.
func (l *attending) inRow(row *ir.Expr) ir.Bindings {
	return family.Merged(l.weights.Outer, ir.Add(ir.Mul(l.head, l.queries), row))
}

// scoreAt returns the argument of the softmax, given the product of a query and a key.
func (l *attending) scoreAt(row, key, product *ir.Expr) *ir.Expr {
	c := l.scores
	inScores := ir.Bindings{c.M[0]: row, c.N[0]: key, c.Sum: ir.Cast(c.Sum.Type, product)}
	stored := ir.Substitute(unnarrowed(c.Body), ix.Joined(family.Merged(c.Batch, l.head), inScores))
	point := ix.Joined(l.inRow(row), ir.Bindings{l.weights.Along: key})
	for _, load := range ir.Find(ir.OpLoad, l.softmax.score) {
		if load.Tensor == c.Tensor {
			point[load], point[simt.Single(load)] = ir.Cast(load.Type, stored), stored
		}
	}
	return ir.Substitute(l.softmax.score, point)
}

// weigh returns the exponentials of a row's scores, having moved all that the row has summed to their peak.
func (l *attending) weigh(row int, scores []*ir.Expr) []*ir.Expr {
	t := l.t
	scores = ir.Map(scores, t.Let)
	peak := l.peaks[row]
	for _, score := range scores {
		peak = ir.Max(peak, score)
	}
	peak = l.acrossRow(ir.OpMax, peak)
	rescale := t.Exp(ir.Sub(l.peaks[row], peak))
	powers := ir.Map(scores, func(score *ir.Expr) *ir.Expr { return t.Exp(ir.Sub(score, peak)) })
	total := ir.Mul(l.totals[row], rescale)
	for _, power := range powers {
		total = ir.Add(total, power)
	}
	t.Set(l.totals[row], total)
	t.Set(l.peaks[row], peak)
	for _, sum := range l.mixed[row] {
		t.Set(sum, ir.Mul(sum, rescale))
	}
	return powers
}

// normaliser returns what the lane's ith row is multiplied by, and whether the row is anything but zeros.
func (l *attending) normaliser(i int) (factor, counts *ir.Expr) {
	total := l.acrossRow(ir.OpAdd, l.totals[i])
	point := ix.Joined(l.inRow(l.rows[i]), ir.Bindings{l.weights.Passes[1].Result: total})
	factor = l.t.Let(l.t.Evaluate(ir.Substitute(l.softmax.factor, point))[0])
	if l.softmax.blanks { // a row's weights are all NaN or none is
		return factor, ir.Lt(ir.Float(ndarray.Float32, 0), total)
	}
	return factor, ir.Lt(ix.Zero, l.keys)
}

// finish stores the rows, in runs that are each inside the result or outside it as a whole.
func (l *attending) finish(unclamped []*ir.Expr) {
	t, c, result := l.t, l.output, resultOf(l.output)
	n := ix.PowerOfTwoDividing(l.width, columnRun)
	var stores []simt.Store
	for i, row := range l.rows {
		factor, counts := l.normaliser(i)
		for first := 0; first < len(l.mixed[i]); first += n {
			band, start := first/l.bandRun(), first%l.bandRun()
			column := ir.MulAdd(l.slot, l.bandRun(), ir.Int(band*l.bandRun()*l.layout.lanesPerRow+start))
			run, runs := ix.Over(column, n), ix.Over(l.width, n)
			at := ix.InRuns(c.N, n, t.Clamp(run, runs))
			inside := ir.And(ir.Lt(unclamped[i], l.queries), ir.Lt(run, runs))
			for e := range n {
				scaled := ir.Mul(t.Let(l.mixedAt(i, band, start+e)), factor)
				sum := ir.Cast(c.Sum.Type, ix.OrZero(counts, scaled))
				point := ix.Joined(family.Merged(l.batch, l.head), at(e), ir.Bindings{c.M[0]: row, c.Sum: sum})
				stores = append(stores, result.At(point, inside))
			}
		}
	}
	t.HalfResults = l.problem.KeepsFewBits()
	t.Write(stores)
}
