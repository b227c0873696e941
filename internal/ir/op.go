package ir

// Op is an expression's opcode.
type Op uint8

// The opcodes. Operands have the result's type unless a comment says otherwise.
const (
	OpConst   Op = iota
	OpVar        // a loop variable, or a value that lowering has already computed
	OpSize       // a symbolic size
	OpLoad       // Tensor at the int64 indices Args
	OpEarlier    // the tensor being defined: in a scan at position Args[0], in a scatter at the destination
	OpReduce     // Args[0] folded over the variables Args[1:]
	OpCheck      // the index Args[0] if it is in [0, Args[1]); otherwise a fault that Name describes, and 0
	OpSelect     // Args[1] if the bool Args[0], else Args[2]; only the chosen side is evaluated
	OpCast       // floats to integers truncate and saturate, and NaN becomes 0
	OpBitcast    // between 32-bit or 64-bit types of one width
	OpPlanned    // the size Args[0], which passes through floats: see Planned

	OpFromFloat8 // the float32 that a uint8 code stands for, in the format Expr.Float8
	OpToFloat8   // the uint8 code of a float32

	OpAdd // integers wrap
	OpSub
	OpMul
	OpDiv      // integers truncate, and x/0 is 0
	OpRem      // integers only; has the sign of Args[0], and x%0 is 0
	OpFloorDiv // integers only
	OpMod      // integers only; has the sign of Args[1]
	OpMin      // keeps NaN
	OpMax      // keeps NaN
	OpAnd      // logical or bitwise
	OpOr
	OpXor
	OpShl  // the count is taken modulo the width
	OpShr  // arithmetic for signed types
	OpPow  // floats only
	OpFmod // floats only; what OpRem is to integers, exactly, and NaN for x%0
	// OpAtLeast is Args[0] if that is greater than Args[1], and else Args[1], which is not NaN. Floats only.
	OpAtLeast
	OpEq // these three yield a bool
	OpLt
	OpLe

	OpNeg
	OpAbs
	OpNot
	OpFloor // floats only, from here on
	OpCeil
	OpRound // ties to even
	OpSqrt
	OpExp
	OpExpm1
	OpLog
	OpLog1p
	OpTanh
	OpErf
	OpSin
	OpCos
	OpAtan
)

var opNames = [...]string{
	OpConst: "const", OpVar: "var", OpSize: "size", OpLoad: "load", OpEarlier: "earlier", OpReduce: "reduce",
	OpCheck: "check", OpSelect: "select", OpCast: "cast", OpBitcast: "bitcast", OpPlanned: "planned",
	OpFromFloat8: "fromfloat8", OpToFloat8: "tofloat8",
	OpAdd: "add", OpSub: "sub", OpMul: "mul", OpDiv: "div", OpRem: "rem", OpFloorDiv: "floordiv", OpMod: "mod",
	OpMin: "min", OpMax: "max", OpAnd: "and", OpOr: "or", OpXor: "xor", OpShl: "shl", OpShr: "shr", OpPow: "pow", OpFmod: "fmod",
	OpAtLeast: "atleast", OpEq: "eq", OpLt: "lt", OpLe: "le", OpNeg: "neg", OpAbs: "abs", OpNot: "not",
	OpFloor: "floor", OpCeil: "ceil", OpRound: "round", OpSqrt: "sqrt", OpExp: "exp", OpExpm1: "expm1",
	OpLog: "log", OpLog1p: "log1p", OpTanh: "tanh", OpErf: "erf", OpSin: "sin", OpCos: "cos", OpAtan: "atan",
}

func (op Op) String() string { return opNames[op] }

// IsBinary reports whether op takes two operands of one type.
func (op Op) IsBinary() bool { return op >= OpAdd && op <= OpLe }

// IsUnary reports whether op takes one operand of the result's type.
func (op Op) IsUnary() bool { return op >= OpNeg }

// IsComparison reports whether op compares its operands.
func (op Op) IsComparison() bool { return op >= OpEq && op <= OpLe }

// IsFloat8 reports whether op decodes or encodes an 8-bit float.
func (op Op) IsFloat8() bool { return op == OpFromFloat8 || op == OpToFloat8 }

// IsTranscendental reports whether op has no machine instruction, and is expanded before it is emitted.
func (op Op) IsTranscendental() bool { return op >= OpExp || op == OpPow || op == OpFmod }

// Reducer says how a reduction folds its values.
type Reducer uint8

// The reducers. The last two take one variable and yield the first position of the extreme, NaN being extreme.
const (
	Sum Reducer = iota
	Prod
	Maximum
	Minimum
	ArgMax
	ArgMin
)

func (r Reducer) String() string {
	return [...]string{"sum", "prod", "max", "min", "argmax", "argmin"}[r]
}

// Op returns the operation that combines two values.
func (r Reducer) Op() Op {
	return [...]Op{OpAdd, OpMul, OpMax, OpMin, OpMax, OpMin}[r]
}

// CarriesIndex reports whether the reduction yields a position instead of a value.
func (r Reducer) CarriesIndex() bool { return r >= ArgMax }
