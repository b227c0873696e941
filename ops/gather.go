package ops

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Gather takes slices along an axis: y[i…, j…, k…] = x[i…, indices[j…], k…].
//
// In every gather and scatter, a negative index counts from the end, and one out of range fails the run.
func Gather(x, indices *te.Tensor, axis int) *te.Tensor {
	b := begin("Gather", x, indices)
	if !b.axis(&axis, x) || !b.integer(indices, "the indices") {
		return b.failed()
	}
	if greatest, ok := greatestOf(indices); ok {
		// Positions that follow from sizes are checked before the run, whose error can then name the limit.
		b.require(greatest.Lt(x.Dim(axis)).Or(product(indices.Shape()).Eq(zero)),
			"an index is out of range for axis %d of %q, whose size is %v: it reaches %v", axis, x.Name(), x.Dim(axis), greatest)
	}
	end := axis + indices.Rank()
	return b.compute(inserted(without(x.Shape(), axis), axis, indices.Shape()...), func(index []te.Expr) te.Expr {
		position := fromEnd(indices.At(index[axis:end]...), x.Dim(axis))
		return x.At(slices.Concat(index[:axis], []te.Expr{position}, index[end:])...)
	})
}

// GatherElements takes single elements along an axis: y[i…, j, k…] = x[i…, indices[i…, j, k…], k…].
func GatherElements(x, indices *te.Tensor, axis int) *te.Tensor {
	b := begin("GatherElements", x, indices)
	if !b.elementIndices(x, indices, &axis) {
		return b.failed()
	}
	return b.compute(indices.Shape(), func(index []te.Expr) te.Expr {
		return x.At(with(index, axis, fromEnd(indices.At(index...), x.Dim(axis)))...)
	})
}

func (b *builder) elementIndices(x, indices *te.Tensor, axis *int) bool {
	if b.axis(axis, x) && b.integer(indices, "the indices") && b.rank(indices, x.Rank(), "the index tensor") {
		for i, extent := range indices.Shape() {
			if i != *axis {
				b.require(extent.Le(x.Dim(i)), "indices of shape %v reach outside %v", indices.Shape(), x.Shape())
			}
		}
	}
	return b.ok()
}

// GatherND takes the slices that the last axis of indices addresses: y[b…, j…, k…] = x[b…, indices[b…, j…, :], k…],
// where b… are the first batchAxes axes.
func GatherND(x, indices *te.Tensor, batchAxes int) *te.Tensor {
	b := begin("GatherND", x, indices)
	shape, address := b.addressed(x, indices, batchAxes)
	return b.compute(shape, func(index []te.Expr) te.Expr { return x.At(address(index)...) })
}

// addressed returns the shape of the slices of x that indices addresses, and the way from an index there to x.
func (b *builder) addressed(x, indices *te.Tensor, batchAxes int) (te.Shape, func([]te.Expr) []te.Expr) {
	if !b.integer(indices, "the indices") ||
		!b.check(batchAxes >= 0 && batchAxes < indices.Rank(), "indices of shape %v lack %d batch axes and a last one",
			indices.Shape(), batchAxes) {
		return nil, nil
	}
	last := indices.Rank() - 1
	depth := b.constant(indices.Dim(last), "the last extent of the indices")
	if !b.check(depth <= x.Rank()-batchAxes, "indices of shape %v address too many axes of %v", indices.Shape(), x.Shape()) {
		return nil, nil
	}
	b.equalShapes(x.Shape()[:batchAxes], indices.Shape()[:batchAxes], "the batch extents")
	return slices.Concat(indices.Shape()[:last], x.Shape()[batchAxes+depth:]), func(index []te.Expr) []te.Expr {
		address := make([]te.Expr, depth)
		for i := range address {
			address[i] = fromEnd(indices.At(inserted(index[:last], last, te.Const(i))...), x.Dim(batchAxes+i))
		}
		return slices.Concat(index[:batchAxes], address, index[last:])
	}
}

