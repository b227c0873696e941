package emit

import (
	"fmt"
	"math"
	"strconv"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

const scalarTypes = `typedef signed char i8; typedef short i16; typedef int i32; typedef long long i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned u32; typedef unsigned long long u64;
typedef u8 b8; typedef u16 f16; typedef u16 bf16; typedef float f32; typedef double f64;
#define PRAGMA(text) _Pragma(#text)
#define EACH_LANE(n) UNROLL(n) for (int l = 0; l < n; l++)`

var scalarNames = [...]string{
	ndarray.Bool: "b8", ndarray.Int8: "i8", ndarray.Int16: "i16", ndarray.Int32: "i32", ndarray.Int64: "i64",
	ndarray.Uint8: "u8", ndarray.Uint16: "u16", ndarray.Uint32: "u32", ndarray.Uint64: "u64",
	ndarray.Float16: "f16", ndarray.BFloat16: "bf16", ndarray.Float32: "f32", ndarray.Float64: "f64",
}

var (
	signedOfSize   = map[int]ndarray.DType{1: ndarray.Int8, 2: ndarray.Int16, 4: ndarray.Int32, 8: ndarray.Int64}
	unsignedOfSize = map[int]ndarray.DType{1: ndarray.Uint8, 2: ndarray.Uint16, 4: ndarray.Uint32, 8: ndarray.Uint64}

	operators = map[ir.Op]string{
		ir.OpAdd: "+", ir.OpSub: "-", ir.OpMul: "*", ir.OpDiv: "/", ir.OpAnd: "&", ir.OpOr: "|", ir.OpXor: "^",
		ir.OpShl: "<<", ir.OpShr: ">>", ir.OpEq: "==", ir.OpLt: "<", ir.OpLe: "<=",
	}
	beats = map[ir.Op]string{ir.OpMin: "<", ir.OpMax: ">"}
)

func (p *printer) literal(e *ir.Expr) string {
	f, isFloat := e.Float()
	stored := ir.Encode(e.Type, e.Bits)
	switch {
	case e.Type != ir.Arithmetic(e.Type):
		return fmt.Sprintf("(%s)%#x", scalarNames[e.Type], stored)
	case math.IsNaN(f) && isFloat, math.IsInf(f, 0) && isFloat:
		return p.bitcast(unsignedOfSize[e.Type.Size()], e.Type, fmt.Sprintf("%#xu", stored))
	case e.Type == ndarray.Float32:
		return parenthesized(strconv.FormatFloat(f, 'e', -1, 32) + "f")
	case isFloat:
		return parenthesized(strconv.FormatFloat(f, 'e', -1, 64))
	case e.Type == ndarray.Uint64 || e.Min == math.MinInt64:
		return fmt.Sprintf("(%s)%#xull", scalarNames[e.Type], stored)
	case e.Type == ndarray.Int64:
		return parenthesized(fmt.Sprintf("%dll", e.Min))
	case e.Type == ndarray.Int32 && e.Min != math.MinInt32:
		return parenthesized(strconv.FormatInt(e.Min, 10))
	}
	return fmt.Sprintf("(%s)%d", scalarNames[e.Type], e.Min)
}

func parenthesized(number string) string {
	if number[0] == '-' {
		return "(" + number + ")"
	}
	return number
}

// scalar returns the text of an operation on one lane. It must agree with ir.Apply and ir.Convert.
func (p *printer) scalar(s *loop.Stmt, args []string) string {
	op, t := s.Code, s.Args[0].Type
	a, b := args[0], args[len(args)-1]
	switch {
	case op == ir.OpSelect:
		return fmt.Sprintf("%s ? %s : %s", a, args[1], b)
	case op == ir.OpCast && s.Plain:
		return fmt.Sprintf("(%s)%s", scalarNames[s.Dst.Type], a)
	case op == ir.OpCast:
		return p.cast(t, s.Dst.Type, a)
	case op == ir.OpBitcast:
		return p.bitcast(t, s.Dst.Type, a)
	case op == ir.OpNot && t == ndarray.Bool:
		return "!" + a
	case op == ir.OpNot:
		return "~" + a
	case op == ir.OpAtLeast:
		return fmt.Sprintf("%s > %s ? %[1]s : %[2]s", a, b)
	case t.IsFloat() && op == ir.OpNeg:
		return "-" + a
	case t.IsFloat() && operators[op] == "":
		return p.dialect.function(p, op, t, args)
	case t.IsFloat() || op.IsComparison() || op >= ir.OpAnd && op <= ir.OpXor:
		return fmt.Sprintf("%s %s %s", a, operators[op], b)
	}
	return p.integer(s, a, b)
}

// integer computes in unsigned types, whose overflow every dialect defines.
func (p *printer) integer(s *loop.Stmt, a, b string) string {
	t := s.Dst.Type
	name, wide := scalarNames[t], scalarNames[unsignedOfSize[max(t.Size(), 4)]]
	switch s.Code {
	case ir.OpMin:
		return fmt.Sprintf("%s < %s ? %[1]s : %[2]s", a, b)
	case ir.OpMax:
		return fmt.Sprintf("%s < %s ? %[2]s : %[1]s", a, b)
	case ir.OpNeg:
		return fmt.Sprintf("(%s)-(%s)%s", name, wide, a)
	case ir.OpShl:
		return fmt.Sprintf("(%s)((%s)%s << (%s & %d))", name, wide, a, b, 8*t.Size()-1)
	case ir.OpShr:
		return fmt.Sprintf("%s >> (%s & %d)", a, b, 8*t.Size()-1)
	case ir.OpAdd, ir.OpSub, ir.OpMul:
		return fmt.Sprintf("(%s)((%s)%s %s (%[2]s)%[5]s)", name, wide, a, operators[s.Code], b)
	}
	quotient := s.Code == ir.OpDiv || s.Code == ir.OpFloorDiv
	operator := map[bool]string{true: "/", false: "%"}[quotient]
	if s.Plain || t.IsUnsigned() {
		text := fmt.Sprintf("(%s)((%s)%s %s (%[2]s)%[5]s)", name, wide, a, operator, b)
		if s.Args[1].Const != nil && !s.Args[1].Const.Is(0) {
			return text
		}
		return fmt.Sprintf("%s ? %s : 0", b, text)
	}
	// The least integer over -1 traps, as does anything over 0.
	body := map[ir.Op]string{
		ir.OpDiv:      "b == -1 ? (%[1]s)-(%[2]s)a : a / b",
		ir.OpFloorDiv: "b == -1 ? (%[1]s)-(%[2]s)a : a / b - (a %% b != 0 && (a < 0) != (b < 0))",
		ir.OpRem:      "b == -1 ? 0 : a %% b",
		ir.OpMod:      "b == -1 ? 0 : a %% b + (a %% b != 0 && (a < 0) != (b < 0) ? b : 0)",
	}[s.Code]
	p.define("INLINE %[1]s %[3]v_%[1]s(%[1]s a, %[1]s b) { return b == 0 ? 0 : "+body+"; }", name, wide, s.Code)
	return fmt.Sprintf("%v_%s(%s, %s)", s.Code, name, a, b)
}

func (p *printer) bitcast(from, to ndarray.DType, x string) string {
	p.define("INLINE %[2]s %[1]s_as_%[2]s(%[1]s x) { union { %[1]s a; %[2]s b; } u; u.a = x; return u.b; }", scalarNames[from], scalarNames[to])
	return fmt.Sprintf("%s_as_%s(%s)", scalarNames[from], scalarNames[to], x)
}

func (p *printer) cast(from, to ndarray.DType, x string) string {
	source, target := scalarNames[from], scalarNames[to]
	switch {
	case from == ndarray.BFloat16:
		return p.bitcast(ndarray.Uint32, to, "(u32)"+x+" << 16")
	case to == ndarray.BFloat16:
		p.define("INLINE bf16 f32_to_bf16(f32 x) { u32 b = %s; return x != x ? 0x7fc0 : (b + 0x7fff + (b >> 16 & 1)) >> 16; }",
			p.bitcast(from, ndarray.Uint32, "x"))
	case from.IsFloat() && to.IsInt():
		least, most := ir.Maximum.Identity(to), ir.Minimum.Identity(to)
		p.define("INLINE %[2]s %[1]s_to_%[2]s(%[1]s x) { return x >= (%[1]s)%[4]s ? %[4]s : x > (%[1]s)%[3]s ? (%[2]s)x : x == x ? %[3]s : 0; }",
			source, target, p.literal(least), p.literal(most))
	case from != ndarray.Float16 && to != ndarray.Float16:
		return fmt.Sprintf("(%s)%s", target, x)
	}
	return fmt.Sprintf("%s_to_%s(%s)", source, target, x)
}

// extreme is the minimum or maximum that keeps NaN, for dialects with no instruction for it.
func (p *printer) extreme(op ir.Op, t ndarray.DType, args []string) string {
	p.define("INLINE %[1]s %[2]v_%[1]s(%[1]s a, %[1]s b) { return a %[3]s b || a != a ? a : b; }",
		scalarNames[t], op, beats[op])
	return fmt.Sprintf("%v_%s(%s, %s)", op, scalarNames[t], args[0], args[1])
}

var floatFunctions = map[ir.Op]string{ir.OpAbs: "fabs", ir.OpSqrt: "sqrt", ir.OpFloor: "floor", ir.OpCeil: "ceil", ir.OpRound: "rint"}

// floatCall returns a call of the function that C has for an operation on one float.
func floatCall(op ir.Op, t ndarray.DType, x string) string {
	return fmt.Sprintf("%s%s(%s)", floatFunctions[op], floatSuffix(t), x)
}

// floatSuffix ends the names of C's functions for a type.
func floatSuffix(t ndarray.DType) string {
	if t == ndarray.Float32 {
		return "f"
	}
	return ""
}
