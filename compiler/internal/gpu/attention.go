package gpu

import (
	"math"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// attention computes a softmax between two products without storing its scores. Each wave takes TileM queries and
// works alone, TileN keys at a time, rescaling its sums whenever a row's peak rises. A lane's run of scores is exactly
// its chunk of the second product's left operand, so nothing passes through shared memory.
type attention struct {
	site
	*family.Attention
	multiplier
	softmax
	batch                       []*ir.Expr // Output's, in the order of the scores'
	queries, keys, depth, width *ir.Expr
}

// softmax is weights of the form exp(score - max(peak, floor)) * factor, with factor the same along a row.
type softmax struct {
	score, factor *ir.Expr
	floor         float64
	blanks        bool // weights that are NaN become 0
}

// maxHead bounds the depth and the width of a head, which stay in registers.
const maxHead = 128

// newAttention returns nil unless the products are of halves on matrix units, and the weights are a softmax.
func newAttention(s site, found *family.Attention) *attention {
	if found == nil {
		return nil
	}
	scores, output := found.Scores, found.Output
	a := &attention{
		site: s, Attention: found, multiplier: s.multiplierFor(output.A.Load.Type, output.B.Load.Type),
		batch:   family.ByStride(output.Batch, output.A.Address()),
		queries: output.M[0].Extent, keys: output.K[0].Extent, depth: family.Size(scores.K), width: family.Size(output.N),
	}
	first := s.multiplierFor(scores.A.Load.Type, scores.B.Load.Type)
	var ok bool
	if a.softmax, ok = asSoftmax(found.Weights); !ok || a.matrix == nil || !isHalf(a.input) || first.input != a.input ||
		a.depth.Max > maxHead || a.width.Max > maxHead || a.depth.Min == 0 || a.width.HasSize() {
		return nil
	}
	for _, t := range []*ir.Tensor{scores.Tensor, found.Weights.Tensor} {
		if indexWidth(t) == loop.NarrowProved && t.Len().HasSize() {
			a.indices = loop.NarrowProved
		}
	}
	return a
}

// unnarrowed returns a value as it was before it was made fit to be stored as a half.
func unnarrowed(e *ir.Expr) *ir.Expr {
	if e.Op != ir.OpCast || !isHalf(e.Type) {
		return single(e)
	}
	return single(passes.Unclamped(e.Args[0]))
}

func asSoftmax(r *family.Rows) (s softmax, ok bool) {
	if len(r.Passes) != 2 || r.Passes[0].Reducer != ir.Maximum || r.Passes[1].Reducer != ir.Sum {
		return s, false
	}
	peak, power := r.Passes[0], r.Passes[1].Value
	if power.Op != ir.OpExp || power.Type != ndarray.Float32 || power.Args[0].Op != ir.OpSub || power.Args[0].Args[0] != peak.Value {
		return s, false
	}
	s.score, s.floor = peak.Value, -math.MaxFloat32
	if shift := power.Args[0].Args[1]; shift.Op == ir.OpMax && shift.Args[0] == peak.Result && shift.Args[1].Op == ir.OpConst {
		floor, _ := shift.Args[1].Float()
		s.floor = max(s.floor, floor)
	} else if shift != peak.Result {
		return s, false
	}
	weight := unnarrowed(r.Body)
	if weight.Op == ir.OpSelect && weight.Args[0] == ir.Eq(weight.Args[1], weight.Args[1]) && weight.Args[2].Is(0) {
		weight, s.blanks = weight.Args[1], true
	}
	if weight.Op != ir.OpDiv && weight.Op != ir.OpMul || weight.Args[0] != power || weight.Args[1].Uses(r.Along, peak.Result) {
		return s, false
	}
	s.factor = ir.Binary(weight.Op, ir.Float(ndarray.Float32, 1), weight.Args[1])
	return s, true
}

func (a *attention) schedules() (all []schedule.Schedule) {
	for _, queries := range []int{a.rows(), 2 * a.rows()} {
		for _, keys := range []int{columnGroup, 2 * columnGroup, 4 * columnGroup} {
			for _, waves := range []int{1, 2, 4} {
				if a.registers(queries, keys) <= 200 || len(all) == 0 {
					all = append(all, schedule.Schedule{TileM: queries, TileN: keys, Threads: waves * a.wave})
				}
			}
		}
	}
	return cheapestFirst(all, a.cost)
}

// registers estimates how many a thread needs.
func (a *attention) registers(queries, keys int) int {
	depth, width := ceilDiv(int(a.depth.Max), columnGroup)*columnGroup, ceilDiv(int(a.width.Max), columnGroup)*columnGroup
	return (queries*(keys+width+depth/2) + keys*max(depth, width)/2) / a.wave
}

// attending is the state of one lane.
type attending struct {
	*thread
	*attention
	schedule.Schedule
	head, line, quarter *ir.Expr
	rows                []*ir.Expr     // the lane's queries, clamped
	q                   [][][]*ir.Expr // by slab and row
	peaks, totals       []*ir.Expr
	mixed               tile
}

func (a *attention) lower(s schedule.Schedule) []*loop.Kernel {
	waves := s.Threads / a.wave
	shape := []*ir.Expr{family.Size(a.batch), covering(a.queries, s.TileM*waves)}
	t := a.start("attention", ir.Product(shape), s.Threads)
	t.halfResults, t.Kernel().Absorbed = true, []*ir.Tensor{a.Scores.Tensor, a.Weights.Tensor}
	t.awaitPrevious()
	index := ir.Unflatten(t.block, shape)
	l := &attending{thread: t, attention: a, Schedule: s, head: t.LetIndex(index[0], shape[0])}
	l.line, l.quarter = a.place(mod(t.id, a.wave))
	top := times(ir.MulAdd(t.LetIndex(index[1], shape[1]), waves, over(t.id, a.wave)), s.TileM)
	t.when(ir.Lt(top, a.queries), func() {
		rows := sequence(s.TileM/a.rowStep(), func(i int) *ir.Expr { return plus(ir.Add(top, l.line), i*a.rowStep()) })
		l.begin(rows)
		t.repeat(over(a.keys, s.TileN), func(i *ir.Expr) { l.attend(times(i, s.TileN), s.TileN, false) })
		rest := mod(a.keys, s.TileN)
		t.repeat(covering(rest, columnGroup), func(i *ir.Expr) { l.attend(ir.MulAdd(i, columnGroup, ir.Sub(a.keys, rest)), columnGroup, true) })
		l.finish(rows)
	})
	return []*loop.Kernel{t.Kernel()}
}

// chunks evaluates count chunks together, and returns the words of each.
func (l *attending) chunks(count int, element func(chunk, i int) *ir.Expr) [][]*ir.Expr {
	values := l.evaluate(sequence(count*columnRun, func(i int) *ir.Expr { return element(i/columnRun, i%columnRun) })...)
	return sequence(count, func(i int) []*ir.Expr { return ir.Map(l.pack(l.input, values[i*columnRun:][:columnRun]), l.Let) })
}

// operand returns an element of the lane's chunk of a slab of a query or a key.
func (l *attending) operand(o family.Operand, axis, position *ir.Expr, slab, i int) *ir.Expr {
	k := ir.MulAdd(l.quarter, columnRun, ir.Int(slab*columnGroup+i))
	point := joined(family.Merged(l.Scores.Batch, l.head), family.Merged(l.Scores.K, k), ir.Bindings{axis: position})
	return orZero(ir.Lt(k, l.depth), ir.Substitute(o.Value(), point))
}

func (l *attending) begin(rows []*ir.Expr) {
	l.rows = ir.Map(rows, func(row *ir.Expr) *ir.Expr { return l.clamp(row, l.queries) })
	l.q = sequence(ceilDiv(int(l.depth.Max), columnGroup), func(slab int) [][]*ir.Expr {
		return l.chunks(len(rows), func(row, i int) *ir.Expr { return l.operand(l.Scores.A, l.Scores.M[0], l.rows[row], slab, i) })
	})
	l.peaks = ir.Map(rows, func(*ir.Expr) *ir.Expr { return l.mutable(ir.Float(ndarray.Float32, l.floor)) })
	l.totals = ir.Map(rows, func(*ir.Expr) *ir.Expr { return l.mutable(ir.Float(ndarray.Float32, 0)) })
	l.mixed = l.newTile(l.multiplier, l.TileM, ceilDiv(int(l.width.Max), columnGroup)*columnGroup)
}

// acrossRow combines a value over the four lanes that share a row.
func (l *attending) acrossRow(op ir.Op, x *ir.Expr) *ir.Expr {
	bits := 1
	if l.matrix.C.Lane[0].Column == 0 {
		bits = l.rowStep()
	}
	x = l.Let(x)
	x = l.Let(ir.Binary(op, x, l.exchange(x, bits)))
	return l.Let(ir.Binary(op, x, l.exchange(x, 2*bits)))
}

// attend takes in count keys from first, of which some may not exist if they are ragged.
func (l *attending) attend(first *ir.Expr, count int, ragged bool) {
	existing := func(key *ir.Expr) *ir.Expr {
		if ragged {
			return l.clamp(key, l.keys)
		}
		return key
	}
	keyOf := func(sum int) *ir.Expr {
		return ir.Add(first, ir.MulAdd(l.quarter, columnRun, ir.Int(sum/columnRun*columnGroup+sum%columnRun)))
	}
	held := sequence(count/quarters, func(sum int) *ir.Expr { return existing(keyOf(sum)) })

	products := l.newTile(l.multiplier, l.TileM, count)
	keys := sequence(count/l.matrix.N, func(j int) *ir.Expr { return existing(ir.Add(first, l.column(plus(l.line, j*l.matrix.N)))) })
	for slab, q := range l.q {
		l.multiply(products, q, l.chunks(len(keys), func(j, i int) *ir.Expr { return l.operand(l.Scores.B, l.Scores.N[0], keys[j], slab, i) }))
	}
	weights := make([][]*ir.Expr, len(l.rows))
	for i, row := range l.rows {
		scores := l.evaluate(sequence(len(held), func(j int) *ir.Expr { return l.scoreAt(row, held[j], l.Let(products.sums[i][j])) })...)
		for j := 0; ragged && j < len(scores); j++ {
			scores[j] = ir.Select(ir.Lt(keyOf(j), l.keys), scores[j], ir.Float(ndarray.Float32, math.Inf(-1)))
		}
		weights[i] = l.weigh(i, scores)
	}

	// A lane feeds an instruction's columns from neighbouring columns of V, which it can load together.
	perGroup := columnRun / l.run()
	for slab := range count / columnGroup {
		p := ir.Map(weights, func(row []*ir.Expr) []*ir.Expr {
			return ir.Map(l.pack(l.input, row[slab*columnRun:][:columnRun]), l.Let)
		})
		l.multiply(l.mixed, p, l.chunks(len(l.mixed.sums[0])/l.run(), func(j, i int) *ir.Expr {
			column := ir.MulAdd(l.line, perGroup, ir.Int(j/perGroup*columnGroup+j%perGroup))
			point := joined(family.Merged(l.batch, l.head), family.Merged(l.Attention.Output.N, column), ir.Bindings{l.Attention.Output.K[0]: held[slab*columnRun+i]})
			return orZero(ir.Lt(column, l.width), ir.Substitute(l.Attention.Output.B.Value(), point))
		}))
	}
}

// inRow returns the outer axes of the weights for a query.
func (l *attending) inRow(row *ir.Expr) ir.Bindings {
	return family.Merged(l.Weights.Outer, ir.Add(ir.Mul(l.head, l.queries), row))
}

func (l *attending) scoreAt(row, key, product *ir.Expr) *ir.Expr {
	c := l.Scores
	sum := ir.Cast(c.Sum.Type, product)
	stored := ir.Substitute(unnarrowed(c.Body), joined(family.Merged(c.Batch, l.head), ir.Bindings{c.M[0]: row, c.N[0]: key, c.Sum: sum}))
	point := joined(l.inRow(row), ir.Bindings{l.Weights.Along: key})
	for _, load := range ir.Find(ir.OpLoad, l.score) {
		if load.Tensor == c.Tensor {
			point[load], point[single(load)] = ir.Cast(load.Type, stored), stored
		}
	}
	return ir.Substitute(l.score, point)
}

// weigh returns the exponentials of a row's scores, having moved all that the row has summed to their peak.
func (l *attending) weigh(row int, scores []*ir.Expr) []*ir.Expr {
	scores = ir.Map(scores, l.Let)
	peak := l.peaks[row]
	for _, score := range scores {
		peak = ir.Max(peak, score)
	}
	peak = l.acrossRow(ir.OpMax, peak)
	rescale := l.exp(ir.Sub(l.peaks[row], peak))
	powers := ir.Map(scores, func(score *ir.Expr) *ir.Expr { return l.exp(ir.Sub(score, peak)) })
	total := ir.Mul(l.totals[row], rescale)
	for _, power := range powers {
		total = ir.Add(total, power)
	}
	l.Set(l.totals[row], total)
	l.Set(l.peaks[row], peak)
	for _, sum := range l.mixed.sums[row] {
		l.Set(sum, ir.Mul(sum, rescale))
	}
	return powers
}

func (l *attending) finish(rows []*ir.Expr) {
	c, perGroup := l.Attention.Output, columnRun/l.run()
	result := store{c.Tensor, c.Address(), c.Body, always}
	n := powerOfTwoDividing(l.width, columnRun)
	var stores []store
	for i, row := range l.rows {
		total := l.acrossRow(ir.OpAdd, l.totals[i])
		factor := l.Let(l.evaluate(ir.Substitute(l.factor, joined(l.inRow(row), ir.Bindings{l.Weights.Passes[1].Result: total})))[0])
		counts := ir.Lt(zero, l.keys)
		if l.blanks { // a row's weights are all NaN or none is
			counts = ir.Lt(ir.Float(ndarray.Float32, 0), total)
		}
		for first := 0; first < len(l.mixed.sums[i]); first += n {
			group, within := first/columnRun, first%columnRun
			run, runs := over(ir.MulAdd(l.quarter, columnRun, ir.Int(group*columnGroup+within)), n), over(l.width, n)
			at := inRuns(c.N, n, l.clamp(run, runs))
			for e := within; e < within+n; e++ {
				sum := orZero(counts, ir.Mul(l.Let(l.mixed.sums[i][group*columnRun+e%perGroup*l.run()+e/perGroup]), factor))
				point := joined(family.Merged(l.batch, l.head), at(e-within), ir.Bindings{c.M[0]: row, c.Sum: ir.Cast(c.Sum.Type, sum)})
				stores = append(stores, result.at(point, ir.And(ir.Lt(rows[i], l.queries), ir.Lt(run, runs))))
			}
		}
	}
	l.halfResults = isHalf(c.Tensor.Type)
	l.write(stores)
}
