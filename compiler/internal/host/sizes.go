package host

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
)

// sizes turns size expressions into a plan's straight-line program. A bool is 0 or 1.
type sizes struct {
	symbols []*ir.Expr
	ops     []program.SizeOp
	byOp    map[program.SizeOp]program.Size
	byExpr  map[*ir.Expr]program.Size
	err     error
}

func newSizes(symbols []*ir.Expr) *sizes {
	s := &sizes{symbols: symbols, byOp: map[program.SizeOp]program.Size{}, byExpr: map[*ir.Expr]program.Size{}}
	s.constant(1) // what a Size left at zero means
	return s
}

func (s *sizes) op(code program.SizeCode, a, b program.Size) program.Size {
	return s.add(program.SizeOp{Code: code, A: int64(a), B: int64(b)})
}

func (s *sizes) constant(n int64) program.Size {
	return s.add(program.SizeOp{Code: program.SizeConst, A: n})
}

func (s *sizes) add(op program.SizeOp) program.Size {
	at, known := s.byOp[op]
	if !known {
		at = program.Size(len(s.ops))
		s.byOp[op], s.ops = at, append(s.ops, op)
	}
	return at
}

// of returns the position of e's value; nil means 1.
func (s *sizes) of(e *ir.Expr) program.Size {
	if e == nil {
		return 0
	}
	at, known := s.byExpr[e]
	if !known {
		at = s.translate(e)
		s.byExpr[e] = at
	}
	return at
}

var sizeCodes = map[ir.Op]program.SizeCode{
	ir.OpAdd: program.SizeAdd, ir.OpMul: program.SizeMul, ir.OpFloorDiv: program.SizeDiv, ir.OpMod: program.SizeMod,
	ir.OpMin: program.SizeMin, ir.OpMax: program.SizeMax, ir.OpLt: program.SizeLess, ir.OpEq: program.SizeEqual,
}

func (s *sizes) translate(e *ir.Expr) program.Size {
	if n, ok := e.Int(); ok {
		return s.constant(n)
	}
	arg := func(i int) program.Size { return s.of(e.Args[i]) }
	not := func(x program.Size) program.Size { return s.op(program.SizeEqual, x, s.constant(0)) }
	negative := func(x program.Size) program.Size { return s.op(program.SizeMul, x, s.constant(-1)) }
	magnitude := func(x program.Size) program.Size { return s.op(program.SizeMax, x, negative(x)) }
	signed := func(x, like program.Size) program.Size {
		return s.op(program.SizeMul, x, s.op(program.SizeMax, s.op(program.SizeMin, like, s.constant(1)), s.constant(-1)))
	}
	logical := e.Type == ndarray.Bool
	switch {
	case usesFloats(e):
		if at, ok := s.throughFloats(e); ok {
			return at
		}
	case e.Op == ir.OpSize:
		return s.add(program.SizeOp{Code: program.SizeSymbol, A: int64(slices.Index(s.symbols, e))})
	case sizeCodes[e.Op] != 0:
		return s.op(sizeCodes[e.Op], arg(0), arg(1))
	case e.Op == ir.OpCast, e.Op == ir.OpCheck, e.Op == ir.OpPlanned:
		return arg(0)
	case e.Op == ir.OpNeg:
		return negative(arg(0))
	case e.Op == ir.OpSub:
		return s.op(program.SizeAdd, arg(0), negative(arg(1)))
	case e.Op == ir.OpDiv:
		return signed(signed(s.op(program.SizeDiv, magnitude(arg(0)), magnitude(arg(1))), arg(0)), arg(1))
	case e.Op == ir.OpRem:
		return signed(s.op(program.SizeMod, magnitude(arg(0)), magnitude(arg(1))), arg(0))
	case e.Op == ir.OpLe:
		return not(s.op(program.SizeLess, arg(1), arg(0)))
	case e.Op == ir.OpSelect:
		return s.op(program.SizeAdd, s.op(program.SizeMul, arg(0), arg(1)), s.op(program.SizeMul, not(arg(0)), arg(2)))
	case logical && e.Op == ir.OpNot:
		return not(arg(0))
	case logical && e.Op == ir.OpAnd:
		return s.op(program.SizeMin, arg(0), arg(1))
	case logical && e.Op == ir.OpOr:
		return s.op(program.SizeMax, arg(0), arg(1))
	case logical && e.Op == ir.OpXor:
		return not(s.op(program.SizeEqual, arg(0), arg(1)))
	}
	if s.err == nil {
		s.err = fmt.Errorf("a size depends on %v, which is not plain arithmetic: fix the sizes that it uses, or pass it through te.SizeOf", e)
	}
	return 0
}
