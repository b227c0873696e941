package ops

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// GridSampleOptions configures [GridSample].
type GridSampleOptions struct {
	Interpolation Interpolation
	Border        Border
	// AlignCorners puts −1 and 1 at the centres of the outermost elements, not at their outer edges.
	AlignCorners bool
}

// GridSample reads x [N, C, spatial…] at the points of grid [N, positions…, axes], giving [N, C, positions…].
// A point lists its coordinates from the last axis to the first, as (x, y), each running from −1 to 1.
func GridSample(x, grid *te.Tensor, o GridSampleOptions) *te.Tensor {
	b := begin("GridSample", x, grid)
	b.check(o.Border >= BorderConstant && o.Border <= BorderWrap, "unknown border %d", o.Border)
	s := sampler{x: x, filter: b.filter(o.Interpolation, 0), border: o.Border, mirrorAtEdge: !o.AlignCorners}
	if !b.minRank(x, 3, "the input") || !b.rank(grid, x.Rank(), "the grid") || !b.float(grid) {
		return b.failed()
	}
	axes := x.Rank() - 2
	b.equal(x.Dim(0), grid.Dim(0), "the batches of the input and the grid")
	b.equal(grid.Dim(axes+1), te.Const(axes), "the numbers of coordinates and of spatial axes")
	return b.compute(slices.Concat(x.Shape()[:2], grid.Shape()[1:axes+1]), func(index []te.Expr) te.Expr {
		point := make([]te.Expr, axes)
		for axis := range point {
			c := grid.At(append(without(index, 1), te.Const(axes-1-axis))...).Cast(realType(x.DType())).Add(one)
			if extent := x.Dim(2 + axis).Cast(c.DType()); o.AlignCorners {
				point[axis] = c.Mul(half).Mul(extent.Sub(one))
			} else {
				point[axis] = c.Mul(extent).Sub(one).Mul(half)
			}
		}
		return storeAs(s.at(index[0], index[1], point), x.DType())
	})
}

// sampler interpolates an image at coordinates that come from data.
type sampler struct {
	x            *te.Tensor
	filter       filter
	border       Border
	mirrorAtEdge bool // BorderReflect repeats the outermost element
}

// wholePart converts a whole number that comes from data, and may be huge, to an index.
func wholePart(e te.Expr) te.Expr {
	return clamp(e, te.Const(-1<<30), te.Const(1<<30)).Cast(ndarray.Int64)
}

func (s sampler) at(batch, channel te.Expr, point []te.Expr) te.Expr {
	position := make([]te.Expr, len(point))
	if s.filter.Interpolation == Nearest {
		for axis, c := range point {
			position[axis] = wholePart(c.Round())
		}
		return s.element(batch, channel, position)
	}
	radius := s.filter.radius()
	return te.Sum(slices.Repeat(te.Shape{radius.Mul(two)}, len(point)), func(tap []te.Expr) te.Expr {
		weight := one
		for axis, c := range point {
			offset := tap[axis].Add(one).Sub(radius)
			position[axis] = wholePart(c.Floor()).Add(offset)
			weight = weight.Mul(s.filter.weight(offset.Cast(c.DType()).Sub(c.Sub(c.Floor()))))
		}
		return s.element(batch, channel, position).Mul(weight)
	})
}

func (s sampler) element(batch, channel te.Expr, position []te.Expr) te.Expr {
	source, inside := []te.Expr{batch, channel}, te.Const(true)
	for axis, i := range position {
		switch extent := s.x.Dim(2 + axis); {
		case s.border == BorderConstant:
			inside = inside.And(within(i, extent))
		case s.border == BorderReflect && s.mirrorAtEdge:
			i = i.Mod(extent.Mul(two))
			i = i.Min(extent.Mul(two).Sub(one).Sub(i))
		default:
			i = s.border.fold(i, extent)
		}
		source = append(source, i)
	}
	return te.Select(inside, s.x.At(source...).Cast(realType(s.x.DType())), zero)
}

