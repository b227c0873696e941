package matmul

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// runningRows is a lane's part of the softmax of some queries, which takes in their scores a few keys at a time.
type runningRows struct {
	*attention
	t          *simt.Thread
	layout     layout
	head, slot *ir.Expr
	// rows are the lane's queries, and clamped those that it reads.
	rows, clamped []*ir.Expr
	// unscaled is the score, less a scale that the exponentials apply as they subtract the peak. That is 0 if there is none.
	unscaled      *ir.Expr
	scale         float64
	peaks, totals []*ir.Expr
}

func (a *attention) newRunningRows(t *simt.Thread, l layout, score, head, slot *ir.Expr, rows []*ir.Expr) *runningRows {
	r := &runningRows{attention: a, t: t, layout: l, head: head, slot: slot, rows: rows, unscaled: score}
	if t.HalfResults && a.floor == -math.MaxFloat32 && !a.problem.Precision.Strict {
		r.scale, r.unscaled = a.withoutScale(score)
	}
	r.clamped = ir.Map(rows, func(row *ir.Expr) *ir.Expr { return t.Clamp(row, a.queries) })
	r.peaks = ir.Map(rows, func(*ir.Expr) *ir.Expr { return t.Mutable(ir.Float(ndarray.Float32, a.floor)) })
	r.totals = ir.Map(rows, func(*ir.Expr) *ir.Expr { return t.Mutable(ir.Float(ndarray.Float32, 0)) })
	return r
}

// scores returns those of the lane's ith row, given its products with some keys.
func (r *runningRows) scores(i int, keys, products []*ir.Expr) []*ir.Expr {
	return r.t.Evaluate(ix.Sequence(len(keys), func(j int) *ir.Expr {
		return ir.Substitute(r.unscaled, ix.Joined(r.at(r.head, r.clamped[i], keys[j]), ir.Bindings{r.product: r.t.Let(products[j])}))
	})...)
}

// acrossRow combines a value over the lanes that share a row.
func (r *runningRows) acrossRow(op ir.Op, x *ir.Expr) *ir.Expr {
	return r.t.AcrossLanes(op, x, r.layout.lanesPerRow, r.layout.slotStride)
}

// weigh returns the exponentials of the ith row's scores, and what moves the row's earlier sums to their peak.
func (r *runningRows) weigh(i int, scores []*ir.Expr) (powers []*ir.Expr, rescale *ir.Expr) {
	t := r.t
	scores = ir.Map(scores, t.Let)
	scaled, exp := func(x *ir.Expr) *ir.Expr { return x }, func(x *ir.Expr) *ir.Expr { return t.Let(ir.Unary(ir.OpExp, x)) }
	if r.scale > 0 {
		scaled = func(x *ir.Expr) *ir.Expr { return ir.Mul(x, ir.Float(ndarray.Float32, r.scale*math.Log2E)) }
		exp = func(x *ir.Expr) *ir.Expr { return t.Call(loop.FastExp2, ndarray.Float32, 0, x) }
	}
	peak := t.Let(ir.Max(r.peaks[i], scaled(r.acrossRow(ir.OpMax, inChains(ir.OpMax, scores)))))
	rescale = exp(ir.Sub(r.peaks[i], peak))
	powers = ir.Map(scores, func(score *ir.Expr) *ir.Expr { return exp(ir.Sub(scaled(score), peak)) })
	t.Set(r.totals[i], ir.Add(ir.Mul(r.totals[i], rescale), inChains(ir.OpAdd, powers)))
	t.Set(r.peaks[i], peak)
	return powers, rescale
}

// inChains combines values in two chains, so that an operation need not wait for the one before it.
func inChains(op ir.Op, values []*ir.Expr) *ir.Expr {
	values = slices.Clone(values)
	for i := 2; i < len(values); i++ {
		values[i%2] = ir.Binary(op, values[i%2], values[i])
	}
	if len(values) == 1 {
		return values[0]
	}
	return ir.Binary(op, values[0], values[1])
}

func (r *runningRows) rescale(sums []*ir.Expr, factor *ir.Expr) {
	for _, sum := range sums {
		r.t.Set(sum, ir.Mul(sum, factor))
	}
}

// finish stores the rows. Of each band of columns, each lane of a line has run neighbours in turn.
func (r *runningRows) finish(mixed accumulator, run int) {
	t, n := r.t, ix.PowerOfTwoDividing(r.width, columnRun)
	var stores []simt.Store
	for i, row := range r.clamped {
		total := r.acrossRow(ir.OpAdd, r.totals[i])
		for first := 0; first < len(mixed[i]); first += n {
			column := ir.MulAdd(r.slot, run, ir.Int(first/run*run*r.layout.lanesPerRow+first%run))
			// It stores n at a time, which are inside the result or outside it as a whole.
			number, count := ix.Over(column, n), ix.Over(r.width, n)
			at := ix.InRuns(r.output.N, n, t.Clamp(number, count))
			inside := ir.And(ir.Lt(r.rows[i], r.queries), ir.Lt(number, count))
			for e := range n {
				stores = append(stores, r.resultFrom(t.Let(mixed[i][first+e]), total).At(ix.Joined(r.at(r.head, row, ix.Zero), at(e)), inside))
			}
		}
	}
	t.HalfResults = r.problem.KeepsFewBits()
	t.Write(stores)
}
