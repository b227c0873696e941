package passes

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Winograd computes 3x3 convolutions, and those along one axis, with constant weights by Winograd's minimal filtering, where
// that pays even though the larger weights come from main memory. Each becomes a transform of the input's tiles, a batch of matrix
// products, and a transform back that keeps the epilogue. It expects the channels of the result to be last.
func Winograd(fn *ir.Func) *ir.Func {
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		c := family.AsContraction(t)
		if c == nil || t.IsConstant() || !suitsWinograd(fn, c) {
			return t
		}
		if line, pays := asLineFilter(fn, c); pays {
			return line.convolve(c)
		}
		return cheapestTiling(fn, c).convolveIfLarge(c)
	})
}

// convolveIfLarge keeps the direct convolution for symbolic images of so few pixels that all the time goes to fetching weights.
func (f *tiling) convolveIfLarge(c *family.Contraction) *ir.Tensor {
	const fewPixels, fewWeights = 64, 64 << 10
	tiled := *f.convolve(c)
	if pixels := family.Size(c.M); pixels.HasSize() && c.B.Load.Tensor.Len().Min > fewWeights {
		tiled.Body = ir.Select(ir.Lt(ir.Int(fewPixels), pixels), tiled.Body, c.Tensor.Body)
	}
	return ir.Seal(tiled)
}

// suitsWinograd reports whether Winograd would rewrite c.
func suitsWinograd(fn *ir.Func, c *family.Contraction) bool {
	_, isLine := asLineFilter(fn, c)
	return isLine || isPlain3x3(c) && cheapestTiling(fn, c) != nil
}

// hasPlainFilters reports whether c's weights are one group of float32 constants. Narrow weights stay narrow.
func hasPlainFilters(c *family.Contraction) bool {
	return len(c.Batch) == 0 && len(c.N) == 1 && slices.Equal(c.Index, c.Tensor.Axes) && c.B.IsConstant() && c.IsPlain() &&
		c.B.Load.Type == ndarray.Float32
}

func isPlain3x3(c *family.Contraction) bool {
	slides := c.Slides()
	return len(slides) == 2 && len(c.K) == 3 && hasPlainFilters(c) &&
		!slices.ContainsFunc(slides, func(s family.Slide) bool { return s.Stride != 1 || s.Dilation != 1 || !s.Tap.Extent.Is(3) })
}

// withChannelsLast returns c reading a copy of A, unless A's channels are consecutive already.
func withChannelsLast(c *family.Contraction) *family.Contraction {
	if family.Stride(c.A.Address(), c.Channels()[0]).Is(1) {
		return c
	}
	return c.Gathered(true)
}

// stageOf returns a tensor on the way to c's result, which profiles credit to the same operators.
func stageOf(c *family.Contraction, shape []*ir.Expr, body func(index []*ir.Expr) *ir.Expr) *ir.Tensor {
	t := *ir.NewCompute(c.Tensor.Name, shape, body)
	t.Fused = c.Tensor.Fused
	return ir.Seal(t)
}

// withSum returns c's tensor with its epilogue applied to another form of the sum.
func withSum(c *family.Contraction, sum *ir.Expr) *ir.Tensor {
	return WithBody(c.Tensor, ir.Substitute(c.Body, ir.Bindings{c.Sum: sum}))
}

// filter is F(m, 3), which gives m results from m+2 inputs with m+2 products.
type filter struct {
	m             int
	weights       [][]float64
	input, output func([]*ir.Expr) []*ir.Expr
}

func (f *filter) points() *ir.Expr { return ir.Int(f.m + 2) }

// plus returns a + scale*b.
func plus(a *ir.Expr, scale float64, b *ir.Expr) *ir.Expr {
	if scale == -1 {
		return ir.Sub(a, b)
	}
	return ir.Add(a, ir.Mul(b, ir.Float(b.Type, scale)))
}

