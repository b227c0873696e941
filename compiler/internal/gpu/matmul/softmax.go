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
	score, factor *ir.Expr
	floor         float64
	blanks        bool // weights that are NaN become 0
}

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
	scales := weight.Op == ir.OpDiv || weight.Op == ir.OpMul
	if !scales || weight.Args[0] != power || weight.Args[1].Uses(r.Along, peak.Result) {
		return s, false
	}
	s.factor = ir.Binary(weight.Op, ir.Float(ndarray.Float32, 1), weight.Args[1])
	return s, true
}
