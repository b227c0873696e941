package opspec

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// elementType is a type under MIGraphX's names for it.
type elementType struct {
	dtype  ndarray.DType
	number int
	name   string
}

var elementTypes = []elementType{
	{ndarray.Bool, 0, "bool"}, {ndarray.Float16, 1, "half"}, {ndarray.Float32, 2, "float"}, {ndarray.Float64, 3, "double"},
	{ndarray.Uint8, 4, "uint8"}, {ndarray.Int8, 5, "int8"}, {ndarray.Uint16, 6, "uint16"}, {ndarray.Int16, 7, "int16"},
	{ndarray.Int32, 8, "int32"}, {ndarray.Int64, 9, "int64"}, {ndarray.Uint32, 10, "uint32"}, {ndarray.Uint64, 11, "uint64"},
	{ndarray.BFloat16, 15, "bf16"},
}

func typeOf(dtype ndarray.DType) elementType {
	return elementTypes[slices.IndexFunc(elementTypes, func(t elementType) bool { return t.dtype == dtype })]
}

// spellings lists MIGraphX's two names for the type, then Trivet's own.
func (t elementType) spellings() []string {
	inC := t.name
	if t.dtype.IsInt() {
		inC += "_t"
	}
	return []string{t.name + "_type", inC, t.dtype.String()}
}

func (f *fields) elementType(key string, usual ndarray.DType) elementType {
	v := f.find(key)
	if v == nil {
		return typeOf(usual)
	}
	var names []string
	for _, t := range elementTypes {
		if v.kind == textKind && slices.Contains(t.spellings(), v.text) || v.kind == numberKind && v.number == float64(t.number) {
			return t
		}
		names = append(names, t.spellings()[:2]...)
	}
	hint := cmp.Or(suggest.Hint(v.text, names), ": use float, half, bf16, double, bool, or int8_t to uint64_t")
	f.fail(v.position, "unknown type %.60q%s", v.text, hint)
	return typeOf(usual)
}

// shape is a tensor's type, and how it lies in memory.
type shape struct {
	position
	dtype         ndarray.DType
	lens, strides []int // strides count elements
}

// String prints the shape as MIGraphX does.
func (s shape) String() string {
	return fmt.Sprintf("%s_type, %s, %s", typeOf(s.dtype).name, braced(s.lens), braced(s.strides))
}

// spelled prints the shape as a spec would give it.
func spelled(dtype ndarray.DType, lens []int) string {
	return fmt.Sprintf("{type: %s, lens: [%s]}", typeOf(dtype).spellings()[1], strings.Trim(braced(lens), "{}"))
}

func packedStrides(lens []int) []int {
	strides, step := make([]int, len(lens)), 1
	for axis, length := range slices.Backward(lens) {
		strides[axis], step = step, step*max(length, 1)
	}
	return strides
}

// fits reports whether a tensor is within the limits. It counts in floating point, which cannot wrap.
func fits(lens, strides []int) bool {
	elements, span := 1.0, 1.0
	for axis, length := range lens {
		elements *= float64(max(length, 1))
		if axis < len(strides) {
			span += float64(max(length-1, 0)) * float64(strides[axis])
		}
	}
	return len(lens) <= maxRank && max(elements, span) <= maxElements
}

func (f *fields) shape() shape {
	s := shape{position: f.object.position, dtype: f.elementType("type", ndarray.Float32).dtype}
	s.lens, s.strides = f.integers("lens", 0), f.integers("strides", 0)
	f.warnOfUnknown("a shape")
	switch {
	case s.lens == nil:
		f.fail(s.position, "the shape has no lens, and settings gives none")
	case !fits(s.lens, s.strides):
		f.fail(s.position, "the shape is past the limit of %d axes and %d elements", maxRank, maxElements)
	case len(s.strides) == 0:
		s.strides = packedStrides(s.lens)
	case len(s.strides) != len(s.lens):
		f.fail(s.position, "the shape has %d lens and %d strides", len(s.lens), len(s.strides))
	}
	return s
}

