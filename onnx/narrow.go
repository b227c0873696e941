package onnx

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// A narrow type is one that arrays do not have: an 8-bit float, or an integer of less than a byte. A value of such a
// type is a tensor with a uint8 or int8 code in each element, which for a constant is a view of its packed bytes.

var float8Formats = map[proto.DataType]te.Float8{
	proto.Float8E4M3FN: te.E4M3FN, proto.Float8E4M3FNUZ: te.E4M3FNUZ, proto.Float8E5M2: te.E5M2, proto.Float8E5M2FNUZ: te.E5M2FNUZ,
}

// elementType is a type that arrays have, or a narrow type and the one that holds its codes.
type elementType struct {
	dtype  ndarray.DType
	narrow proto.DataType
}

func elementTypeOf(t proto.DataType) (elementType, error) {
	switch {
	case t == proto.Int4 || t == proto.Int2:
		return elementType{ndarray.Int8, t}, nil
	case t.NarrowBits() > 0:
		return elementType{ndarray.Uint8, t}, nil
	}
	dtype, err := t.DType()
	return elementType{dtype: dtype}, err
}

func (t elementType) String() string {
	if t.narrow != 0 {
		return t.narrow.String()
	}
	return t.dtype.String()
}

func (t elementType) float8() te.Float8 { return float8Formats[t.narrow] }

// constantValue reads a stored tensor.
func constantValue(name string, t *proto.Tensor, folder *proto.Folder) (*value, error) {
	element, _ := elementTypeOf(t.Type)
	if element.narrow == 0 {
		array, err := t.Array(folder)
		if err != nil {
			return nil, err
		}
		return &value{tensor: te.Constant(name, array)}, nil
	}
	packed, err := t.Packed(folder)
	if err != nil {
		return nil, err
	}
	codes := unpacked(name, packed, element, t.Dims)
	return &value{tensor: codes, narrow: t.Type}, codes.Err()
}

// unpacked views a list of bytes as codes of the given shape.
func unpacked(name string, packed *ndarray.NDArray, element elementType, shape []int) *te.Tensor {
	bits, last := element.narrow.NarrowBits(), len(shape)-1
	rows, count := shape, product(te.Dims(shape...))
	switch {
	case bits == 8:
	case last >= 0 && shape[last]%(8/bits) == 0:
		rows, count = append(slices.Clone(shape[:last]), shape[last]/(8/bits)), te.Const(shape[last])
	default: // a row may start inside a byte
		return ops.Reshape(ops.Unpack(te.Constant(name, packed), bits, element.dtype, count), te.Dims(shape...))
	}
	packed, err := packed.Reshape(rows...)
	switch {
	case err != nil:
		return te.Failed(err)
	case bits == 8:
		return te.Constant(name, packed)
	}
	return ops.Unpack(te.Constant(name, packed), bits, element.dtype, count)
}

// codeMovers are the operators that only move the elements of their first input, and so suit any type.
var codeMovers = []string{"Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}

// carried returns the narrow type that the node's results take from its first input, or 0.
func (n *node) carried() proto.DataType {
	if n.has(0) && n.Operator.Domain == "" && slices.Contains(codeMovers, n.Operator.Name) {
		return n.inputs[0].narrow
	}
	return 0
}

func narrowError(t proto.DataType) error { return fmt.Errorf("%w %v", proto.ErrType, t) }

// codes returns an input that may be of a narrow type.
func (n *node) codes(i int) *te.Tensor {
	if n.value(i).tensor == nil {
		n.failf("input %d is a sequence, want a tensor", i)
	}
	return n.valid(n.inputs[i].tensor)
}

func (n *node) typeOf(i int) elementType { return elementType{n.codes(i).DType(), n.inputs[i].narrow} }

// elementType reads an attribute that may name a narrow type.
func (n *node) elementType(name string) elementType {
	t, err := elementTypeOf(proto.DataType(n.requiredInteger(name)))
	if err != nil {
		n.failf("%w", err)
	}
	return t
}

// yieldCodes is yield for one result that may be of a narrow type.
func (n *node) yieldCodes(codes *te.Tensor, t elementType) {
	if n.yield(codes); !n.blocked {
		n.results[len(n.results)-1].narrow = t.narrow
	}
}

// cast converts the first input.
func (n *node) cast(to elementType) {
	n.ignore("round_mode") // it concerns float8e8m0
	x, saturate := n.codes(0), n.integer("saturate", 1) != 0
	if format := n.typeOf(0).float8(); format != 0 {
		x = ops.Map(format.Decode, x)
	}
	switch {
	case to.narrow == 0:
		x = ops.Cast(x, to.dtype)
	case to.float8() != 0:
		x = ops.Map(func(e te.Expr) te.Expr { return to.float8().Encode(e, saturate) }, x)
	default: // the low bits are kept, as by any integer
		spare := te.Const(8 - to.narrow.NarrowBits())
		x = ops.Map(func(e te.Expr) te.Expr { return e.Cast(ndarray.Int32).Cast(to.dtype).Shl(spare).Shr(spare) }, x)
	}
	n.yieldCodes(x, to)
}
