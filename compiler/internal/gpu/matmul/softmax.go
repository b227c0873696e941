package matmul

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// softmax is weights of the form exp(score - max(peak, floor)) * factor, with factor the same along a row.
type softmax struct {
	// score mentions the variable product, and factor the variable total, which is the sum of the exponentials.
	score, factor, product, total *ir.Expr
	floor                         float64
	blanks                        bool // weights that are NaN become 0
}

var noScore = ir.Float(ndarray.Float32, math.Inf(-1))

// unnarrowed returns a value as it was before it was made fit to be stored as a half.
func unnarrowed(e *ir.Expr) *ir.Expr {
	if e.Op != ir.OpCast || !simt.IsHalf(e.Type) {
		return simt.Single(e)
	}
	return simt.Single(passes.Unclamped(e.Args[0]))
}

func asSoftmax(r *family.Rows) (s softmax, ok bool) {
	if len(r.Passes) != 2 || r.Passes[0].Reducer != ir.Maximum || r.Passes[1].Reducer != ir.Sum {
		return s, false
	}
	peak, power, weight := r.Passes[0], r.Passes[1].Value, unnarrowed(r.Body)
	s.score, s.total, s.floor = peak.Value, r.Passes[1].Result, -math.MaxFloat32
	score := s.score
	// Keys that all three leave out, as a decoder's step does those past its length, might as well have no score.
	if score.Op == ir.OpSelect && score.Args[2] == noScore && isZeroUnless(score.Args[0], power) && isZeroUnless(score.Args[0], weight) {
		score, power, weight = score.Args[1], power.Args[1], unnarrowed(uncast(weight).Args[1])
	}
	if power.Op != ir.OpExp || power.Type != ndarray.Float32 || power.Args[0].Op != ir.OpSub || power.Args[0].Args[0] != score {
		return s, false
	}
	if shift := power.Args[0].Args[1]; shift.Op == ir.OpMax && shift.Args[0] == peak.Result && shift.Args[1].Op == ir.OpConst {
		floor, _ := shift.Args[1].Float()
		s.floor = max(s.floor, floor)
	} else if shift != peak.Result {
		return s, false
	}
	if weight.Op == ir.OpSelect && weight.Args[0] == ir.Eq(weight.Args[1], weight.Args[1]) && weight.Args[2].Is(0) {
		weight, s.blanks = weight.Args[1], true
	}
	scales := weight.Op == ir.OpDiv || weight.Op == ir.OpMul
	if !scales || weight.Args[0] != power || weight.Args[1].Uses(r.Along, peak.Result) {
		return s, false
	}
	s.factor = ir.Binary(weight.Op, ir.Float(ndarray.Float32, 1), weight.Args[1])
	return s, true
}

func isZeroUnless(cond, e *ir.Expr) bool {
	e = uncast(e)
	return e.Op == ir.OpSelect && e.Args[0] == cond && e.Args[2].Is(0)
}

func uncast(e *ir.Expr) *ir.Expr {
	for e.Op == ir.OpCast && e.Type.IsFloat() && e.Args[0].Type.IsFloat() {
		e = e.Args[0]
	}
	return e
}

// withoutScale returns a score as a positive number times another that is the product or noScore, or else 0 and the score.
func (s softmax) withoutScale(score *ir.Expr) (scale float64, rest *ir.Expr) {
	switch e := uncast(score); {
	case e == s.product:
		return 1, e
	case e.Op == ir.OpSelect && e.Args[2] == noScore && !e.Args[0].Uses(s.product):
		if scale, rest = s.withoutScale(e.Args[1]); scale > 0 {
			return scale, ir.Select(e.Args[0], rest, noScore)
		}
	case e.Op == ir.OpMul || e.Op == ir.OpDiv:
		by, isConstant := e.Args[1].Float()
		if e.Op == ir.OpDiv {
			by = 1 / by
		}
		if scale, rest = s.withoutScale(e.Args[0]); isConstant && scale*by > 0 && scale*by <= 1 {
			return scale * by, rest
		}
	}
	return 0, score
}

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