var filters = []filter{{
	m:       2,
	weights: [][]float64{{1, 0, 0}, {.5, .5, .5}, {.5, -.5, .5}, {0, 0, 1}},
	input: func(d []*ir.Expr) []*ir.Expr {
		return []*ir.Expr{plus(d[0], -1, d[2]), plus(d[1], 1, d[2]), plus(d[2], -1, d[1]), plus(d[1], -1, d[3])}
	},
	output: func(p []*ir.Expr) []*ir.Expr {
		return []*ir.Expr{plus(p[0], 1, plus(p[1], 1, p[2])), plus(plus(p[1], -1, p[2]), -1, p[3])}
	},
}, {
	m: 4,
	weights: [][]float64{
		{1. / 4, 0, 0}, {-1. / 6, -1. / 6, -1. / 6}, {-1. / 6, 1. / 6, -1. / 6},
		{1. / 24, 1. / 12, 1. / 6}, {1. / 24, -1. / 12, 1. / 6}, {0, 0, 1},
	},
	input: func(d []*ir.Expr) []*ir.Expr {
		even, odd := plus(d[4], -4, d[2]), plus(d[3], -4, d[1])
		near, far := plus(d[4], -1, d[2]), plus(d[3], -1, d[1])
		return []*ir.Expr{
			plus(plus(d[4], -5, d[2]), 4, d[0]), plus(even, 1, odd), plus(even, -1, odd),
			plus(near, 2, far), plus(near, -2, far), plus(plus(d[5], -5, d[3]), 4, d[1]),
		}
	},
	output: func(p []*ir.Expr) []*ir.Expr {
		sum1, gap1, sum2, gap2 := plus(p[1], 1, p[2]), plus(p[1], -1, p[2]), plus(p[3], 1, p[4]), plus(p[3], -1, p[4])
		return []*ir.Expr{plus(plus(p[0], 1, sum1), 1, sum2), plus(gap1, 2, gap2), plus(sum1, 4, sum2), plus(plus(p[5], 1, gap1), 8, gap2)}
	},
}}

// tiling is a filter for each of the two axes, down and across.
type tiling [2]*filter

var tilings = []tiling{{&filters[0], &filters[0]}, {&filters[1], &filters[0]}, {&filters[1], &filters[1]}}

// Costs are in multiplications of vectors, which have costedLanes elements. A vector of weights takes about fetchCost of
// those to arrive, while others go on.
const costedLanes, fetchCost = 16, 20

// cheapestTiling returns nil if the direct convolution is about as cheap.
func cheapestTiling(fn *ir.Func, c *family.Contraction) (best *tiling) {
	const rowsOfOverhead, transform, margin = 2, 20, 0.85
	size := func(e *ir.Expr) float64 { return float64(fn.Estimate(e)) }
	slides := c.Slides()
	channels, filterVectors := size(c.Channels()[0].Extent), math.Ceil(size(c.N[0].Extent)/costedLanes)
	height, width := size(slides[0].Position.Extent), size(slides[1].Position.Extent)
	images := size(family.Size(c.M)) / (height * width)
	product := func(rows float64) float64 { return channels * filterVectors * (max(rows, fetchCost) + rowsOfOverhead) }

	least := margin * 9 * product(images*height*width)
	for i, f := range tilings {
		tiles := images * math.Ceil(height/float64(f[0].m)) * math.Ceil(width/float64(f[1].m))
		cost := float64((f[0].m+2)*(f[1].m+2)) * (product(tiles) + tiles*(math.Ceil(channels/costedLanes)+filterVectors)*transform)
		if cost < least {
			best, least = &tilings[i], cost
		}
	}
	return best
}

