package tetest

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// sliding draws a kernel, its window, and spatial sizes that it fits in, with up to about positions in all.
func (d *drawer) sliding(positions int) (kernel []int, w ops.Window, spatial te.Shape) {
	rank := pick(d, 1, 2, 2, 2, 2, 3)
	side := int(math.Pow(float64(positions), 1/float64(rank)))
	usual, square := d.chance(2), pick(d, 1, 3, 3, 3, 5, 7)
	for axis := range rank {
		k, stride, dilation := 1+d.IntN(4), 1+d.IntN(3), pick(d, 1, 1, 2)
		before, after := d.IntN(k), d.IntN(k)
		if usual {
			k, stride, dilation = min(square, side|1), pick(d, 1, 1, 2), 1
			if before, after = k/2, k/2; axis > 0 {
				stride = w.Strides[0]
			}
		}
		kernel, w.Strides, w.Dilations = append(kernel, k), append(w.Strides, stride), append(w.Dilations, dilation)
		w.Before, w.After = append(w.Before, before), append(w.After, after)
		least := (k-1)*dilation + 1
		if dilation == 1 {
			least = max(least-before-after, 1)
		}
		spatial = append(spatial, d.size(least, max(least, side)))
	}
	return kernel, w, spatial
}

// keepingSize returns the padding with which a square window of an odd side leaves an image as large as it was.
func keepingSize(side int) ops.Window {
	return ops.Window{Before: []int{side / 2, side / 2}, After: []int{side / 2, side / 2}}
}

func (d *drawer) window() []*te.Tensor {
	kernel, w, spatial := d.sliding(300)
	dtype, channels := d.float(), d.extent(1, 40)
	x := d.strided(dtype, append(te.Shape{d.size(0, 2), te.Const(channels)}, spatial...)...)
	switch d.IntN(4) {
	case 0:
		w.Ceil = d.chance(3)
		return []*te.Tensor{ops.MaxPool(pick(d, x, d.activation(x)), kernel, w)}
	case 1:
		w.Ceil = d.chance(3)
		return []*te.Tensor{ops.AveragePool(x, kernel, ops.AveragePoolOptions{Window: w, CountPadding: d.chance(2)})}
	}
	filters := channels * pick(d, 1, 1, 1, 2)
	weights := d.weights(dtype, te.Dims(append([]int{filters, 1}, kernel...)...)...)
	return []*te.Tensor{d.activation(ops.Conv(x, weights, ops.ConvOptions{Window: w, Groups: channels, Bias: d.weights(dtype, te.Const(filters))}))}
}

func (d *drawer) matmul() []*te.Tensor {
	dtype, batch := pick(d, d.float, d.float, d.number)(), d.shape(pick(d, 0, 0, 1, 2), 1, 4)
	limits := pick(d, [3]int{65, 65, 65}, [3]int{130, 130, 40}, [3]int{4, 260, 260}, [3]int{260, 9, 130}, [3]int{17, 33, 1100})
	m, n, k := d.size(0, limits[0]), d.size(1, limits[1]), d.size(0, limits[2])
	a := d.strided(dtype, slices.Concat(batch, te.Shape{m, k})...)
	var b *te.Tensor
	switch d.IntN(3) {
	case 0:
		b = d.weights(dtype, k, n)
	case 1:
		b = ops.Transpose(d.weights(dtype, n, k))
	default:
		b = d.strided(dtype, slices.Concat(d.broadcast(batch), te.Shape{k, n})...)
	}
	y := ops.MatMul(a, b)
	if d.chance(2) {
		y = d.activation(ops.Map(te.Expr.Add, y, d.weights(dtype, n)))
	}
	if d.chance(4) {
		y = d.combine(y, d.strided(dtype, d.broadcast(slices.Concat(batch, te.Shape{m, n}))...))
	}
	if d.chance(4) {
		y = d.rearrange(y)
	}
	return []*te.Tensor{y}
}

func (d *drawer) convolution() []*te.Tensor {
	kernel, w, spatial := d.sliding(150)
	dtype, groups := d.float(), pick(d, 1, 1, 1, 1, 2, 3)
	in, out := d.extent(1, 64/groups/slices.Max(kernel)*2), d.extent(1, 48/groups)
	x := d.strided(dtype, append(te.Shape{d.size(0, 2), te.Const(in * groups)}, spatial...)...)
	o := ops.ConvOptions{Window: w, Groups: groups}
	if d.chance(2) {
		o.Bias = d.weights(dtype, te.Const(out*groups))
	}
	d.tolerance = max(d.tolerance, testenv.Model) // Winograd's transforms
	if d.chance(6) {
		o.Before, o.After = nil, nil
		o.Strides = ir.Map(o.Strides, func(stride int) int { return min(stride, 2) })
		weights := d.weights(dtype, te.Dims(append([]int{in * groups, out}, kernel...)...)...)
		return []*te.Tensor{ops.ConvTranspose(x, weights, ops.ConvTransposeOptions{ConvOptions: o})}
	}
	y := ops.Conv(x, d.weights(dtype, te.Dims(append([]int{out * groups, in}, kernel...)...)...), o)
	return []*te.Tensor{pick(d, y, d.activation(y))}
}