// storage describes the row-major array that holds a shape.
type storage struct {
	order []int // the shape's axes, from outermost in memory to innermost
	dims  []int // the array's shape
	// isDense means that the array's axes are those of order. If not, it is a vector that strides index.
	isDense bool
}

// storage leaves in place the axes that take no room, whether of length one or repeated by a stride of zero.
func (s shape) storage() storage {
	order, stored := make([]int, len(s.lens)), slices.Clone(s.lens)
	var moving []int
	for axis := range order {
		if order[axis] = axis; s.lens[axis] > 1 && s.strides[axis] > 0 {
			moving = append(moving, axis)
		} else {
			stored[axis] = min(stored[axis], 1)
		}
	}
	sorted := slices.SortedStableFunc(slices.Values(moving), func(a, b int) int { return s.strides[b] - s.strides[a] })
	span, isDense := 1, true
	for i, axis := range slices.Backward(sorted) {
		order[moving[i]], isDense = axis, isDense && s.strides[axis] == span
		span += (s.lens[axis] - 1) * s.strides[axis]
	}
	if !isDense && !slices.Contains(s.lens, 0) {
		return storage{order: order, dims: []int{span}}
	}
	dims := make([]int, len(order))
	for i, axis := range order {
		dims[i] = stored[axis]
	}
	return storage{order, dims, true}
}

// parameter returns a function's input for the shape, and the tensor that the operator sees in it.
func (s shape) parameter(name string) (input, seen *te.Tensor) {
	stored := s.storage()
	input = te.Placeholder(name, s.dtype, te.Dims(stored.dims...)...)
	switch {
	case !stored.isDense:
		return input, te.Compute(name+"_strided", te.Dims(s.lens...), func(index []te.Expr) te.Expr {
			offset := te.Const(0)
			for axis, i := range index {
				offset = offset.Add(i.Mul(te.Const(s.strides[axis])))
			}
			return input.At(offset)
		})
	case slices.IsSorted(stored.order) && slices.Equal(stored.dims, s.lens):
		return input, input
	}
	inverse := make([]int, len(stored.order))
	for i, axis := range stored.order {
		inverse[axis] = i
	}
	return input, ops.Expand(ops.Transpose(input, inverse...), te.Dims(s.lens...))
}

// overlaps reports whether an axis steps by less than the axes inside it span.
func (s shape) overlaps() bool {
	span := 1
	for _, axis := range slices.Backward(s.storage().order) {
		if s.lens[axis] > 1 && s.strides[axis] < span {
			return !slices.Contains(s.lens, 0)
		}
		span += max(s.lens[axis]-1, 0) * s.strides[axis]
	}
	return false
}

// store lays a result out as the shape says, which must not overlap. Gaps hold zero.
func (s shape) store(y *te.Tensor) *te.Tensor {
	stored := s.storage()
	switch {
	case stored.isDense && slices.IsSorted(stored.order):
		return y
	case stored.isDense:
		return ops.Transpose(y, stored.order...)
	}
	return te.Compute("strided", te.Dims(stored.dims...), func(offset te.Expr) te.Expr {
		index, inside := make([]te.Expr, len(s.lens)), te.Const(true)
		for _, axis := range stored.order {
			if index[axis] = te.Const(0); s.lens[axis] > 1 {
				stride := te.Const(s.strides[axis])
				index[axis], offset = offset.FloorDiv(stride), offset.Mod(stride)
				inside = inside.And(index[axis].Lt(te.Const(s.lens[axis])))
			}
		}
		return te.Select(inside.And(offset.Eq(te.Const(0))), y.At(index...), te.Const(0).Cast(s.dtype))
	})
}

// lensOf returns the shape of a tensor whose sizes are constant.
func lensOf(t *te.Tensor) []int {
	lens := make([]int, t.Rank())
	for axis := range lens {
		lens[axis], _ = t.Dim(axis).Int()
	}
	return lens
}
