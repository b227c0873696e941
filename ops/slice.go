package ops

import (
	"math"
	"slices"

	"github.com/trivet/trivet/te"
)

// No extent reaches this, so an index beyond it means "to the end", and arithmetic within it cannot overflow.
const farIndex = math.MaxInt64 >> 8

// Slice takes x[start:end:step] along an axis, as in Python: negative positions count from the end, positions
// out of range are clamped, and a negative step goes backwards. Start and end may be symbolic.
func Slice(x *te.Tensor, axis int, start, end te.Expr, step int) *te.Tensor {
	b := begin("Slice", x)
	if !b.axis(&axis, x) || !b.check(step != 0, "the step is 0") {
		return b.failed()
	}
	extent, stride := x.Dim(axis), te.Const(max(-farIndex, min(step, farIndex)))
	var first, span te.Expr
	if step > 0 {
		first = slicePosition(start, extent, zero, extent)
		span = slicePosition(end, extent, zero, extent).Sub(first).Max(zero)
		if back, ok := start.Int(); ok && back < 0 && back > -farIndex && proved(end.Ge(te.Const(farIndex))) {
			span = extent.Min(start.Neg()) // the same value, in a form whose bound is plain
		}
	} else {
		last := extent.Sub(one)
		first = slicePosition(start, extent, zero, last)
		span = first.Sub(slicePosition(end, extent, one.Neg(), last)).Max(zero)
	}
	return b.compute(with(x.Shape(), axis, ceilDiv(span, stride.Abs())), func(index []te.Expr) te.Expr {
		return x.At(with(index, axis, first.Add(index[axis].Mul(stride)))...)
	})
}

func slicePosition(position, extent, low, high te.Expr) te.Expr {
	if n, ok := position.Int(); ok && n >= farIndex {
		return high
	} else if ok && n <= -farIndex {
		return low.Min(high)
	}
	return te.Select(position.Lt(zero), position.Add(extent).Max(low).Min(high), position.Min(high))
}

// Split cuts x along an axis into parts of the given extents, which must add up to x's.
func Split(x *te.Tensor, axis int, extents ...te.Expr) []*te.Tensor {
	b := begin("Split", x)
	starts := []te.Expr{zero}
	for i, extent := range extents {
		b.require(extent.Ge(zero), "a part has extent %v", extent)
		starts = append(starts, starts[i].Add(extent))
	}
	if b.axis(&axis, x) {
		b.equal(starts[len(extents)], x.Dim(axis), "the extents of the parts and the input")
	}
	if !b.ok() {
		return slices.Repeat([]*te.Tensor{b.failed()}, len(extents))
	}
	x = b.finish(x)
	parts := make([]*te.Tensor, len(extents))
	for i, extent := range extents {
		parts[i] = narrow(x, axis, starts[i], extent)
	}
	return parts
}

// narrow takes a stretch of an axis that is known to be in range.
func narrow(x *te.Tensor, axis int, start, extent te.Expr) *te.Tensor {
	if x.Err() != nil {
		return x
	}
	return te.Compute("Slice", with(x.Shape(), axis, extent), func(index []te.Expr) te.Expr {
		return x.At(with(index, axis, index[axis].Add(start))...)
	})
}

// flip reverses an axis.
func flip(x *te.Tensor, axis int) *te.Tensor {
	if x.Err() != nil {
		return x
	}
	return te.Compute("Flip", x.Shape(), func(index []te.Expr) te.Expr {
		return x.At(with(index, axis, x.Dim(axis).Sub(one).Sub(index[axis]))...)
	})
}

// Concat joins tensors along an axis. Their other extents must agree.
func Concat(axis int, parts ...*te.Tensor) *te.Tensor {
	b := begin("Concat", parts...)
	if !b.check(len(parts) > 0, "there is nothing to join") || !b.axis(&axis, parts[0]) {
		return b.failed()
	}
	shape := with(parts[0].Shape(), axis, zero)
	var filled []*te.Tensor
	var ends []te.Expr
	for _, part := range parts {
		if !b.sameType(parts[0], part) || !b.rank(part, len(shape), "a part") {
			return b.failed()
		}
		for i, extent := range part.Shape() {
			if i == axis {
				shape[i] = shape[i].Add(extent)
			} else {
				shape[i] = b.equal(shape[i], extent, "the parts' other extents")
			}
		}
		if !is(part.Dim(axis), 0) {
			filled, ends = append(filled, part), append(ends, shape[axis])
		}
	}
	if len(filled) == 0 {
		return b.finish(parts[0])
	}
	const mostParts, group = 64, 32 // a kernel that reads more is slow to compile
	if len(filled) > mostParts && b.ok() {
		var groups []*te.Tensor
		for some := range slices.Chunk(filled, group) {
			groups = append(groups, Concat(axis, some...).Materialize())
		}
		return b.finish(Concat(axis, groups...))
	}
	return b.compute(shape, func(index []te.Expr) te.Expr {
		return choose(index[axis], ends, 0, func(i int) te.Expr {
			start := ends[i].Sub(filled[i].Dim(axis))
			return filled[i].At(with(index, axis, index[axis].Sub(start))...)
		})
	})
}

