package host

import (
	"math"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

var floatCodes = map[ir.Op]program.SizeCode{
	ir.OpAdd: program.SizeFloatAdd, ir.OpMul: program.SizeFloatMul, ir.OpDiv: program.SizeFloatDiv, ir.OpLt: program.SizeFloatLess,
	ir.OpMax: program.SizeFloatMax, ir.OpAtLeast: program.SizeFloatMax,
	ir.OpFloor: program.SizeFloor, ir.OpRound: program.SizeRound, ir.OpSqrt: program.SizeSqrt,
}

func usesFloats(e *ir.Expr) bool {
	return e.Op != ir.OpSelect && (e.Type.IsFloat() || len(e.Args) > 0 && e.Args[0].Type.IsFloat())
}

// throughFloats translates an operation that usesFloats. For each of these, rounding float64's result to float32
// gives what float32 itself would.
func (s *sizes) throughFloats(e *ir.Expr) (at program.Size, ok bool) {
	if x, isConstant := e.Float(); isConstant {
		return s.add(program.SizeOp{Code: program.SizeFloatConst, A: int64(math.Float64bits(x))}), true
	}
	if simpler := inPlanOperations(e); simpler != nil {
		return s.of(simpler), true
	}
	a, b := s.of(e.Args[0]), s.of(e.Args[len(e.Args)-1])
	switch {
	case e.Op == ir.OpCast && e.Type == ndarray.Int64:
		at = s.op(program.SizeToWhole, a, a)
	case e.Op == ir.OpCast && !e.Args[0].Type.IsFloat():
		at = s.op(program.SizeToFloat, a, a)
	case e.Op == ir.OpCast && e.Type.IsFloat():
		at = a
	case floatCodes[e.Op] != 0:
		at = s.op(floatCodes[e.Op], a, b)
	default:
		return 0, false
	}
	if e.Type == ndarray.Float32 {
		at = s.op(program.SizeToSingle, at, at)
	}
	return at, e.Type == ir.Arithmetic(e.Type)
}

// inPlanOperations spells an operation on floats that a plan lacks, or returns nil.
func inPlanOperations(e *ir.Expr) *ir.Expr {
	a, b := e.Args[0], e.Args[len(e.Args)-1]
	negative := func(x *ir.Expr) *ir.Expr { return ir.Mul(x, ir.Float(x.Type, -1)) }
	switch e.Op {
	case ir.OpNeg:
		return negative(a)
	case ir.OpSub:
		return ir.Add(a, negative(b))
	case ir.OpCeil:
		return negative(ir.Unary(ir.OpFloor, negative(a)))
	case ir.OpAbs:
		return ir.Max(a, negative(a))
	case ir.OpMin:
		return negative(ir.Max(negative(a), negative(b)))
	case ir.OpLe:
		return ir.Not(ir.Lt(b, a))
	case ir.OpEq:
		return ir.Not(ir.Or(ir.Lt(a, b), ir.Lt(b, a)))
	}
	return nil
}
