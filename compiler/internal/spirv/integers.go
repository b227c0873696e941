package spirv

import (
	"math"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// apply returns an operation on one lane. It must agree with ir.Apply and ir.Convert.
func (k *kernel) apply(s *loop.Stmt, args []id) id {
	from, to := s.Args[0].Type, s.Dst.Type
	switch {
	case s.Code == ir.OpSelect:
		return k.op(opSelect, to, args...)
	case s.Code == ir.OpCast && s.Plain && from.IsFloat() && to.IsInt():
		return k.truncate(to, args[0])
	case s.Code == ir.OpCast:
		return k.cast(from, to, args[0])
	case s.Code == ir.OpBitcast && k.scalar(from) == k.scalar(to):
		return args[0]
	case s.Code == ir.OpBitcast:
		return k.op(opBitcast, to, args[0])
	case from == ndarray.Bool:
		return k.logical(s.Code, args)
	case from.IsFloat():
		return k.floating(s, args)
	}
	return k.integer(s, args)
}

var logicalOps = map[ir.Op]opcode{
	ir.OpAnd: opLogicalAnd, ir.OpMin: opLogicalAnd, ir.OpOr: opLogicalOr, ir.OpMax: opLogicalOr,
	ir.OpXor: opLogicalNotEqual, ir.OpEq: opLogicalEqual, ir.OpNot: opLogicalNot,
}

func (k *kernel) logical(op ir.Op, args []id) id {
	switch op {
	case ir.OpLt:
		return k.test(opLogicalAnd, k.test(opLogicalNot, args[0]), args[1])
	case ir.OpLe:
		return k.test(opLogicalOr, k.test(opLogicalNot, args[0]), args[1])
	}
	return k.test(logicalOps[op], args...)
}

var integerOps = map[ir.Op]opcode{
	ir.OpAdd: opIAdd, ir.OpSub: opISub, ir.OpMul: opIMul, ir.OpNeg: opSNegate, ir.OpEq: opIEqual,
	ir.OpAnd: opBitwiseAnd, ir.OpOr: opBitwiseOr, ir.OpXor: opBitwiseXor, ir.OpNot: opNot,
}

// bySign returns the instruction for a type.
func bySign[T opcode | uint32](t ndarray.DType, signed, unsigned T) T {
	if t.IsUnsigned() {
		return unsigned
	}
	return signed
}

func (k *kernel) integer(s *loop.Stmt, args []id) id {
	t, a, b := s.Args[0].Type, args[0], args[len(args)-1]
	count := func() id { return k.op(opBitwiseAnd, t, b, k.constant(t, uint64(8*t.Size()-1))) }
	switch s.Code {
	case ir.OpMin:
		return k.function(bySign[uint32](t, glslSMin, glslUMin), t, a, b)
	case ir.OpMax:
		return k.function(bySign[uint32](t, glslSMax, glslUMax), t, a, b)
	case ir.OpLt:
		return k.test(bySign(t, opSLessThan, opULessThan), a, b)
	case ir.OpLe:
		return k.test(bySign(t, opSLessThanEqual, opULessThanEqual), a, b)
	case ir.OpShl:
		return k.op(opShiftLeftLogical, t, a, count())
	case ir.OpShr:
		return k.op(bySign(t, opShiftRightArithmetic, opShiftRightLogical), t, a, count())
	case ir.OpDiv, ir.OpFloorDiv, ir.OpRem, ir.OpMod:
		if s.Plain || t.IsUnsigned() {
			return k.hideQuotient(t, k.divideNaturals(s, a, b))
		}
		return k.hideQuotient(t, k.divideIntegers(s.Code, t, a, b))
	}
	return k.op(integerOps[s.Code], s.Dst.Type, args...)
}

// hideQuotient keeps the driver from reasoning about what a division yields, in a kernel that divides 64-bit integers.
// There NVIDIA's 580 miscompiles both those divisions and the narrower ones of their results.
func (k *kernel) hideQuotient(t ndarray.DType, x id) id {
	if !k.dividesLongs {
		return x
	}
	return k.op(opBitwiseXor, t, x, k.cast(word, t, k.hiddenZero))
}

func dividesLongs(body []*loop.Stmt) (found bool) {
	visit(body, func(s *loop.Stmt) {
		isDivision := s.Op == loop.Apply && (isQuotient(s.Code) || s.Code == ir.OpRem || s.Code == ir.OpMod)
		found = found || isDivision && s.Dst.Type.IsInt() && s.Dst.Type.Size() > word.Size()
	})
	return found
}

func isQuotient(op ir.Op) bool { return op == ir.OpDiv || op == ir.OpFloorDiv }

func (k *kernel) divideNaturals(s *loop.Stmt, a, b id) id {
	t, op := s.Dst.Type, opUMod
	if isQuotient(s.Code) {
		op = opUDiv
	}
	if divisor := s.Args[1].Const; divisor != nil && !divisor.Is(0) {
		return k.op(op, t, a, b)
	}
	zero := k.constant(t, 0)
	byZero := k.test(opIEqual, b, zero)
	return k.op(opSelect, t, byZero, zero, k.op(op, t, a, k.op(opSelect, t, byZero, k.constant(t, 1), b)))
}

// divideIntegers avoids what Vulkan leaves undefined: a divisor of 0 or -1, and the remainder of a negative number.
func (k *kernel) divideIntegers(op ir.Op, t ndarray.DType, a, b id) id {
	zero, one := k.constant(t, 0), k.constant(t, 1)
	byZero, byMinusOne := k.test(opIEqual, b, zero), k.test(opIEqual, b, k.constant(t, math.MaxUint64))
	divisor := k.op(opSelect, t, k.test(opLogicalOr, byZero, byMinusOne), one, b)
	quotient := k.op(opSDiv, t, a, divisor)
	remainder := k.op(opISub, t, a, k.op(opIMul, t, quotient, divisor))
	if op == ir.OpFloorDiv || op == ir.OpMod {
		signsDiffer := k.test(opSLessThan, k.op(opBitwiseXor, t, a, b), zero)
		roundedUp := k.test(opLogicalAnd, k.test(opINotEqual, remainder, zero), signsDiffer)
		quotient = k.op(opISub, t, quotient, k.op(opSelect, t, roundedUp, one, zero))
		remainder = k.op(opIAdd, t, remainder, k.op(opSelect, t, roundedUp, b, zero))
	}
	if !isQuotient(op) {
		return remainder
	}
	return k.op(opSelect, t, byZero, zero, k.op(opSelect, t, byMinusOne, k.op(opSNegate, t, a), quotient))
}
