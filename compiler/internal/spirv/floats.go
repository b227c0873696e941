package spirv

import (
	"math"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

const single = ndarray.Float32

var (
	comparisons = map[ir.Op]opcode{ir.OpEq: opFOrdEqual, ir.OpLt: opFOrdLessThan, ir.OpLe: opFOrdLessThanEqual}
	functions   = map[ir.Op]uint32{ir.OpAbs: glslFAbs, ir.OpFloor: glslFloor, ir.OpCeil: glslCeil, ir.OpRound: glslRoundEven}
)

func (k *kernel) floating(s *loop.Stmt, args []id) id {
	t, a, b := s.Args[0].Type, args[0], args[len(args)-1]
	switch s.Code {
	case ir.OpAdd, ir.OpSub:
		return k.sum(s.Code, t, a, b)
	case ir.OpMul:
		product := k.exactly(k.op(opFMul, t, a, b))
		k.factors[product] = [2]id{a, b}
		return product
	case ir.OpDiv:
		return k.divide(t, a, b)
	case ir.OpSqrt:
		return k.squareRoot(t, a)
	case ir.OpNeg:
		return k.negate(t, a)
	case ir.OpMin:
		return k.op(opSelect, t, k.test(opLogicalOr, k.test(opFOrdLessThan, a, b), k.test(opIsNan, a)), a, b)
	case ir.OpMax:
		return k.op(opSelect, t, k.test(opLogicalOr, k.test(opFOrdLessThan, b, a), k.test(opIsNan, a)), a, b)
	case ir.OpAtLeast:
		return k.op(opSelect, t, k.test(opFOrdLessThan, b, a), a, b)
	case ir.OpEq, ir.OpLt, ir.OpLe:
		return k.test(comparisons[s.Code], a, b)
	}
	return k.function(functions[s.Code], t, a)
}

// exactly keeps drivers from reassociating an operation, which would undo a rounding made by adding and subtracting.
// They then fuse nothing either, so sum does that.
func (k *kernel) exactly(result id) id {
	k.decorations.add(opDecorate, result, decorationNoContraction)
	return result
}

func (k *kernel) fma(t ndarray.DType, a, b, c id) id {
	return k.exactly(k.function(glslFma, t, a, b, c))
}
func (k *kernel) negate(t ndarray.DType, x id) id { return k.exactly(k.op(opFNegate, t, x)) }
func (k *kernel) number(x float64) id             { return k.literal(ir.Float(single, x)) }

// sum adds or subtracts, in one rounding if an operand is a product.
func (k *kernel) sum(op ir.Op, t ndarray.DType, a, b id) id {
	instruction, signed := opFAdd, func(x id) id { return x }
	if op == ir.OpSub {
		instruction, signed = opFSub, func(x id) id { return k.negate(t, x) }
	}
	if f, isProduct := k.factors[b]; isProduct {
		return k.fma(t, signed(f[0]), f[1], a)
	}
	if f, isProduct := k.factors[a]; isProduct {
		return k.fma(t, f[0], f[1], signed(b))
	}
	return k.exactly(k.op(instruction, t, a, b))
}

// probeFma finds the last bit of a square, which a rounded product loses. Drivers drop this where nothing divides.
func (k *kernel) probeFma() {
	const step = 0x1p-12
	x := k.op(opBitcast, single, k.op(opBitwiseXor, word, k.word(int(math.Float32bits(1+step))), k.hiddenZero))
	k.fuses = k.test(opFUnordNotEqual, k.fma(single, x, x, k.number(-(1+2*step))), k.number(0))
}

// A GPU's float32 quotients and roots are a few units off in the last place, which would move a quantiser's ties.
// One step of Newton's method rounds them properly.

func (k *kernel) divide(t ndarray.DType, a, b id) id {
	quotient := k.exactly(k.op(opFDiv, t, a, b))
	if t != single {
		return quotient
	}
	return k.refine(quotient, k.fma(t, k.negate(t, quotient), b, a), k.op(opFDiv, t, k.number(1), b))
}

func (k *kernel) squareRoot(t ndarray.DType, x id) id {
	root := k.exactly(k.function(glslSqrt, t, x))
	if t != single {
		return root
	}
	return k.refine(root, k.fma(t, k.negate(t, root), root, x), k.op(opFDiv, t, k.number(0.5), root))
}

// refine returns estimate + residual·slope. The estimate stays if it is exact or not finite, or if the residual was rounded.
func (k *kernel) refine(estimate, residual, slope id) id {
	better := k.fma(single, residual, slope, estimate)
	isFinite := k.test(opFOrdLessThan, k.function(glslFAbs, single, better), k.number(math.Inf(1)))
	isOff := k.test(opLogicalAnd, k.fuses, k.test(opFUnordNotEqual, residual, k.number(0)))
	return k.op(opSelect, single, k.test(opLogicalAnd, isOff, isFinite), better, estimate)
}
