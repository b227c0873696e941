package ops

import (
	"math/big"
	"slices"

	"github.com/trivet/trivet/te"
)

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
	axes := make([]phasing, len(window))
	for axis, s := range window {
		axes[axis] = newPhasing(s, b.constant(s.kernel, "the kernel's size"))
	}
	if !b.ok() {
		return b.failed()
	}
	// Outputs whose positions agree modulo the stride use the same taps. So each such phase is a channel of a plain
	// convolution, and no work goes to the zeros that a strided input would be spread out with. Phases with fewer taps
	// are a convolution of their own, since a weight of zero would make NaN of an infinite input.
	var blocks []phaseBlock
	if columns, ok := product(weights.Shape()[1:]).Int(); ok && columns <= fewColumns && is(groups, 1) {
		blocks = append(blocks, spreadColumns(x, weights, axes))
	} else {
		for _, ranges := range phaseRanges(axes) {
			blocks = append(blocks, convolvePhases(x, weights, groups, axes, ranges))
		}
	}
	for _, block := range blocks {
		b.adopt(block.result.Err())
	}
	y := b.compute(inserted(window.positions(), 0, x.Dim(0), weights.Dim(1).Mul(groups)), func(index []te.Expr) te.Expr {
		value := zero.Cast(x.DType())
		for _, block := range blocks {
			source, inside := block.locate(axes, index)
			value = te.Select(inside, block.result.At(source...), value)
		}
		return value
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

// phasing divides the taps along one axis into phases: phase p has the taps p, p+phases, p+2·phases and so on.
// It writes the outputs at p·dilation plus a multiple of the stride.
type phasing struct {
	kernel, stride, dilation int
	common                   int // the greatest divisor of the stride and the dilation. Only its multiples are written
	phases                   int
	before                   te.Expr
}

func newPhasing(s slide, kernel int) phasing {
	p := phasing{kernel: kernel, before: s.before}
	p.stride, _ = s.stride.Int()
	p.dilation, _ = s.dilation.Int()
	p.common = int(new(big.Int).GCD(nil, nil, big.NewInt(int64(p.stride)), big.NewInt(int64(p.dilation))).Int64())
	p.phases = p.stride / p.common
	return p
}

// at returns the phase that writes an output, the position in that phase, and whether any phase does.
func (p phasing) at(output te.Expr) (phase, position, written te.Expr) {
	i, common, phases := output.Add(p.before), te.Const(p.common), te.Const(p.phases)
	inverse := new(big.Int).ModInverse(big.NewInt(int64(p.dilation/p.common)), big.NewInt(int64(p.phases)))
	phase = i.FloorDiv(common).Mod(phases).Mul(te.Const(int(inverse.Int64()))).Mod(phases)
	position = i.FloorDiv(te.Const(p.stride))
	if p.dilation != p.common {
		position = position.Sub(phase.Mul(te.Const(p.dilation)).FloorDiv(te.Const(p.stride)))
	}
	return phase, position, i.Mod(common).Eq(zero)
}

// phaseRange is count phases from first, which have the same number of taps.
type phaseRange struct{ first, count, taps int }

// phaseRanges lists every choice of one range for each axis.
func phaseRanges(axes []phasing) [][]phaseRange {
	choices := [][]phaseRange{nil}
	for _, p := range axes {
		taps, longer := p.kernel/p.phases, p.kernel%p.phases
		var extended [][]phaseRange
		for _, r := range []phaseRange{{0, longer, taps + 1}, {longer, p.phases - longer, taps}} {
			for _, choice := range choices {
				if r.count > 0 && r.taps > 0 {
					extended = append(extended, append(slices.Clip(choice), r))
				}
			}
		}
		choices = extended
	}
	return choices
}

// phaseBlock is the convolution [N, K·phases, positions…] for one range of phases along each axis.
type phaseBlock struct {
	ranges []phaseRange
	result *te.Tensor
}

func convolvePhases(x, weights *te.Tensor, groups te.Expr, axes []phasing, ranges []phaseRange) phaseBlock {
	var counts, taps te.Shape
	var window Window
	for axis, r := range ranges {
		dilation := axes[axis].dilation / axes[axis].common
		counts, taps = append(counts, te.Const(r.count)), append(taps, te.Const(r.taps))
		window.Dilations, window.Before = append(window.Dilations, dilation), append(window.Before, (r.taps-1)*dilation)
	}
	window.After = window.Before

	// The weights go from [C, K/groups, kernel…] to [K·phases, C/groups, taps…], with the taps reversed.
	channels, outputs := weights.Dim(0).FloorDiv(groups), inserted(counts, 0, groups, weights.Dim(1))
	arranged := te.Compute("ConvTranspose.weights", inserted(taps, 0, product(outputs), channels), func(index []te.Expr) te.Expr {
		output := unravel(index[0], outputs)
		source := []te.Expr{output[0].Mul(channels).Add(index[1]), output[1]}
		for axis, r := range ranges {
			phase, step := output[2+axis].Add(te.Const(r.first)), te.Const(r.taps-1).Sub(index[2+axis])
			source = append(source, step.Mul(te.Const(axes[axis].phases)).Add(phase))
		}
		return weights.At(source...)
	})
	count, _ := groups.Int()
	return phaseBlock{ranges, Conv(x, arranged, ConvOptions{Window: window, Groups: count})}
}

// fewColumns bounds the taps times the channels of a result whose phases would be too few to fill a product's vectors.
const fewColumns = 64

// spreadColumns returns all the phases as one block. It multiplies each position by every tap, and then adds up what
// falls on each output.
func spreadColumns(x, weights *te.Tensor, axes []phasing) phaseBlock {
	var ranges []phaseRange
	var taps, positions te.Shape
	phases := te.Shape{weights.Dim(1)}
	for axis, p := range axes {
		r := phaseRange{count: p.phases, taps: (p.kernel + p.phases - 1) / p.phases}
		ranges, taps, phases = append(ranges, r), append(taps, te.Const(r.taps)), append(phases, te.Const(r.count))
		positions = append(positions, x.Dim(2+axis).Add(te.Const((r.taps-1)*p.dilation/p.common)))
	}
	// source returns where a phase's tap is in the weights, after their first axis, and whether they have it.
	source := func(tap []te.Expr, phase te.Expr) (index []te.Expr, exists te.Expr) {
		index, exists = unravel(phase, phases), te.Const(true)
		for axis, p := range axes {
			index[1+axis] = tap[axis].Mul(te.Const(p.phases)).Add(index[1+axis])
			exists = exists.And(index[1+axis].Lt(te.Const(p.kernel)))
		}
		return index, exists
	}
	channels, pointwise := product(phases), slices.Repeat(te.Shape{one}, len(axes))
	arranged := te.Compute("ConvTranspose.weights", inserted(pointwise, 0, product(taps).Mul(channels), weights.Dim(0)), func(index []te.Expr) te.Expr {
		at, exists := source(unravel(index[0].FloorDiv(channels), taps), index[0].Mod(channels))
		return te.Select(exists, weights.At(inserted(at, 0, index[1])...), zero)
	})
	columns := Conv(x, arranged, ConvOptions{})
	return phaseBlock{ranges, te.Compute("ConvTranspose", inserted(positions, 0, x.Dim(0), channels), func(index []te.Expr) te.Expr {
		return te.Sum(taps, func(tap []te.Expr) te.Expr {
			_, counts := source(tap, index[1])
			from := with(index, 1, ravel(tap, taps).Mul(channels).Add(index[1]))
			for axis, p := range axes {
				from[2+axis] = index[2+axis].Sub(tap[axis].Mul(te.Const(p.dilation / p.common)))
				counts = counts.And(within(from[2+axis], x.Dim(2+axis)))
			}
			return te.Select(counts, columns.At(from...), zero)
		})
	})}
}

// locate returns where an output is in the block, and whether it is there at all.
func (b phaseBlock) locate(axes []phasing, index []te.Expr) (source []te.Expr, inside te.Expr) {
	source, inside = slices.Clone(index), te.Const(true)
	for axis, r := range b.ranges {
		phase, position, written := axes[axis].at(index[2+axis])
		phase = phase.Sub(te.Const(r.first))
		source[1], source[2+axis] = source[1].Mul(te.Const(r.count)).Add(phase), position
		inside = inside.And(written).And(within(phase, te.Const(r.count))).And(within(position, b.result.Dim(2+axis)))
	}
	return source, inside
}
