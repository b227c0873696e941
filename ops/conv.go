package ops

import (
	"slices"

	"github.com/trivet/trivet/te"
)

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

// ConvTransposeOptions configures [ConvTranspose]. The padding of its Window is cut from the result.
type ConvTransposeOptions struct {
	ConvOptions
	// OutputPadding extends the end of each spatial axis, to choose among the sizes that Conv maps to x's.
	OutputPadding []int
	// OutputShape gives the spatial extents of the result, and then decides the padding.
	OutputShape te.Shape
}

// ConvTranspose is the transpose of [Conv]: from x [N, C, spatial…] and weights [C, K/groups, kernel…] it gives
// [N, K, larger spatial…].
func ConvTranspose(x, weights *te.Tensor, o ConvTransposeOptions) *te.Tensor {
	b := begin("ConvTranspose", x, weights)
	groups := b.convOperands(x, weights, o.ConvOptions)
	if !b.ok() {
		return b.failed()
	}
	b.equal(x.Dim(1), weights.Dim(0), "the channels of the input and the weights")
	window := b.transposedSlide(o, x.Shape()[2:], weights.Shape()[2:])
	var strides, taps te.Shape
	var pads []int
	for _, s := range window {
		count := b.constant(ceilDiv(s.span(), s.stride), "the kernel's size")
		strides, taps, pads = append(strides, s.stride), append(taps, te.Const(count)), append(pads, count-1)
	}
	if !b.ok() {
		return b.failed()
	}
	// Outputs whose positions agree modulo the stride use the same taps. So each such phase is a channel of one
	// plain convolution, and no work goes to the zeros that a strided input would be spread out with.
	phases := Conv(x, phaseWeights(weights, window, groups, strides, taps),
		ConvOptions{Window: Window{Before: pads, After: pads}, Groups: o.Groups})
	b.adopt(phases.Err())
	y := b.compute(inserted(window.positions(), 0, x.Dim(0), weights.Dim(1).Mul(groups)), func(index []te.Expr) te.Expr {
		source, inside := slices.Clone(index), te.Const(true)
		for axis, s := range window {
			i := index[2+axis].Add(s.before)
			source[1] = source[1].Mul(s.stride).Add(i.Mod(s.stride))
			source[2+axis] = i.FloorDiv(s.stride)
			inside = inside.And(within(source[2+axis], phases.Dim(2+axis)))
		}
		return te.Select(inside, phases.At(source...), zero.Cast(x.DType()))
	})
	return addBias(b.name, y, o.Bias)
}

func (b *builder) transposedSlide(o ConvTransposeOptions, extents, kernel te.Shape) slides {
	b.check(o.OutputShape == nil || len(o.OutputShape) == len(extents),
		"output shape %v does not fit %d spatial axes", o.OutputShape, len(extents))
	window := b.geometry(o.Window, extents, kernel)
	for axis := range window {
		s := &window[axis]
		full := s.extent.Sub(one).Mul(s.stride).Add(s.span())
		full = full.Add(b.entry(o.OutputPadding, axis, len(window), 0, "output paddings"))
		switch {
		case o.OutputShape != nil:
			s.positions = o.OutputShape[axis]
			s.split(full.Sub(s.positions).Max(zero), o.Padding)
		case o.Padding != PadExplicit:
			s.positions = s.extent.Mul(s.stride)
			s.split(full.Sub(s.positions).Max(zero), o.Padding)
		default:
			s.positions = full.Sub(s.before).Sub(s.after)
		}
		b.require(s.positions.Gt(zero), "the padding leaves nothing of an input of size %v", extents)
	}
	return window
}

// phaseWeights rearranges [C, K/groups, kernel…] into [K·phases, C/groups, taps…].
func phaseWeights(weights *te.Tensor, window slides, groups te.Expr, strides, taps te.Shape) *te.Tensor {
	channels, filters := weights.Dim(0).FloorDiv(groups), weights.Dim(1)
	outputs := inserted(strides, 0, groups, filters)
	return te.Compute("ConvTranspose.weights", inserted(taps, 0, product(outputs), channels), func(index []te.Expr) te.Expr {
		output := unravel(index[0], outputs)
		source, exists := []te.Expr{output[0].Mul(channels).Add(index[1]), output[1]}, te.Const(true)
		for axis, s := range window {
			offset := taps[axis].Sub(one).Sub(index[2+axis]).Mul(s.stride).Add(output[2+axis])
			tap := offset.FloorDiv(s.dilation)
			source, exists = append(source, tap), exists.And(tap.Lt(s.kernel)).And(offset.Mod(s.dilation).Eq(zero))
		}
		return te.Select(exists, weights.At(source...), zero.Cast(weights.DType()))
	})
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
