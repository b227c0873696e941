package family

import (
	"cmp"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Operand is Load where Guard holds, and padding elsewhere. The load's type may be narrower than the sum's.
type Operand struct {
	Load, Guard *ir.Expr
	// Fill is the padding of an 8-bit operand whose zero point is not 0. It uses no axis, and nil means zero.
	Fill *ir.Expr
	// Decoded, if not nil, is the value that Load stands for: it unpacks the load, and applies constant zero points,
	// scales or tables. Unless it is one of 8-bit floats, the load is of a constant.
	Decoded *ir.Expr
}

// Address returns the offset that the operand reads.
func (o Operand) Address() *ir.Expr { return ir.Address(o.Load) }

// Value returns the operand as an expression.
func (o Operand) Value() *ir.Expr {
	value := cmp.Or(o.Decoded, o.Load)
	return ir.Select(o.Guard, value, cmp.Or(o.Fill, ir.Number(value.Type, 0)))
}

// Uses reports whether the operand depends on any of the axes.
func (o Operand) Uses(axes ...*ir.Expr) bool {
	return cmp.Or(o.Decoded, o.Load).Uses(axes...) || o.Guard.Uses(axes...)
}

// IsConstant reports whether the operand's values are known at compile time.
func (o Operand) IsConstant() bool {
	return o.Load.Tensor.IsConstant() && !o.Value().HasSize() && (o.Fill == nil || IsConstant(o.Fill))
}

// IsConstant reports whether e depends on axes and constants alone.
func IsConstant(e *ir.Expr) bool {
	return !e.HasSize() && !slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return !load.Tensor.IsConstant() })
}

// With returns the operand with its expressions rewritten, unless its load then is none.
func (o Operand) With(rewrite func(*ir.Expr) *ir.Expr) (Operand, bool) {
	o.Load, o.Guard = rewrite(o.Load), rewrite(o.Guard)
	if o.Decoded != nil {
		o.Decoded = rewrite(o.Decoded)
	}
	return o, o.Load.Op == ir.OpLoad
}

// Float8 returns the format of an operand that is a load of 8-bit floats, unscaled, and otherwise 0.
func (o Operand) Float8() ir.Float8 {
	if o.Decoded == nil || o.Decoded.Op != ir.OpFromFloat8 || o.Decoded.Args[0] != o.Load {
		return 0
	}
	return o.Decoded.Float8()
}

// IsByte reports whether t is int8 or uint8.
func IsByte(t ndarray.DType) bool { return t == ndarray.Int8 || t == ndarray.Uint8 }

// AsOperand matches a load, perhaps padded with zeros or widened.
func AsOperand(e *ir.Expr) (Operand, bool) {
	guard, e := unpadded(e)
	return Operand{Load: e, Guard: guard}, e.Op == ir.OpLoad && isDirect(guard) && isDirect(e.Args...)
}

// unpadded takes the zero padding and the widening casts off an expression.
func unpadded(e *ir.Expr) (guard, inner *ir.Expr) {
	guard = ir.Bool(true)
	for {
		switch {
		case e.Op == ir.OpCast && widens(e.Args[0].Type, e.Type):
			e = e.Args[0]
		case e.Op == ir.OpSelect && e.Args[2].Is(0):
			guard, e = ir.And(guard, e.Args[0]), e.Args[1]
		case e.Op == ir.OpSelect && e.Args[1].Is(0):
			guard, e = ir.And(guard, ir.Not(e.Args[0])), e.Args[2]
		default:
			return guard, e
		}
	}
}

func widens(from, to ndarray.DType) bool {
	return from.IsFloat() && ir.Arithmetic(from) == to || from.IsInt() && from.Size() < 4 && to == ndarray.Int32
}

func isDirect(indices ...*ir.Expr) bool {
	return !slices.ContainsFunc(indices, func(i *ir.Expr) bool { return i.HasLoad() || i.HasCheck() || i.HasReduce() })
}

// asFactor is AsOperand for a factor of a contraction, which may also have a fill or a decoding.
func asFactor(e *ir.Expr) (Operand, bool) {
	if o, ok := AsOperand(e); ok {
		return o, true
	}
	guard, inner := unpadded(e)
	if inner.Op == ir.OpSelect && IsByte(inner.Type) && guard.Is(1) {
		o := Operand{Load: inner.Args[1], Guard: inner.Args[0], Fill: inner.Args[2]}
		return o, o.Load.Op == ir.OpLoad && isDirect(o.Guard) && isDirect(o.Load.Args...) && len(o.Fill.Free()) == 0 && !o.Fill.HasReduce()
	}
	if inner.Op == ir.OpFromFloat8 && inner.Args[0].Op == ir.OpLoad {
		return Operand{Load: inner.Args[0], Guard: guard, Decoded: inner}, isDirect(guard) && isDirect(inner.Args[0].Args...)
	}
	if !inner.Type.IsFloat() || !isDirect(guard) || inner.HasCheck() || inner.HasReduce() || !IsConstant(inner) {
		return Operand{}, false
	}
	var largest *ir.Expr
	for _, load := range ir.Find(ir.OpLoad, inner) {
		if isDirect(load.Args...) && (largest == nil || load.Tensor.Len().Min > largest.Tensor.Len().Min) {
			largest = load
		}
	}
	return Operand{Load: largest, Guard: guard, Decoded: inner}, largest != nil && largest.Type.Size() < 4 && largest.Type != ndarray.Bool
}

// Code is the part of a decoding that differs for each element, and so is all that must be stored for each.
type Code struct {
	// Value is a part of the decoding that reads the operand's load and no other: a half, or an integer in
	// [Value.Min, Value.Max].
	Value *ir.Expr
	Bits  int // 2, 4, 8 or 16
}

// Code returns the operand's code: the outermost part that needs the fewest bits.
func (o Operand) Code() Code {
	code := Code{o.Load, 8 * o.Load.Type.Size()}
	ir.Visit(func(e *ir.Expr) bool {
		loads := ir.Find(ir.OpLoad, e)
		if !slices.Contains(loads, o.Load) {
			return false
		}
		if span := uint64(e.Max - e.Min); len(loads) == 1 && e.Type.IsInt() && e.Type != ndarray.Uint64 && span < 1<<8 {
			bits := 2
			for span >= 1<<bits {
				bits *= 2
			}
			if (bits < code.Bits || bits == code.Bits && code.Value == o.Load) && o.readsLoadOnlyIn(e) {
				code = Code{e, bits}
			}
		}
		return true
	}, cmp.Or(o.Decoded, o.Load))
	return code
}

func (o Operand) readsLoadOnlyIn(part *ir.Expr) bool {
	rest := ir.Substitute(cmp.Or(o.Decoded, o.Load), ir.Bindings{part: ir.NewVar("code", part.Type)})
	return !slices.Contains(ir.Find(ir.OpLoad, rest), o.Load)
}

// BlockOf returns how many neighbours along an axis share each value of e, as they do a scale: a power of two, or 0 if
// they are too few to count.
func BlockOf(e, axis *ir.Expr) int {
	const shortest, longest = 8, 1024
	for block := longest; block >= shortest; block /= 2 {
		number, within := ir.NewAxis("block", ir.CeilDiv(axis.Extent, ir.Int(block))), ir.NewAxis("k", ir.Int(block))
		if !ir.Substitute(e, ir.Bindings{axis: ir.MulAdd(number, block, within)}).Uses(within) {
			return block
		}
	}
	return 0
}
