package gpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// engineMap is how Hopper's copy engine sees an operand: as a batch of matrices, or as images that a window slides over.
type engineMap struct {
	loop.TensorMap // without its box
	// coordinates are those of the first element of a copy, in terms of the contraction's axes. For images, the
	// window's corner is followed by the tap's distances from it.
	coordinates []*ir.Expr
	tensor      *ir.Tensor
	transposed  bool // the matrices are stored with the terms of a sum far apart
}

// newEngineMap starts a map with the axes along which the tensor is consecutive.
func newEngineMap(t *ir.Tensor, consecutive []*ir.Expr) *engineMap {
	return &engineMap{
		TensorMap:   loop.TensorMap{Dims: []*ir.Expr{family.Size(consecutive)}, Swizzle: rowBytes},
		coordinates: []*ir.Expr{ir.Flatten(consecutive, ir.Extents(consecutive))}, tensor: t,
	}
}

// engineMap returns nil if A is neither of those.
func (c *contraction) engineMap() *engineMap {
	run := c.operands.run
	if len(run) == 0 || family.Size(slices.Concat(c.taps, run)).Min == 0 || c.a.Load.Tensor.Len().Min > maxNarrow {
		return nil
	}
	if m := newEngineMap(c.a.Load.Tensor, run); len(c.taps) == 0 && c.matrices(m, c.a, c.M) {
		return m
	}
	if m := newEngineMap(c.a.Load.Tensor, run); c.images(m) {
		return m
	}
	return nil
}

// directMap returns nil unless B is made at run time and the engine can fetch it where it is, which spares packing it.
func (c *contraction) directMap() *engineMap {
	b, ok := family.AsOperand(c.b)
	if !ok || b.IsConstant() || b.Load.Type != c.input || b.Load.Tensor.Len().Min > maxNarrow {
		return nil
	}
	consecutive, rows := c.operands.run, c.N
	transposed := isHalf(c.input) && mergedStride(b.Address(), rows) == one
	if transposed {
		consecutive, rows = rows, consecutive
	}
	m := newEngineMap(b.Load.Tensor, consecutive)
	if m.transposed = transposed; mergedStride(b.Address(), consecutive) != one || !c.matrices(m, b, rows) {
		return nil
	}
	return m
}

// mergedStride returns the stride of an offset along axes that it takes as one, or nil.
func mergedStride(offset *ir.Expr, axes []*ir.Expr) *ir.Expr {
	if len(axes) == 0 {
		return zero
	}
	stride := strideOf(offset, last(axes))
	for i, v := range axes {
		if stride == nil || strideOf(offset, v) != ir.Mul(stride, family.Size(axes[i+1:])) {
			return nil
		}
	}
	return stride
}

// add appends an axis, whose stride is in elements.
func (c *contraction) add(m *engineMap, extent, stride, coordinate *ir.Expr) bool {
	if extent.Is(1) {
		stride = ir.Int(c.chunk())
	}
	if stride == nil || stride.Min < 0 || stride.Is(0) || !isMultiple(stride, c.chunk()) {
		return false
	}
	m.Dims, m.coordinates = append(m.Dims, extent), append(m.coordinates, coordinate)
	m.Strides = append(m.Strides, times(stride, c.input.Size()))
	return true
}

// matrices adds an operand's rows, then the taps and the batch, if they fit in a map of four axes.
func (c *contraction) matrices(m *engineMap, o family.Operand, rows []*ir.Expr) bool {
	address, groups := o.Address(), [][]*ir.Expr{rows}
	if len(c.taps) > 0 {
		groups = append(groups, c.taps)
	}
	for _, v := range slices.Backward(c.Batch) {
		groups = append(groups, []*ir.Expr{v})
	}
	if len(groups) > 3 || !o.Guard.Is(1) || !ir.Substitute(address, zeroed(address.Free()...)).Is(0) {
		return false
	}
	for _, axes := range append(groups, nil, nil)[:3] {
		if !c.add(m, family.Size(axes), mergedStride(address, axes), ir.Flatten(axes, ir.Extents(axes))) {
			return false
		}
	}
	return true
}

// images matches an index of [image, y, x, run], any of the first three perhaps missing, that is guarded only
// against leaving the tensor.
func (c *contraction) images(m *engineMap) bool {
	load, atStart := c.a.Load, zeroed(c.operands.run...).Rewriter()
	var inside ir.Facts
	for axis, index := range load.Args {
		inside = inside.Given(ir.And(ir.Le(zero, index), ir.Lt(index, load.Tensor.Shape[axis])), true)
		if start := atStart(index); !start.Uses(c.M...) && !start.Is(0) {
			return false
		}
	}
	if len(c.Batch) > 0 || len(c.M) > 3 || slices.ContainsFunc(ir.Conjuncts(c.a.Guard), func(cond *ir.Expr) bool { return !inside.Implies(cond) }) {
		return false
	}
	var distances []*ir.Expr
	m.Steps = []int{1}
	for i := range 3 {
		extent, stride, index, v := one, zero, zero, ir.NewAxis("i", one)
		if i < len(c.M) {
			v = c.M[len(c.M)-1-i]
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
		distance, corner := ir.Separate(index, c.taps...)
		step, lower := max(family.Stride(corner, v).Min, 1), ir.Substitute(corner, zeroed(v))
		if corner != ir.MulAdd(v, int(step), lower) || lower.Op != ir.OpConst || distance.Uses(c.M...) || distance.Min < 0 ||
			distance.Max > 255 || step > 8 || lower.Min < -128 || lower.Min > 127 || !c.add(m, extent, stride, corner) {
			return false
		}
		if m.Steps = append(m.Steps, int(step)); i == 2 {
			m.coordinates = append(m.coordinates, distances...)
			return index == v.Settled()
		}
		upper, ok := upperCorner(extent, v.Extent, int(lower.Min), int(step))
		if !ok {
			return false
		}
		m.Lower, m.Upper, distances = append(m.Lower, int(lower.Min)), append(m.Upper, upper), append(distances, distance)
	}
	return false
}

// upperCorner returns how far beyond an image's last pixel the window's corner may go, for it to stop in exactly
// the given number of places.
func upperCorner(extent, places *ir.Expr, lower, step int) (upper int, ok bool) {
	for upper = 127; upper >= -128; upper-- {
		if plus(over(plus(extent, upper-lower-1), step), 1) == places {
			return upper, true
		}
	}
	return 0, false
}
