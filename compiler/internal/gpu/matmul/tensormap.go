package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
)

// tensorMap is how TMA sees an operand: as a batch of matrices, or as images that a window slides over.
type tensorMap struct {
	loop.TensorMap // without its box
	// coordinates are those of the first element of a copy, in terms of the contraction's axes. For images, the
	// window's corner is followed by the tap's distances from it.
	coordinates []*ir.Expr
	tensor      *ir.Tensor
	transposed  bool // the matrices are stored with the terms of a sum far apart
}

func (m *tensorMap) isIm2col() bool { return m.Lower != nil }

// The limits of a tensor map in im2col mode.
const (
	minCorner, maxCorner = -128, 127
	maxTapDistance       = 255
	maxTraversalStride   = 8
)

// newTensorMap starts a map with the axes along which the tensor is consecutive.
func newTensorMap(t *ir.Tensor, consecutive []*ir.Expr) *tensorMap {
	return &tensorMap{
		TensorMap:   loop.TensorMap{Dims: []*ir.Expr{family.Size(consecutive)}, Swizzle: rowBytes},
		coordinates: []*ir.Expr{family.RowMajor(consecutive)}, tensor: t,
	}
}

// tensorMapOfA returns nil if A is neither of those.
func (c *Contraction) tensorMapOfA() *tensorMap {
	run := c.operands.run
	if len(run) == 0 || family.Size(slices.Concat(c.operands.taps, run)).Min == 0 || c.operands.a.Load.Tensor.Len().Min > passes.MaxNarrow {
		return nil
	}
	if m := newTensorMap(c.operands.a.Load.Tensor, run); len(c.operands.taps) == 0 && c.matrices(m, c.operands.a, c.def.M) {
		return m
	}
	if m := newTensorMap(c.operands.a.Load.Tensor, run); c.images(m) {
		return m
	}
	return nil
}

// tensorMapOfB returns nil unless B is made at run time and TMA can fetch it where it is, which spares packing it.
func (c *Contraction) tensorMapOfB() *tensorMap {
	b, ok := family.AsOperand(c.operands.b.Value())
	if !ok || b.IsConstant() || b.Load.Type != c.types.B || b.Load.Tensor.Len().Min > passes.MaxNarrow {
		return nil
	}
	consecutive, rows := c.operands.run, c.def.N
	transposed := simt.IsHalf(c.types.B) && mergedStride(b.Address(), rows) == ix.One
	if transposed {
		consecutive, rows = rows, consecutive
	}
	m := newTensorMap(b.Load.Tensor, consecutive)
	m.transposed = transposed
	if mergedStride(b.Address(), consecutive) != ix.One || !c.matrices(m, b, rows) {
		return nil
	}
	return m
}

// mergedStride returns the stride of an offset along axes that it takes as one, or nil.
func mergedStride(offset *ir.Expr, axes []*ir.Expr) *ir.Expr {
	if len(axes) == 0 {
		return ix.Zero
	}
	stride := ix.StrideOf(offset, ix.Last(axes))
	for i, v := range axes {
		if stride == nil || ix.StrideOf(offset, v) != ir.Mul(stride, family.Size(axes[i+1:])) {
			return nil
		}
	}
	return stride
}

// add appends an axis, whose stride is in elements.
func (m *tensorMap) add(extent, stride, coordinate *ir.Expr) bool {
	chunk := simt.ChunkBytes / m.tensor.Type.Size()
	if extent.Is(1) {
		stride = ir.Int(chunk)
	}
	if stride == nil || stride.Min < 0 || stride.Is(0) || !ix.IsMultiple(stride, chunk) {
		return false
	}
	m.Dims, m.coordinates = append(m.Dims, extent), append(m.coordinates, coordinate)
	m.Strides = append(m.Strides, ix.Times(stride, m.tensor.Type.Size()))
	return true
}

// matrices adds an operand's rows, then the taps and the batch, if they fit in a map of four axes.
func (c *Contraction) matrices(m *tensorMap, o family.Operand, rows []*ir.Expr) bool {
	groups := [][]*ir.Expr{rows}
	if len(c.operands.taps) > 0 {
		groups = append(groups, c.operands.taps)
	}
	for _, v := range slices.Backward(c.def.Batch) {
		groups = append(groups, []*ir.Expr{v})
	}
	return m.addAll(o, groups)
}

