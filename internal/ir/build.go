package ir

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Const returns the constant x of type t.
func Const(t ndarray.DType, x Scalar) *Expr { return intern(Expr{Op: OpConst, Type: t, Bits: x}) }

// Int returns an int64 constant, the type of sizes and indices.
func Int[T int | int64](n T) *Expr { return Const(ndarray.Int64, uint64(n)) }

// Number returns n as a constant of any type.
func Number(t ndarray.DType, n int64) *Expr {
	if t.IsFloat() {
		return Float(t, float64(n))
	}
	return Const(t, Convert(ndarray.Int64, t, uint64(n)))
}

// Float returns a floating-point constant.
func Float(t ndarray.DType, f float64) *Expr { return Const(t, FloatScalar(t, f)) }

// Bool returns a bool constant.
func Bool(b bool) *Expr { return Const(ndarray.Bool, boolScalar(b)) }

// node interns an operation, or the constant that its bounds show it to be.
func node(op Op, t ndarray.DType, args ...*Expr) *Expr {
	return intern(Expr{Op: op, Type: t, Args: args}).Settled()
}

// Settled returns e, or its one possible value: an axis of extent 1 is 0.
func (e *Expr) Settled() *Expr {
	if e.Min == e.Max && e.Op != OpConst && !e.HasCheck() {
		return Const(e.Type, uint64(e.Min))
	}
	return e
}

// Load returns the element of t at the given indices.
func Load(t *Tensor, index ...*Expr) *Expr {
	index = Map(index, (*Expr).Settled)
	if t.Kind == Constant && allConstant(index) {
		if at, ok := t.position(index); ok {
			return Const(t.Type, ReadScalar(t.Type, t.Data, at))
		}
	}
	return intern(Expr{Op: OpLoad, Type: t.Type, Tensor: t, Args: index})
}

func allConstant(es []*Expr) bool {
	return !slices.ContainsFunc(es, func(e *Expr) bool { return e.Op != OpConst })
}

// Earlier reads the scan or scatter being defined.
func Earlier(t ndarray.DType, position ...*Expr) *Expr { return node(OpEarlier, t, position...) }

// Check returns index, checked at run time to be in [0, extent).
func Check(index, extent *Expr, message string) *Expr {
	if (Facts{}).InRange(index, extent) {
		return index
	}
	return intern(Expr{Op: OpCheck, Type: ndarray.Int64, Name: message, Args: []*Expr{index, extent}})
}

// Reduce folds body over the axes.
func Reduce(r Reducer, body *Expr, axes ...*Expr) *Expr {
	t, kept := body.Type, []*Expr{nil}
	if r.CarriesIndex() {
		t = ndarray.Int64
	}
	for _, v := range axes {
		switch {
		case r.CarriesIndex() && v.Max == 0:
			return Int(0)
		case v.Extent.Is(0):
			return r.Identity(t)
		case v.Extent.Is(1):
			body = Substitute(body, Bindings{v: Int(0)})
		default:
			kept = append(kept, v)
		}
	}
	if kept[0] = body; len(kept) == 1 {
		return body
	}
	return intern(Expr{Op: OpReduce, Type: t, Bits: uint64(r), Args: kept})
}

// Select returns a where cond holds, and b elsewhere.
func Select(cond, a, b *Expr) *Expr {
	switch {
	case cond.Is(1) || a == b:
		return a
	case cond.Is(0):
		return b
	case cond.Op == OpNot:
		return Select(cond.Args[0], b, a)
	case a.Op == OpSelect && a.Args[0] == cond:
		return Select(cond, a.Args[1], b)
	case b.Op == OpSelect && b.Args[0] == cond:
		return Select(cond, a, b.Args[2])
	case a.Op == OpSelect && a.Args[2] == b && !a.Args[0].HasLoad(): // two paddings are one
		return Select(And(cond, a.Args[0]), a.Args[1], b)
	case a.Type == ndarray.Bool && a.Is(1) && b.Is(0):
		return cond
	case a.Type.IsFloat() && cond.Op == OpLt && cond.Args[0] == b && cond.Args[1] == a:
		if _, _, isNumber := FloatRange(b); isNumber {
			return Binary(OpAtLeast, a, b)
		}
	}
	return node(OpSelect, a.Type, cond, a, b)
}

