package matmul

import (
	"math"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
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