func (f *tiling) convolve(c *family.Contraction) *ir.Tensor {
	c = withChannelsLast(c)
	slides, channel, n := c.Slides(), c.Channels()[0], c.N[0]
	down, across, height, width := slides[0], slides[1], ir.Int(f[0].m), ir.Int(f[1].m)
	images := slices.DeleteFunc(slices.Clone(c.M), func(v *ir.Expr) bool { return v == down.Position || v == across.Position })
	grid := slices.Concat([]*ir.Expr{f[0].points(), f[1].points()}, ir.Extents(images),
		[]*ir.Expr{ir.CeilDiv(down.Position.Extent, height), ir.CeilDiv(across.Position.Extent, width)})
	last := len(grid)
	stage := func(depth *ir.Expr, body func(index []*ir.Expr) *ir.Expr) *ir.Tensor {
		return stageOf(c, append(slices.Clip(grid), depth), body)
	}

	inputs := stage(channel.Extent, func(index []*ir.Expr) *ir.Expr {
		at := ir.Bindings{channel: index[last], down.Position: ir.Int(0), across.Position: ir.Int(0)}.And(images, index[2:])
		return f.transform(f[0].input, f[1].input, index[0], index[1], func(i, j int) *ir.Expr {
			y, x := ir.MulAdd(index[last-2], f[0].m, ir.Int(i)), ir.MulAdd(index[last-1], f[1].m, ir.Int(j))
			value := ir.Substitute(c.A.Value(), at.And([]*ir.Expr{down.Tap, across.Tap}, []*ir.Expr{y, x}))
			inside := ir.And(ir.Lt(y, down.Span()), ir.Lt(x, across.Span()))
			return ir.Cast(ndarray.Float32, ir.Select(inside, value, ir.Number(value.Type, 0)))
		})
	})
	weights := f.transformWeights(c.B, down.Tap, across.Tap, channel, n)
	products := stage(n.Extent, func(index []*ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", channel.Extent)
		return ir.Reduce(ir.Sum, ir.Mul(ir.Load(inputs, append(slices.Clip(index[:last]), k)...), ir.Load(weights, index[0], index[1], k, index[last])), k)
	})

	y, x := down.Position, across.Position
	sum := f.transform(f[0].output, f[1].output, ir.Mod(y, height), ir.Mod(x, width), func(i, j int) *ir.Expr {
		return ir.Load(products, slices.Concat([]*ir.Expr{ir.Int(i), ir.Int(j)}, images, []*ir.Expr{ir.FloorDiv(y, height), ir.FloorDiv(x, width), n})...)
	})
	return withSum(c, sum)
}

// transform goes down the columns and then across the rows of a tile, and selects one element of the result.
// A schedule that unrolls the selection computes all of them at once.
func (f *tiling) transform(down, across func([]*ir.Expr) []*ir.Expr, row, column *ir.Expr, element func(i, j int) *ir.Expr) *ir.Expr {
	columns := make([][]*ir.Expr, f[1].m+2)
	for j := range columns {
		for i := range f[0].m + 2 {
			columns[j] = append(columns[j], element(i, j))
		}
		columns[j] = down(columns[j])
	}
	rows := make([]*ir.Expr, len(columns[0]))
	for i := range rows {
		rows[i] = choose(column, across(ir.Map(columns, func(c []*ir.Expr) *ir.Expr { return c[i] })))
	}
	return choose(row, rows)
}

func choose(index *ir.Expr, values []*ir.Expr) *ir.Expr {
	chosen := values[len(values)-1]
	for i := len(values) - 2; i >= 0; i-- {
		chosen = ir.Select(ir.Eq(index, ir.Int(i)), values[i], chosen)
	}
	return chosen
}

// transformWeights returns the constant [points down, points across, channels, filters].
func (f *tiling) transformWeights(b family.Operand, r, s, channel, n *ir.Expr) *ir.Tensor {
	taps := ir.ComputeOver(b.Load.Tensor.Name, []*ir.Expr{r, s, channel, n}, ir.Cast(ndarray.Float32, b.Value()))
	return f[1].transformTaps(f[0].transformTaps(taps, 0), 1)
}

// transformTaps replaces the three taps along an axis of t with f's points.
func (f *filter) transformTaps(t *ir.Tensor, axis int) *ir.Tensor {
	g := constantMatrix(f.weights)
	return ir.NewCompute(t.Name, slices.Replace(slices.Clone(t.Shape), axis, axis+1, f.points()), func(index []*ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", ir.Int(3))
		return ir.Reduce(ir.Sum, ir.Mul(ir.Load(g, index[axis], k), ir.Load(t, slices.Replace(slices.Clone(index), axis, axis+1, k)...)), k)
	})
}

func constantMatrix(rows [][]float64) *ir.Tensor {
	var data []byte
	for _, x := range slices.Concat(rows...) {
		data = binary.LittleEndian.AppendUint32(data, math.Float32bits(float32(x)))
	}
	shape := []*ir.Expr{ir.Int(len(rows)), ir.Int(len(rows[0]))}
	return ir.Seal(ir.Tensor{Kind: ir.Constant, Name: "winograd", Type: ndarray.Float32, Shape: shape, Data: data})
}