// Tile repeats x, repeats[i] times along axis i.
func Tile(x *te.Tensor, repeats ...te.Expr) *te.Tensor {
	b := begin("Tile", x)
	if !b.rank(x, len(repeats), "the input") {
		return b.failed()
	}
	shape := make(te.Shape, len(repeats))
	for axis, count := range repeats {
		b.require(count.Ge(zero), "an axis is repeated %v times", count)
		shape[axis] = x.Dim(axis).Mul(count)
	}
	return b.compute(shape, func(index []te.Expr) te.Expr {
		source := slices.Clone(index)
		for axis, count := range repeats {
			if !is(count, 1) {
				source[axis] = index[axis].Mod(x.Dim(axis))
			}
		}
		return x.At(source...)
	})
}

// Border says what lies beyond the edge of a tensor.
type Border int

// The borders, each shown beyond the end of a b c.
const (
	BorderConstant Border = iota // a b c 0 0
	BorderEdge                   // a b c c c
	BorderReflect                // a b c b a
	BorderWrap                   // a b c a b
)

// PadOptions configures [Pad].
type PadOptions struct {
	// Before and After hold the elements to add at each end of each axis. A negative number removes elements.
	Before, After []te.Expr
	Border        Border
	// Value is a 0-d tensor that BorderConstant fills with, in place of zero.
	Value *te.Tensor
}

// Pad extends or crops x at the ends of its axes.
func Pad(x *te.Tensor, o PadOptions) *te.Tensor {
	b := begin("Pad", x)
	b.optional(o.Value)
	if !b.ok() || !b.check(len(o.Before) == x.Rank() && len(o.After) == x.Rank(),
		"there are %d and %d amounts for %d axes", len(o.Before), len(o.After), x.Rank()) {
		return b.failed()
	}
	b.check(o.Border >= BorderConstant && o.Border <= BorderWrap, "unknown border %d", o.Border)
	fill := zero.Cast(x.DType())
	if o.Value != nil && b.rank(o.Value, 0, "the value") && b.sameType(x, o.Value) {
		fill = o.Value.At()
	}
	shape, kept := make(te.Shape, x.Rank()), make(te.Shape, x.Rank())
	for axis, extent := range x.Shape() {
		shape[axis] = extent.Add(o.Before[axis]).Add(o.After[axis])
		kept[axis] = extent.Add(o.Before[axis].Min(zero)).Add(o.After[axis].Min(zero))
		b.require(shape[axis].Ge(zero), "axis %d is cropped by more than its extent %v", axis, extent)
		if o.Border != BorderConstant && !shape[axis].Same(kept[axis]) {
			b.require(kept[axis].Gt(zero).Or(shape[axis].Eq(zero)), "axis %d has no elements to pad with", axis)
		}
	}
	return b.compute(shape, func(index []te.Expr) te.Expr {
		source, near, inside, foldsOnce := slices.Clone(index), slices.Clone(index), te.Const(true), te.Const(true)
		for axis, before := range o.Before {
			switch {
			case is(before, 0) && is(o.After[axis], 0):
			case o.Border == BorderConstant:
				source[axis] = index[axis].Sub(before)
				inside = inside.And(within(source[axis], x.Dim(axis)))
			default:
				position, cropped := index[axis].Sub(before.Max(zero)), before.Min(zero)
				source[axis] = o.Border.fold(position, kept[axis]).Sub(cropped)
				near[axis] = o.Border.foldOnce(position, kept[axis]).Sub(cropped)
				foldsOnce = foldsOnce.And(before.Max(o.After[axis]).Lt(kept[axis]))
			}
		}
		if o.Border == BorderReflect || o.Border == BorderWrap {
			return te.Select(foldsOnce, x.At(near...), x.At(source...))
		}
		return te.Select(inside, x.At(source...), fill)
	})
}

// fold brings a position beyond the edges back into [0, extent).
func (border Border) fold(position, extent te.Expr) te.Expr {
	switch border {
	case BorderWrap:
		return position.Mod(extent.Max(one))
	case BorderReflect:
		period := extent.Sub(one).Mul(two).Max(one)
		position = position.Mod(period)
		position = position.Min(period.Sub(position))
	default:
	}
	return clamp(position, zero, extent.Sub(one))
}

// foldOnce is fold for a position that is less than extent beyond an edge, which takes no division.
func (border Border) foldOnce(position, extent te.Expr) te.Expr {
	last := extent.Sub(one)
	if border == BorderWrap {
		position = te.Select(position.Lt(zero), position.Add(extent), te.Select(position.Gt(last), position.Sub(extent), position))
	} else {
		position = position.Max(position.Neg()).Min(last.Mul(two).Sub(position))
	}
	return clamp(position, zero, last)
}

// Triu zeroes what lies below a diagonal of the last two axes. Diagonal 0 is the main one, and 1 the next above.
func Triu(x *te.Tensor, diagonal te.Expr) *te.Tensor {
	return triangle("Triu", x, diagonal, te.Expr.Ge)
}

// Tril zeroes what lies above a diagonal, numbered as in [Triu].
func Tril(x *te.Tensor, diagonal te.Expr) *te.Tensor {
	return triangle("Tril", x, diagonal, te.Expr.Le)
}

func triangle(name string, x *te.Tensor, diagonal te.Expr, keep func(a, b te.Expr) te.Expr) *te.Tensor {
	b := begin(name, x)
	if !b.minRank(x, 2, "the input") {
		return b.failed()
	}
	return b.compute(x.Shape(), func(index []te.Expr) te.Expr {
		row, column := index[len(index)-2], index[len(index)-1]
		return te.Select(keep(column.Sub(row), diagonal), x.At(index...), zero.Cast(x.DType()))
	})
}
