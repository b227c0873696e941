package ops

import (
	"slices"

	"github.com/trivet/trivet/te"
)

// Reshape gives x's elements, in row-major order, another shape. One extent may be the constant −1, which stands
// for whatever is left.
func Reshape(x *te.Tensor, shape te.Shape) *te.Tensor {
	b := begin("Reshape", x)
	for _, extent := range shape {
		b.adopt(extent.Err())
	}
	if !b.ok() {
		return b.failed()
	}
	from, to := x.Shape(), slices.Clone(shape)
	if free := slices.IndexFunc(to, func(e te.Expr) bool { return is(e, -1) }); free >= 0 {
		rest := without(to, free)
		b.check(!is(product(rest), 0), "-1 in %v could be any size", shape)
		to[free] = quotient(from, rest)
	}
	for _, extent := range to {
		b.require(extent.Ge(zero), "%v is not a shape", shape)
	}
	if !product(from).Same(product(to)) || product(to).Overflows() {
		b.require(product(from).Eq(product(to)), "shape %v cannot become %v", from, shape)
	}
	runs := matchRuns(from, to)
	return b.compute(to, func(index []te.Expr) te.Expr {
		if is(product(to), 0) {
			return zero.Cast(x.DType())
		}
		var source []te.Expr
		for _, r := range runs {
			source = append(source, unravel(ravel(index[:len(r.to)], r.to), r.from)...)
			index = index[len(r.to):]
		}
		return x.At(source...)
	})
}

// quotient divides two products of sizes, cancelling the factors that they share.
func quotient(numerator, denominator []te.Expr) te.Expr {
	numerator = slices.Clone(numerator)
	divisor := one
	for _, factor := range denominator {
		if i := slices.IndexFunc(numerator, factor.Same); i >= 0 {
			numerator = without(numerator, i)
		} else {
			divisor = divisor.Mul(factor)
		}
	}
	return product(numerator).FloorDiv(divisor)
}

// run is a stretch of axes that holds the same number of elements before and after a reshape.
type run struct{ from, to te.Shape }

// matchRuns splits two shapes into the shortest runs, so that axes a reshape leaves alone keep plain indices.
func matchRuns(from, to te.Shape) []run {
	for length := 1; length < len(from)+len(to); length++ {
		for i := max(0, length-len(to)); i <= min(length, len(from)); i++ {
			j := length - i
			if product(from[:i]).Same(product(to[:j])) {
				return append([]run{{from[:i], to[:j]}}, matchRuns(from[i:], to[j:])...)
			}
			i, j := len(from)-i, len(to)-j
			if product(from[i:]).Same(product(to[j:])) {
				return append(matchRuns(from[:i], to[:j]), run{from[i:], to[j:]})
			}
		}
	}
	return []run{{from, to}}
}

// Squeeze removes the listed axes, which must have extent 1.
func Squeeze(x *te.Tensor, axes ...int) *te.Tensor {
	b := begin("Squeeze", x)
	if !b.ok() {
		return b.failed()
	}
	removed := b.axisSet(axes, x.Rank())
	for _, extent := range pick(x.Shape(), removed, true) {
		b.require(extent.Eq(one), "axes %v of shape %v are not all 1", axes, x.Shape())
	}
	return b.compute(pick(x.Shape(), removed, false), func(index []te.Expr) te.Expr {
		return x.At(interleave(removed, slices.Repeat([]te.Expr{zero}, len(axes)), index)...)
	})
}

// Unsqueeze adds axes of extent 1, at the listed positions of the result.
func Unsqueeze(x *te.Tensor, axes ...int) *te.Tensor {
	b := begin("Unsqueeze", x)
	if !b.ok() {
		return b.failed()
	}
	added := b.axisSet(axes, x.Rank()+len(axes))
	if !b.ok() {
		return b.failed()
	}
	shape := interleave(added, slices.Repeat([]te.Expr{one}, len(axes)), x.Shape())
	return b.compute(shape, func(index []te.Expr) te.Expr { return x.At(pick(index, added, false)...) })
}

// Transpose reorders axes: axis i of the result is axis order[i] of x. With no order, it reverses them.
func Transpose(x *te.Tensor, order ...int) *te.Tensor {
	b := begin("Transpose", x)
	if !b.ok() {
		return b.failed()
	}
	rank := x.Rank()
	if len(order) == 0 {
		order = make([]int, rank)
		for i := range order {
			order[i] = rank - 1 - i
		}
	}
	b.axisSet(order, rank)
	if !b.check(len(order) == rank, "order %v does not list all %d axes", order, rank) {
		return b.failed()
	}
	shape := make(te.Shape, rank)
	for i, axis := range order {
		shape[i] = x.Dim((axis + rank) % rank)
	}
	return b.compute(shape, func(index []te.Expr) te.Expr {
		source := make([]te.Expr, rank)
		for i, axis := range order {
			source[(axis+rank)%rank] = index[i]
		}
		return x.At(source...)
	})
}

// BlockOrder says how channels hold the pixels of a block.
type BlockOrder int

// The orders of [DepthToSpace] and [SpaceToDepth].
const (
	// ChannelFirst is [channel, row, column]: PyTorch's pixel shuffle, ONNX's CRD.
	ChannelFirst BlockOrder = iota
	// ChannelLast is [row, column, channel]: TensorFlow's order, ONNX's DCR.
	ChannelLast
)

// DepthToSpace turns [N, C·block², H, W] into [N, C, H·block, W·block].
func DepthToSpace(x *te.Tensor, block int, order BlockOrder) *te.Tensor {
	b := begin("DepthToSpace", x)
	if !b.rank(x, 4, "the input") || !b.check(block > 0, "the block size is %d", block) {
		return b.failed()
	}
	side := te.Const(block)
	n, c, h, w := x.Dim(0), x.Dim(1).FloorDiv(side.Mul(side)), x.Dim(2), x.Dim(3)
	if order == ChannelFirst {
		x = Transpose(Reshape(x, te.Shape{n, c, side, side, h, w}), 0, 1, 4, 2, 5, 3)
	} else {
		x = Transpose(Reshape(x, te.Shape{n, side, side, c, h, w}), 0, 3, 4, 1, 5, 2)
	}
	return Reshape(x, te.Shape{n, c, h.Mul(side), w.Mul(side)})
}

// SpaceToDepth is the inverse of [DepthToSpace].
func SpaceToDepth(x *te.Tensor, block int, order BlockOrder) *te.Tensor {
	b := begin("SpaceToDepth", x)
	if !b.rank(x, 4, "the input") || !b.check(block > 0, "the block size is %d", block) {
		return b.failed()
	}
	side := te.Const(block)
	n, c, h, w := x.Dim(0), x.Dim(1), x.Dim(2).FloorDiv(side), x.Dim(3).FloorDiv(side)
	x = Reshape(x, te.Shape{n, c, h, side, w, side})
	if order == ChannelFirst {
		x = Transpose(x, 0, 1, 3, 5, 2, 4)
	} else {
		x = Transpose(x, 0, 3, 5, 1, 2, 4)
	}
	return Reshape(x, te.Shape{n, c.Mul(side).Mul(side), h, w})
}
