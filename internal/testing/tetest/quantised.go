package tetest

import (
	"math"
	"math/bits"
	"slices"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// Scales are powers of two, and sums stay below 2^24. Floats are then exact, so no code hangs on the order of a sum.

// scales draws constants of 2^exponent, or up to four times less.
func (d *drawer) scales(exponent int, shape ...int) *te.Tensor {
	return te.Constant("scale", Fill(ndarray.Float32, shape, func(int) float64 { return math.Ldexp(1, exponent-d.IntN(3)) }))
}

func (d *drawer) codes(dtype ndarray.DType, least, most int, shape ...int) *te.Tensor {
	return te.Constant("codes", Fill(dtype, shape, func(int) int64 { return int64(least + d.IntN(most-least+1)) }))
}

// rounded returns x after a trip through 8 bits.
func (d *drawer) rounded(x *te.Tensor) *te.Tensor {
	q := ops.Quantization{Scale: d.scales(-4), Zero: pick(d, d.codes(ndarray.Uint8, 0, 255), d.codes(ndarray.Int8, -20, 20), nil)}
	return ops.Dequantize(ops.Quantize(x, q), q)
}

// byteWeights draws weights in 8 bits that keep a sum of so many terms near 1.
func (d *drawer) byteWeights(terms, channelAxis int, shape ...int) *te.Tensor {
	each := pick(d, nil, shape[channelAxis:][:1])
	q := ops.Quantization{Scale: d.scales(-5-bits.Len(uint(terms))/2, each...), Axis: channelAxis}
	if d.chance(4) {
		q.Zero = d.codes(ndarray.Uint8, 120, 136, each...)
		return ops.Dequantize(d.codes(ndarray.Uint8, 0, 255, shape...), q)
	}
	most := pick(d, 63, 127) // some instructions serve only the narrower
	return ops.Dequantize(d.codes(ndarray.Int8, -most-1, most, shape...), q)
}

// blockWeights draws a matrix of narrow codes, with a scale for each block of a column.
func (d *drawer) blockWeights(depth, width int) *te.Tensor {
	block := pick(d, 16, 32, 32, 64, d.extent(2, 40))
	blocks := (depth + block - 1) / block
	q := ops.Quantization{Scale: d.scales(-4, width, blocks), Axis: 1, Block: block}
	var codes *te.Tensor
	switch d.IntN(4) {
	case 0:
		q.Float8 = pick(d, te.E4M3FN, te.E4M3FNUZ, te.E5M2)
		codes = ops.Map(func(v te.Expr) te.Expr { return q.Float8.Encode(v.Cast(ndarray.Float32), true) }, d.codes(ndarray.Int8, -8, 8, width, depth))
	case 1:
		codes = ops.Unpack(d.codes(ndarray.Uint8, 0, 255, width, (depth+1)/2), 4, ndarray.Int8, te.Const(depth))
	default:
		each := pick(d, 4, 4, 2, 8)
		codes = ops.Unpack(d.codes(ndarray.Uint8, 0, 255, width, (depth*each+7)/8), each, ndarray.Uint8, te.Const(depth))
		q.Zero = d.codes(ndarray.Uint8, 1<<(each-1)-1, 1<<(each-1), pick(d, nil, []int{width, blocks})...)
	}
	return ops.Transpose(ops.Dequantize(codes, q))
}

// quantised draws a few layers of a quantised network.
func (d *drawer) quantised() []*te.Tensor {
	d.tolerance = testenv.Float32
	if d.chance(2) {
		return []*te.Tensor{pick(d, d.quantisedProduct, d.quantisedProduct, d.quantisedConvolution)()}
	}
	y := d.rounded(d.input(ndarray.Float32, d.size(0, 2), te.Const(d.extent(1, 24)), d.size(1, 12), d.size(1, 12)))
	for range 1 + d.IntN(3) {
		if y = d.quantisedLayer(y, d.extent(1, 24)); d.chance(5) {
			y = d.rounded(ops.Concat(1, y, d.quantisedLayer(y, d.extent(1, 8))))
		}
	}
	return []*te.Tensor{y}
}

func (d *drawer) quantisedProduct() *te.Tensor {
	depth, width := d.extent(1, 260), d.extent(1, 130)
	x := d.strided(ndarray.Float32, slices.Concat(d.shape(d.IntN(2), 1, 3), te.Shape{d.size(0, pick(d, 1, 4, 70)), te.Const(depth)})...)
	var y *te.Tensor
	switch d.IntN(5) {
	case 0:
		y = ops.MatMul(ops.Dequantize(ops.QuantizeDynamic(x)), d.byteWeights(depth, 1, depth, width))
	case 1:
		y = d.rounded(ops.MatMul(d.rounded(x), d.rounded(d.strided(ndarray.Float32, te.Dims(depth, width)...))))
	case 2:
		y = ops.MatMul(pick(d, x, d.rounded(x)), d.byteWeights(depth, 1, depth, width))
	default:
		y = ops.MatMul(pick(d, x, x, d.rounded(x)), d.blockWeights(depth, width))
	}
	return pick(d, y, d.activation(y), d.rearrange(y))
}

// quantisedConvolution draws one of any rank, stride and grouping.
func (d *drawer) quantisedConvolution() *te.Tensor {
	d.tolerance = testenv.Model // Winograd's transforms
	kernel, w, spatial := d.sliding(150)
	groups, in, out, taps := pick(d, 1, 1, 1, 2, 16), d.extent(1, 64), d.extent(1, 48), must(ndarray.ByteSize(ndarray.Uint8, kernel...))
	if in = max(min(in/groups, 256/taps), 1); groups > 2 {
		out = 1 + d.IntN(2)
	}
	x := d.strided(ndarray.Float32, append(te.Shape{d.size(0, 2), te.Const(in * groups)}, spatial...)...)
	x, o := pick(d, d.rounded(x), d.rounded(x), x), ops.ConvOptions{Window: w, Groups: groups}
	if d.chance(6) {
		o.Before, o.After = nil, nil
		weights := d.byteWeights(in*taps, 0, append([]int{in * groups, out}, kernel...)...)
		return ops.ConvTranspose(x, weights, ops.ConvTransposeOptions{ConvOptions: o})
	}
	y := ops.Conv(x, d.byteWeights(in*taps, 0, append([]int{out * groups, in}, kernel...)...), o)
	return pick(d, y, d.activation(y))
}

// quantisedLayer keeps the shape of x, which is [batch, channels, height, width], if it has as many filters as channels.
func (d *drawer) quantisedLayer(x *te.Tensor, filters int) *te.Tensor {
	channels, _ := x.Dim(1).Int()
	side, groups := pick(d, 1, 3, 3), 1
	same := keepingSize(side)
	switch d.IntN(6) {
	case 0:
		return d.rounded(ops.MaxPool(x, []int{side, side}, same))
	case 1:
		filters, groups = channels, channels
	}
	weights := d.byteWeights(side*side*channels/groups, 0, filters, channels/groups, side, side)
	y := ops.Conv(x, weights, ops.ConvOptions{Window: same, Groups: groups, Bias: d.weights(ndarray.Float32, te.Const(filters))})
	y = d.rounded(pick(d, y, ops.Map(ops.Relu, y)))
	if filters == channels && d.chance(2) {
		y = d.rounded(ops.Map(te.Expr.Add, x, y))
	}
	return y
}