// Cast converts x to type t.
func Cast(t ndarray.DType, x *Expr) *Expr {
	switch {
	case x.Type == t:
		return x
	case x.Op == OpConst:
		return Const(t, Convert(x.Type, t, x.Bits))
	case t == ndarray.Bool:
		return Not(Eq(x, Number(x.Type, 0)))
	case x.Op == OpCast && castIsExact(x):
		return Cast(t, x.Args[0])
	}
	return node(OpCast, t, x)
}

func castIsExact(cast *Expr) bool {
	from := cast.Args[0]
	lo, hi := typeRange(cast.Type)
	return from.Type == ndarray.Bool || hasBounds(from.Type) && hasBounds(cast.Type) && from.Min >= lo && from.Max <= hi
}

// Bitcast reads the bits of x as type t.
func Bitcast(t ndarray.DType, x *Expr) *Expr {
	switch {
	case x.Type == t:
		return x
	case x.Op == OpConst:
		return Const(t, Decode(t, Encode(x.Type, x.Bits)))
	}
	return node(OpBitcast, t, x)
}

// Unary applies a unary opcode.
func Unary(op Op, x *Expr) *Expr {
	switch {
	case x.Op == OpConst:
		return Const(x.Type, Apply(op, x.Type, x.Bits, 0))
	case op == OpNeg && x.Type == ndarray.Int64:
		return Mul(x, Int(-1))
	case (op == OpNeg || op == OpNot) && x.Op == op:
		return x.Args[0]
	case op == OpAbs && (x.Type.IsUnsigned() || x.Min >= 0):
		return x
	case op == OpAbs && x.Type.IsInt():
		return Max(x, Unary(OpNeg, x))
	}
	return node(op, x.Type, x)
}

// Binary applies a binary opcode.
func Binary(op Op, a, b *Expr) *Expr {
	a, b = a.Settled(), b.Settled()
	t := a.Type
	if op.IsComparison() {
		t = ndarray.Bool
	}
	if a.Op == OpConst && b.Op == OpConst {
		return Const(t, Apply(op, a.Type, a.Bits, b.Bits))
	}
	if a.Op == OpConst && commutes(op) {
		a, b = b, a
	}
	var simpler *Expr
	switch {
	case a.Type.IsFloat():
		simpler = simplifyFloat(op, a, b)
	case a.Type == ndarray.Bool:
		simpler = simplifyBool(op, a, b)
	case a.Type == ndarray.Int64:
		simpler = simplifyIndex(op, a, b)
	case a.Type == ndarray.Int32:
		simpler = simplifyOffset(op, a, b)
	}
	if simpler != nil {
		return simpler
	}
	return node(op, t, a, b)
}

func commutes(op Op) bool {
	return op == OpAdd || op == OpMul || op >= OpMin && op <= OpXor || op == OpEq
}

func simplifyFloat(op Op, a, b *Expr) *Expr {
	exponent, _ := b.Float()
	switch {
	case b.Is(1) && (op == OpMul || op == OpDiv || op == OpPow), b.Is(0) && op == OpSub:
		return a
	case a == b && (op == OpMin || op == OpMax):
		return a
	case op == OpPow && (b.Is(2) || b.Is(3) || b.Is(4)):
		return Mul(Binary(OpPow, a, Float(a.Type, exponent-1)), a)
	}
	return nil
}

// simplifyOffset cancels and gathers what is added to an integer, as zero points are.
func simplifyOffset(op Op, a, b *Expr) *Expr {
	switch {
	case op != OpAdd && op != OpSub:
	case b.Is(0):
		return a
	case op == OpSub && b.Op == OpConst:
		return Add(a, Unary(OpNeg, b))
	case op == OpSub && a.Op == OpAdd && a.Args[1] == b:
		return a.Args[0]
	case a.Op == OpAdd && b.Op == OpConst && a.Args[1].Op == OpConst:
		return Add(a.Args[0], Add(a.Args[1], b))
	}
	return nil
}

func simplifyBool(op Op, a, b *Expr) *Expr {
	switch op {
	case OpMin:
		return And(a, b)
	case OpMax:
		return Or(a, b)
	case OpEq:
		return Not(Binary(OpXor, a, b))
	case OpLt:
		return And(Not(a), b)
	case OpLe:
		return Or(Not(a), b)
	case OpXor:
		if b.Is(0) {
			return a
		} else if b.Is(1) {
			return Not(a)
		}
	case OpAnd, OpOr:
		if a == b || b.Is(int64(boolScalar(op == OpAnd))) {
			return a
		} else if b.Op == OpConst {
			return b
		}
	}
	return nil
}