// ScatterElements is x with updates written where [GatherElements] would read them. Combine, such as
// [te.Expr.Add], merges an update with what is there; if it is nil, the last update wins.
func ScatterElements(x, indices, updates *te.Tensor, axis int, combine func(old, update te.Expr) te.Expr) *te.Tensor {
	b := begin("ScatterElements", x, indices, updates)
	if !b.elementIndices(x, indices, &axis) {
		return b.failed()
	}
	return b.scatter(x, updates, indices.Shape(), combine, func(index []te.Expr) []te.Expr {
		return with(index, axis, fromEnd(indices.At(index...), x.Dim(axis)))
	})
}

// ScatterND is x with updates written where [GatherND] would read them, combined as in [ScatterElements].
func ScatterND(x, indices, updates *te.Tensor, combine func(old, update te.Expr) te.Expr) *te.Tensor {
	b := begin("ScatterND", x, indices, updates)
	shape, address := b.addressed(x, indices, 0)
	return b.scatter(x, updates, shape, combine, address)
}

func (b *builder) scatter(
	x, updates *te.Tensor, shape te.Shape, combine func(old, update te.Expr) te.Expr, address func([]te.Expr) []te.Expr,
) *te.Tensor {
	if b.sameType(x, updates) {
		b.equalShapes(shape, updates.Shape(), "the extents of the addressed elements and the updates")
	}
	if !b.ok() {
		return b.failed()
	}
	if combine == nil {
		combine = func(_, update te.Expr) te.Expr { return update }
	}
	return b.finish(te.Scatter(b.name, x, shape, func(index []te.Expr) ([]te.Expr, te.Expr) {
		return address(index), updates.At(index...)
	}, combine))
}

// OneHot adds an axis of extent depth, along which the bool result is true at each index alone. An index outside
// [−depth, depth) gives a row that is all false.
func OneHot(indices *te.Tensor, depth te.Expr, axis int) *te.Tensor {
	b := begin("OneHot", indices)
	if !b.integer(indices, "the indices") || !b.axisOf(&axis, indices.Rank()+1) {
		return b.failed()
	}
	return b.compute(inserted(indices.Shape(), axis, depth), func(index []te.Expr) te.Expr {
		return fromEnd(indices.At(without(index, axis)...), depth).Eq(index[axis])
	})
}

// ReverseSequence reverses the first lengths[b] steps along timeAxis, for each b along batchAxis.
func ReverseSequence(x, lengths *te.Tensor, batchAxis, timeAxis int) *te.Tensor {
	b := begin("ReverseSequence", x, lengths)
	if !b.axis(&batchAxis, x) || !b.axis(&timeAxis, x) || !b.integer(lengths, "the lengths") ||
		!b.check(batchAxis != timeAxis, "axis %d is both batch and time", timeAxis) {
		return b.failed()
	}
	b.equalShapes(lengths.Shape(), te.Shape{x.Dim(batchAxis)}, "the extents of the lengths and the batch")
	return b.compute(x.Shape(), func(index []te.Expr) te.Expr {
		length, t := lengths.At(index[batchAxis]).Cast(ndarray.Int64), index[timeAxis]
		return x.At(with(index, timeAxis, te.Select(t.Lt(length), length.Sub(one).Sub(t), t))...)
	})
}

// greatestOf returns the largest element as a size, if the elements are plainly linear in their indices, as positions are.
func greatestOf(indices *te.Tensor) (te.Expr, bool) {
	node, err := (*ir.TensorHandle)(indices).Tensor()
	if err != nil {
		return te.Expr{}, false
	}
	greatest := node.Greatest()
	if greatest == nil {
		return te.Expr{}, false
	}
	held, ok := (*te.Tensor)(ir.NewTensorHandle(ir.ComputeOver(node.Name, nil, greatest), nil)).Elements()
	if !ok {
		return te.Expr{}, false
	}
	return held[0], true
}