func (d *drawer) attention() []*te.Tensor {
	dtype, batch, groups := d.float(), d.size(1, 2), d.extent(1, 3)
	queries, depth := d.size(0, 70), te.Const(pick(d, 8, 16, 32, 64, d.extent(1, 40)))
	keys, width := queries, pick(d, depth, depth, te.Const(d.extent(1, 40)))
	if d.chance(2) {
		keys = d.size(1, 130)
	}
	q := d.strided(dtype, batch, te.Const(groups*pick(d, 1, 1, 2)), queries, depth)
	k, v := d.strided(dtype, batch, te.Const(groups), keys, depth), d.strided(dtype, batch, te.Const(groups), keys, width)
	var o ops.AttentionOptions
	switch d.IntN(4) {
	case 0:
		o.Mask = d.input(pick(d, dtype, ndarray.Bool), batch, te.Const(1), pick(d, queries, te.Const(1)), keys)
	case 1:
		o.Visible = func(_, query, key te.Expr) te.Expr { return key.Le(query) }
	}
	d.tolerance *= 2
	y := ops.Attention(q, k, v, o)
	return []*te.Tensor{pick(d, y, ops.Transpose(y, 0, 2, 1, 3))}
}

// network draws a graph of layers, for what the passes do between kernels.
func (d *drawer) network() []*te.Tensor {
	d.tolerance = testenv.Model
	layers := []*te.Tensor{d.input(ndarray.Float32, d.size(1, 2), te.Const(d.extent(1, 20)), d.size(2, 12), d.size(2, 12))}
	for range 3 + d.IntN(6) {
		y := d.layer(layers[len(layers)-1], pick(d, layers...))
		if d.chance(12) {
			y = y.Materialize()
		}
		layers = append(layers, y)
	}
	return []*te.Tensor{layers[len(layers)-1], pick(d, layers...)}[:1+d.IntN(2)]
}

// layer draws the next of a network, which may also read an earlier one. Each is [batch, channels, height, width].
func (d *drawer) layer(x, earlier *te.Tensor) *te.Tensor {
	channels, _ := x.Dim(1).Int()
	filters := pick(d, channels, 16, 32, d.extent(1, 33))
	weights := d.scaledWeights
	stride := pick(d, 1, 1, 1, 2)
	same := ops.Window{Strides: []int{stride, stride}, Before: []int{1, 1}, After: []int{1, 1}}
	samePlace := x.Dim(2).Same(earlier.Dim(2)) && x.Dim(3).Same(earlier.Dim(3))
	switch choice := d.IntN(12); {
	case choice < 2:
		return d.activation(ops.Conv(x, weights(9*channels, filters, channels, 3, 3), ops.ConvOptions{Window: same, Bias: weights(1, filters)}))
	case choice == 2:
		return ops.Conv(x, weights(channels, filters, channels, 1, 1), ops.ConvOptions{})
	case choice == 3:
		return d.activation(ops.Conv(x, weights(9, channels, 1, 3, 3), ops.ConvOptions{Window: same, Groups: channels}))
	case choice == 4:
		return pick(d, ops.MaxPool(x, []int{3, 3}, same), ops.AveragePool(x, []int{3, 3}, ops.AveragePoolOptions{Window: same}))
	case choice < 7 && samePlace && x.Dim(1).Same(earlier.Dim(1)):
		return d.activation(ops.Map(te.Expr.Add, x, earlier))
	case choice < 7 && samePlace:
		return ops.Concat(1, x, earlier)
	case choice == 7:
		return ops.Map(te.Expr.Mul, x, ops.Map(ops.Sigmoid, ops.Unsqueeze(ops.Mean(x, 2, 3), 2, 3)))
	case choice == 8:
		return pick(d, ops.Softmax(x, 1+d.IntN(3)), ops.GroupNorm(x, te.Const(1), ops.NormOptions{Epsilon: 0.1}))
	case choice == 9:
		return ops.Transpose(ops.Slice(x, 1, te.Const(channels/3), x.Dim(1), 1), 0, 1, 3, 2)
	}
	tokens := ops.Reshape(ops.Transpose(x, 0, 2, 3, 1), te.Shape{x.Dim(0), te.Const(1), x.Dim(2).Mul(x.Dim(3)), x.Dim(1)})
	project := func() *te.Tensor { return ops.MatMul(tokens, weights(channels, channels, filters)) }
	y := project()
	if d.chance(2) {
		y = ops.Map(te.Expr.Add, y, ops.Attention(y, project(), project(), ops.AttentionOptions{}))
	}
	y = ops.LayerNorm(y, -1, ops.NormOptions{Bias: weights(1, filters), Epsilon: 0.1})
	return ops.Transpose(ops.Reshape(y, te.Shape{x.Dim(0), x.Dim(2), x.Dim(3), te.Const(filters)}), 0, 3, 1, 2)
}