// matricesOf returns the map of an operand that has a matrix at each point of a batch, or nil if it is not stored so.
func matricesOf(o family.Operand, consecutive []*ir.Expr, row *ir.Expr, batch []*ir.Expr) *tensorMap {
	groups := [][]*ir.Expr{{row}}
	for _, v := range slices.Backward(batch) {
		if merged := slices.Concat([]*ir.Expr{v}, ix.Last(groups)); len(groups) > 1 && mergedStride(o.Address(), merged) != nil {
			groups[len(groups)-1] = merged
		} else {
			groups = append(groups, []*ir.Expr{v})
		}
	}
	m := newTensorMap(o.Load.Tensor, consecutive)
	if mergedStride(o.Address(), consecutive) != ix.One || o.Load.Tensor.Len().Min > passes.MaxNarrow || !m.addAll(o, groups) {
		return nil
	}
	return m
}

// addAll completes the map with an axis for each group of an operand's, if there are at most three.
func (m *tensorMap) addAll(o family.Operand, groups [][]*ir.Expr) bool {
	const outerAxes = 3
	address := o.Address()
	m.Offset = ix.Times(ir.Substitute(address, ix.Zeroed(address.Free()...)), m.tensor.Type.Size())
	if len(groups) > outerAxes || !o.Guard.Is(1) || m.Offset.Min < 0 || !ix.IsMultiple(m.Offset, simt.ChunkBytes) {
		return false
	}
	for _, axes := range append(groups, nil, nil)[:outerAxes] {
		if !m.add(family.Size(axes), mergedStride(address, axes), family.RowMajor(axes)) {
			return false
		}
	}
	return true
}

// images matches an index of [image, y, x, run], any of the first three perhaps missing, that is guarded only
// against leaving the tensor.
func (c *Contraction) images(m *tensorMap) bool {
	load, atStart := c.operands.a.Load, ix.Zeroed(c.operands.run...).Rewriter()
	var inside ir.Facts
	for axis, index := range load.Args {
		inside = inside.Given(ir.And(ir.Le(ix.Zero, index), ir.Lt(index, load.Tensor.Shape[axis])), true)
		if start := atStart(index); !start.Uses(c.def.M...) && !start.Is(0) {
			return false
		}
	}
	isStricter := func(cond *ir.Expr) bool { return !inside.Implies(cond) }
	if len(c.def.Batch) > 0 || len(c.def.M) > 3 || slices.ContainsFunc(ir.Conjuncts(c.operands.a.Guard), isStricter) {
		return false
	}
	var distances []*ir.Expr
	m.Steps = []int{1}
	for i := range 3 {
		extent, stride, index, v := ix.One, ix.Zero, ix.Zero, ir.NewAxis("i", ix.One)
		if i < len(c.def.M) {
			v = c.def.M[len(c.def.M)-1-i]
			uses := func(index *ir.Expr) bool { return index.Uses(v) }
			axis := slices.IndexFunc(load.Args, uses)
			if axis < 0 || slices.ContainsFunc(load.Args[axis+1:], uses) {
				return false
			}
			index, stride = atStart(load.Args[axis]), ir.Product(load.Tensor.Shape[axis+1:])
			// Where the run takes in the taps along this axis, the rows of the map overlap, and there are fewer.
			_, reach, _ := ir.Extremes(ir.Sub(load.Args[axis], index))
			if reach == nil {
				return false
			}
			extent = ir.Sub(load.Tensor.Shape[axis], reach)
		}
		distance, corner := ir.Separate(index, c.operands.taps...)
		step, lower := max(family.Stride(corner, v).Min, 1), ir.Substitute(corner, ix.Zeroed(v))
		slides := corner == ir.MulAdd(v, int(step), lower) && lower.Op == ir.OpConst && !distance.Uses(c.def.M...)
		cornerFits := step <= maxTraversalStride && lower.Min >= minCorner && lower.Min <= maxCorner
		tapsFit := distance.Min >= 0 && distance.Max <= maxTapDistance
		if !slides || !cornerFits || !tapsFit || !m.add(extent, stride, corner) {
			return false
		}
		m.Steps = append(m.Steps, int(step))
		if i == 2 {
			m.coordinates = append(m.coordinates, distances...)
			return index == v.Settled()
		}
		upper, ok := upperCorner(extent, v.Extent, int(lower.Min), int(step))
		if !ok {
			return false
		}
		m.Lower, m.Upper = append(m.Lower, int(lower.Min)), append(m.Upper, upper)
		distances = append(distances, distance)
	}
	return false
}

// upperCorner returns how far beyond an image's last pixel the window's corner may go, for it to stop in exactly
// the given number of places.
func upperCorner(extent, places *ir.Expr, lower, step int) (upper int, ok bool) {
	for upper = maxCorner; upper >= minCorner; upper-- {
		if ix.Plus(ix.Over(ix.Plus(extent, upper-lower-1), step), 1) == places {
			return upper, true
		}
	}
	return 0, false
}