// AffineGrid makes the grid with which [GridSample] applies the transforms theta [N, axes, axes+1] to images
// of the given spatial shape. Of the options, it reads AlignCorners.
func AffineGrid(theta *te.Tensor, spatial te.Shape, o GridSampleOptions) *te.Tensor {
	b := begin("AffineGrid", theta)
	if !b.rank(theta, 3, "theta") || !b.float(theta) {
		return b.failed()
	}
	axes, dtype := len(spatial), wideType(theta.DType())
	b.equalShapes(theta.Shape()[1:], te.Dims(axes, axes+1), "the extents of theta and of a transform")
	return b.compute(slices.Concat(theta.Shape()[:1], spatial, te.Dims(axes)), func(index []te.Expr) te.Expr {
		entry := func(column int) te.Expr { return wide(theta.At(index[0], index[axes+1], te.Const(column))) }
		sum := entry(axes)
		for axis, extent := range spatial {
			offset, width := index[1+axis].Mul(two).Add(one), extent
			if o.AlignCorners {
				offset, width = offset.Sub(one), extent.Sub(one).Max(one)
			}
			sum = sum.Add(entry(axes - 1 - axis).Mul(offset.Cast(dtype).Div(width.Cast(dtype)).Sub(one)))
		}
		return sum.Cast(theta.DType())
	})
}

// DeformConvOptions configures [DeformConv].
type DeformConvOptions struct {
	ConvOptions
	// Mask, of shape [N, offset groups·taps, positions…], scales each sample.
	Mask *te.Tensor
}

// DeformConv is [Conv] with each tap moved by offsets [N, offset groups·taps·axes, positions…].
func DeformConv(x, weights, offsets *te.Tensor, o DeformConvOptions) *te.Tensor {
	b := begin("DeformConv", x, weights, offsets)
	b.optional(o.Mask)
	b.convOperands(x, weights, o.ConvOptions)
	if !b.float(x) || !b.rank(offsets, x.Rank(), "the offset tensor") {
		return b.failed()
	}
	kernel := weights.Shape()[2:]
	window, taps, axes := b.slide(o.Window, x.Shape()[2:], kernel), product(kernel), te.Const(len(kernel))
	groups := offsets.Dim(1).FloorDiv(taps.Mul(axes))
	shaped := func(channels te.Expr) te.Shape { return inserted(window.positions(), 0, x.Dim(0), channels) }
	b.require(groups.Gt(zero).And(x.Dim(1).Mod(groups).Eq(zero)), "%v offset groups do not divide the channels", groups)
	b.equalShapes(offsets.Shape(), shaped(groups.Mul(taps).Mul(axes)), "the extents of the offsets and the taps")
	if o.Mask != nil {
		b.equalShapes(o.Mask.Shape(), shaped(groups.Mul(taps)), "the extents of the mask and the taps")
	}
	s := sampler{x: x}
	samples := b.compute(shaped(x.Dim(1).Mul(taps)), func(index []te.Expr) te.Expr {
		channel, tap := index[1].FloorDiv(taps), index[1].Mod(taps)
		row := channel.FloorDiv(x.Dim(1).FloorDiv(groups)).Mul(taps).Add(tap)
		point, _ := window.source(index[2:], unravel(tap, kernel))
		for axis, c := range point {
			offset := offsets.At(with(index, 1, row.Mul(axes).Add(te.Const(axis)))...).Cast(realType(x.DType()))
			point[axis] = offset.Add(c.Cast(offset.DType()))
		}
		value := s.at(index[0], channel, point)
		if o.Mask != nil {
			value = value.Mul(o.Mask.At(with(index, 1, row)...).Cast(value.DType()))
		}
		return value.Cast(x.DType())
	})
	pointwise := inserted(slices.Repeat(te.Shape{one}, len(kernel)), 0, weights.Dim(0), weights.Dim(1).Mul(taps))
	return Conv(samples, Reshape(weights, pointwise), ConvOptions{Groups: o.Groups, Bias: o.Bias})
}
