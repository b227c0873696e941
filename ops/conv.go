package ops

import "github.com/trivet/trivet/te"

// ConvOptions configures [Conv].
type ConvOptions struct {
	Window
	Groups int        // 1 by default
	Bias   *te.Tensor // [K]
}

// Conv correlates x [N, C, spatial…] with weights [K, C/groups, kernel…], giving [N, K, positions…].
func Conv(x, weights *te.Tensor, o ConvOptions) *te.Tensor {
	b := begin("Conv", x, weights)
	groups := b.convOperands(x, weights, o)
	if !b.ok() {
		return b.failed()
	}
	filters, channels := weights.Dim(0), weights.Dim(1)
	b.equal(x.Dim(1), channels.Mul(groups), "the channels of the input and the weights")
	window := b.slide(o.Window, x.Shape()[2:], weights.Shape()[2:])
	y := b.compute(inserted(window.positions(), 0, x.Dim(0), filters), func(index []te.Expr) te.Expr {
		firstChannel := zero
		if !is(groups, 1) {
			firstChannel = index[1].FloorDiv(filters.FloorDiv(groups)).Mul(channels)
		}
		return te.Sum(weights.Shape()[1:], func(k []te.Expr) te.Expr {
			input := window.read(x, index[0], firstChannel.Add(k[0]), index[2:], k[1:], zero)
			return input.Mul(weights.At(inserted(k, 0, index[1])...))
		})
	})
	return addBias(b.name, y, o.Bias)
}

// convOperands checks what both convolutions ask of their operands, and returns the number of groups.
func (b *builder) convOperands(x, weights *te.Tensor, o ConvOptions) te.Expr {
	groups := te.Const(max(o.Groups, 1))
	if b.minRank(x, 3, "the input") && b.rank(weights, x.Rank(), "the weight tensor") && b.sameType(x, weights) {
		b.require(weights.Dim(0).Mod(groups).Eq(zero).And(te.Const(o.Groups >= 0)),
			"weights of shape %v do not divide into %d groups", weights.Shape(), o.Groups)
	}
	return groups
}

func addBias(name string, y, bias *te.Tensor) *te.Tensor {
	if bias == nil {
		return y
	}
	b := begin(name, y, bias)
	if !b.sameType(y, bias) {
		return b.failed()
	}
	b.perChannel(y, "the bias", bias)
	return b.compute(y.Shape(), func(index []te.Expr) te.Expr { return y.At(index...).Add(bias.At(index[1])) })
}

// perChannel requires each of values that is not nil to hold one number for each channel of x.
func (b *builder) perChannel(x *te.Tensor, what string, values ...*te.Tensor) {
	b.optional(values...)
	for _, v := range values {
		if v != nil && b.rank(v, 1, what) {
			b.equal(x.Dim(1), v.Dim(0), "the extents of the channels and "+what)
		}
	}
}

// Col2Im adds up sliding blocks [N, C·∏kernel, positions] into an image [N, C, image…].
func Col2Im(columns *te.Tensor, image, kernel te.Shape, w Window) *te.Tensor {
	b := begin("Col2Im", columns)
	if !b.rank(columns, 3, "the input") {
		return b.failed()
	}
	window := b.slide(w, image, kernel)
	if !b.ok() {
		return b.failed()
	}
	channels := columns.Dim(1).FloorDiv(product(kernel))
	b.equal(columns.Dim(1), channels.Mul(product(kernel)), "the rows of the input and of whole blocks")
	b.equal(columns.Dim(2), product(window.positions()), "the numbers of columns and of block positions")
	return b.compute(inserted(image, 0, columns.Dim(0), channels), func(index []te.Expr) te.Expr {
		return te.Sum(kernel, func(tap []te.Expr) te.Expr {
			position, covered := make([]te.Expr, len(window)), te.Const(true)
			for axis, s := range window {
				start := index[2+axis].Sub(s.source(zero, tap[axis]))
				position[axis] = start.FloorDiv(s.stride)
				covered = covered.And(start.Mod(s.stride).Eq(zero)).And(within(position[axis], s.positions))
			}
			row := index[1].Mul(product(kernel)).Add(ravel(tap, kernel))
			return te.Select(covered, columns.At(index[0], row, ravel(position, window.positions())), zero.Cast(columns.DType()))
		})
	})
}
