package ir

import (
	"math"

	"github.com/x448/float16"

	"github.com/trivet/trivet/ndarray"
)

// Scalar is a value of any type: an integer or bool extended to 64 bits, or the bits of a float64.
// The functions in this file define what each opcode means.
type Scalar = uint64

// Arithmetic returns the type in which values of type t are computed: half types are for storage only.
func Arithmetic(t ndarray.DType) ndarray.DType {
	if t == ndarray.Float16 || t == ndarray.BFloat16 {
		return ndarray.Float32
	}
	return t
}

// FloatScalar rounds f to the precision in which t is computed.
func FloatScalar(t ndarray.DType, f float64) Scalar {
	if t != ndarray.Float64 {
		f = float64(float32(f))
	}
	return math.Float64bits(f)
}

// intScalar wraps n to the width of t.
func intScalar(t ndarray.DType, n uint64) Scalar {
	spare := 64 - 8*t.Size()
	switch {
	case t == ndarray.Bool:
		return n & 1
	case t.IsUnsigned():
		return n << spare >> spare
	}
	return uint64(int64(n<<spare) >> spare)
}

func boolScalar(b bool) Scalar {
	if b {
		return 1
	}
	return 0
}

// Encode returns the bits that store x in an array of type t.
func Encode(t ndarray.DType, x Scalar) uint64 {
	f := float32(math.Float64frombits(x))
	switch t {
	case ndarray.Float32:
		return uint64(math.Float32bits(f))
	case ndarray.Float16:
		return uint64(float16.Fromfloat32(f).Bits())
	case ndarray.BFloat16:
		if math.IsNaN(float64(f)) {
			return 0x7fc0
		}
		b := math.Float32bits(f)
		return uint64((b + 0x7fff + b>>16&1) >> 16)
	}
	return x
}

// Decode is the inverse of Encode.
func Decode(t ndarray.DType, stored uint64) Scalar {
	switch t {
	case ndarray.Bool:
		return boolScalar(uint8(stored) != 0)
	case ndarray.Float64:
		return stored
	case ndarray.Float32:
		return math.Float64bits(float64(math.Float32frombits(uint32(stored))))
	case ndarray.Float16:
		return math.Float64bits(float64(float16.Frombits(uint16(stored)).Float32()))
	case ndarray.BFloat16:
		return Decode(ndarray.Float32, stored<<16)
	}
	return intScalar(t, stored)
}

// Convert casts x from one type to another.
func Convert(from, to ndarray.DType, x Scalar) Scalar {
	f := math.Float64frombits(x)
	switch {
	case to == ndarray.Bool && from.IsFloat():
		return boolScalar(f != 0)
	case to == ndarray.Bool:
		return boolScalar(x != 0)
	case to.IsFloat():
		if from == ndarray.Uint64 {
			f = float64(x)
		} else if !from.IsFloat() {
			f = float64(int64(x))
		}
		return Decode(to, Encode(to, math.Float64bits(f)))
	case from.IsFloat():
		return truncate(to, f)
	}
	return intScalar(to, x)
}

func truncate(to ndarray.DType, f float64) Scalar {
	lo, hi := typeRange(to)
	switch {
	case math.IsNaN(f) || to.IsUnsigned() && f <= 0:
		return 0
	case to == ndarray.Uint64 && f >= 1<<64:
		return math.MaxUint64
	case to == ndarray.Uint64:
		return uint64(f)
	case f <= float64(lo):
		return uint64(lo)
	case f >= float64(hi):
		return uint64(hi)
	}
	return uint64(int64(f))
}

// Apply computes a unary or binary operation on operands of type t. A unary one ignores b.
func Apply(op Op, t ndarray.DType, a, b Scalar) Scalar {
	if !t.IsFloat() {
		return applyInt(op, t, a, b)
	}
	x, y := math.Float64frombits(a), math.Float64frombits(b)
	switch op {
	case OpEq:
		return boolScalar(x == y)
	case OpLt:
		return boolScalar(x < y)
	case OpLe:
		return boolScalar(x <= y)
	}
	return FloatScalar(t, applyFloat(op, x, y))
}

var floatFuncs = [...]func(float64) float64{
	OpAbs: math.Abs, OpFloor: math.Floor, OpCeil: math.Ceil, OpRound: math.RoundToEven, OpSqrt: math.Sqrt,
	OpExp: math.Exp, OpExpm1: math.Expm1, OpLog: math.Log, OpLog1p: math.Log1p, OpTanh: math.Tanh, OpErf: math.Erf,
	OpSin: math.Sin, OpCos: math.Cos, OpAtan: math.Atan,
}

func applyFloat(op Op, x, y float64) float64 {
	switch op {
	case OpAdd:
		return x + y
	case OpSub:
		return x - y
	case OpMul:
		return x * y
	case OpDiv:
		return x / y
	case OpMin:
		return min(x, y)
	case OpMax:
		return max(x, y)
	case OpAtLeast:
		if x > y {
			return x
		}
		return y
	case OpPow:
		return math.Pow(x, y)
	case OpFmod:
		return math.Mod(x, y)
	case OpNeg:
		return -x
	}
	return floatFuncs[op](x)
}

func applyInt(op Op, t ndarray.DType, a, b Scalar) Scalar {
	less := int64(a) < int64(b)
	if t == ndarray.Uint64 {
		less = a < b
	}
	count := b & uint64(8*t.Size()-1)
	var r uint64
	switch op {
	case OpEq:
		return boolScalar(a == b)
	case OpLt:
		return boolScalar(less)
	case OpLe:
		return boolScalar(less || a == b)
	case OpMin, OpMax:
		if less == (op == OpMin) {
			return a
		}
		return b
	case OpAdd:
		r = a + b
	case OpSub:
		r = a - b
	case OpMul:
		r = a * b
	case OpDiv, OpRem, OpFloorDiv, OpMod:
		r = divide(op, t, a, b)
	case OpAnd:
		r = a & b
	case OpOr:
		r = a | b
	case OpXor:
		r = a ^ b
	case OpShl:
		r = a << count
	case OpShr:
		if r = a >> count; !t.IsUnsigned() {
			r = uint64(int64(a) >> count)
		}
	case OpNeg:
		r = -a
	case OpAbs:
		if r = a; !t.IsUnsigned() && int64(a) < 0 {
			r = -a
		}
	case OpNot:
		r = ^a
	}
	return intScalar(t, r)
}

func divide(op Op, t ndarray.DType, a, b uint64) uint64 {
	switch x, y := int64(a), int64(b); {
	case b == 0:
		return 0
	case t.IsUnsigned() && (op == OpDiv || op == OpFloorDiv):
		return a / b
	case t.IsUnsigned():
		return a % b
	case op == OpDiv:
		return uint64(x / y)
	case op == OpRem:
		return uint64(x % y)
	case op == OpFloorDiv:
		return uint64(floorDiv(x, y))
	default:
		return uint64(floorMod(x, y))
	}
}

// Identity returns the value of a reduction over nothing.
func (r Reducer) Identity(t ndarray.DType) *Expr {
	lo, hi := typeRange(t)
	if t == ndarray.Uint64 {
		lo, hi = 0, -1
	}
	switch op := r.Op(); {
	case op == OpAdd:
		return Number(t, 0)
	case op == OpMul:
		return Number(t, 1)
	case t.IsFloat() && op == OpMax:
		return Float(t, math.Inf(-1))
	case t.IsFloat():
		return Float(t, math.Inf(1))
	case op == OpMax:
		return Number(t, lo)
	}
	return Number(t, hi)
}
