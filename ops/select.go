package ops

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// NonZero returns the indices of the elements that are not zero, in row-major order, as int64 [rank, count].
// The count is a size from data.
func NonZero(x *te.Tensor) *te.Tensor {
	b := begin("NonZero", x)
	if !b.ok() {
		return b.failed()
	}
	positions := b.positionsOf(Reshape(Cast(x, ndarray.Bool), te.Shape{product(x.Shape())}))
	return b.compute(te.Shape{te.Const(x.Rank()), positions.Dim(0)}, func(i []te.Expr) te.Expr {
		part := zero
		for axis, along := range unravel(positions.At(i[1]), x.Shape()) {
			part = te.Select(i[0].Eq(te.Const(axis)), along, part)
		}
		return part
	})
}

// Compress keeps the slices of x along an axis where keep, a list of bools, is true. Those past its end are dropped.
// Their number is a size from data.
func Compress(x, keep *te.Tensor, axis int) *te.Tensor {
	b := begin("Compress", x, keep)
	if !b.axis(&axis, x) || !b.rank(keep, 1, "the condition") || !b.check(keep.DType() == ndarray.Bool, "the condition is %v, want bool", keep.DType()) {
		return b.failed()
	}
	positions := b.positionsOf(narrow(keep, 0, zero, keep.Dim(0).Min(x.Dim(axis))))
	return b.compute(with(x.Shape(), axis, positions.Dim(0)), func(index []te.Expr) te.Expr {
		return x.At(with(index, axis, positions.At(index[axis]))...)
	})
}

// positionsOf lists where a list of bools is true.
func (b *builder) positionsOf(marks *te.Tensor) *te.Tensor {
	length := marks.Dim(0)
	totals := CumSum(Cast(marks, ndarray.Int64), 0, CumulativeOptions{})
	count := te.SizeOf(b.name, te.Select(length.Gt(zero), totals.At(length.Sub(one)), zero))
	// The unmarked all go to one more element at the end.
	room := te.Compute(b.name, te.Shape{count.Add(one)}, func(te.Expr) te.Expr { return zero })
	positions := te.Scatter(b.name, room, marks.Shape(), func(i []te.Expr) ([]te.Expr, te.Expr) {
		return []te.Expr{te.Select(marks.At(i[0]), totals.At(i[0]).Sub(one), count)}, i[0]
	}, nil)
	return narrow(positions, 0, zero, count)
}