func simplifyIndex(op Op, a, b *Expr) *Expr {
	var facts Facts
	switch op {
	case OpAdd:
		return polyOf(a).plus(polyOf(b), 1).expr()
	case OpSub:
		return polyOf(a).plus(polyOf(b), -1).expr()
	case OpMul:
		return multiply(a, b)
	case OpDiv, OpRem:
		if b.Min >= 0 && facts.LessEq(Int(0), a) { // truncating is flooring
			return Binary(op-OpDiv+OpFloorDiv, a, b)
		}
	case OpFloorDiv, OpMod:
		return simplifyDivision(op, a, b)
	case OpMin, OpMax:
		if op == OpMax && facts.LessEq(b, a) || op == OpMin && facts.LessEq(a, b) {
			return a
		} else if op == OpMax && facts.LessEq(a, b) || op == OpMin && facts.LessEq(b, a) {
			return b
		}
	case OpEq:
		if a == b || facts.Less(a, b) || facts.Less(b, a) {
			return Bool(a == b)
		}
	case OpLt:
		if holds := facts.Less(a, b); holds || facts.LessEq(b, a) {
			return Bool(holds)
		}
	case OpLe:
		if holds := facts.LessEq(a, b); holds || facts.Less(b, a) {
			return Bool(holds)
		}
	}
	return nil
}

// Add returns a+b.
func Add(a, b *Expr) *Expr { return Binary(OpAdd, a, b) }

// Sub returns a-b.
func Sub(a, b *Expr) *Expr { return Binary(OpSub, a, b) }

// Mul returns a*b.
func Mul(a, b *Expr) *Expr { return Binary(OpMul, a, b) }

// Div returns a/b.
func Div(a, b *Expr) *Expr { return Binary(OpDiv, a, b) }

// FloorDiv returns a/b, rounded down.
func FloorDiv(a, b *Expr) *Expr { return Binary(OpFloorDiv, a, b) }

// CeilDiv returns a/b for a positive b, rounded up.
func CeilDiv(a, b *Expr) *Expr { return FloorDiv(Add(a, Sub(b, Int(1))), b) }

// Mod returns what FloorDiv leaves.
func Mod(a, b *Expr) *Expr { return Binary(OpMod, a, b) }

// Min returns the lesser of a and b.
func Min(a, b *Expr) *Expr { return Binary(OpMin, a, b) }

// Max returns the greater of a and b.
func Max(a, b *Expr) *Expr { return Binary(OpMax, a, b) }

// Eq returns a == b.
func Eq(a, b *Expr) *Expr { return Binary(OpEq, a, b) }

// Lt returns a < b.
func Lt(a, b *Expr) *Expr { return Binary(OpLt, a, b) }

// Le returns a <= b.
func Le(a, b *Expr) *Expr { return Binary(OpLe, a, b) }

// And returns a && b, or a & b.
func And(a, b *Expr) *Expr { return Binary(OpAnd, a, b) }

// Or returns a || b, or a | b.
func Or(a, b *Expr) *Expr { return Binary(OpOr, a, b) }

// Not returns !x, or ^x.
func Not(x *Expr) *Expr { return Unary(OpNot, x) }

// MulAdd returns the index a*scale + b.
func MulAdd(a *Expr, scale int, b *Expr) *Expr { return Add(Mul(a, Int(scale)), b) }

// Product multiplies sizes.
func Product(sizes []*Expr) *Expr {
	product := Int(1)
	for _, s := range sizes {
		product = Mul(product, s)
	}
	return product
}

// Flatten returns the row-major position of index in shape.
func Flatten(index, shape []*Expr) *Expr {
	flat := Int(0)
	for i, x := range index {
		flat = Add(Mul(flat, shape[i]), x)
	}
	return flat
}

// Unflatten is the inverse of Flatten, for a position inside the shape.
func Unflatten(flat *Expr, shape []*Expr) []*Expr {
	index := make([]*Expr, len(shape))
	first := slices.IndexFunc(shape, func(s *Expr) bool { return !s.Is(1) })
	for i := len(shape) - 1; i >= 0; i-- {
		if i == first {
			index[i] = flat
		} else {
			index[i], flat = Mod(flat, shape[i]), FloorDiv(flat, shape[i])
		}
	}
	return index
}

// Map applies f to each element.
func Map[A, B any](in []A, f func(A) B) []B {
	out := make([]B, len(in))
	for i, a := range in {
		out[i] = f(a)
	}
	return out
}

// Permute returns the elements at the given positions.
func Permute(elements []*Expr, order []int) []*Expr {
	return Map(order, func(i int) *Expr { return elements[i] })
}
