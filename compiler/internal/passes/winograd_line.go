package passes

import (
	"math"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A convolution along one axis, as in sound, may have many taps and any dilation. Positions that agree modulo the dilation are a
// convolution of their own. A long filter is cut into groups of as many taps as a tile has results: each group then reads the
// tile after the last one's, so they share the transformed input, and their products are summed before the transform back.

const (
	lineTile     = 4 // results
	longestGroup = 5 // taps; more would take points that magnify the rounding
)

// interpolationPoints are taken in this order, and then infinity.
var interpolationPoints = []float64{0, 1, -1, 2, -2, 0.5, -0.5}

// lineFilter is F(lineTile, taps), for each of some groups of taps.
type lineFilter struct{ taps, groups int }

func (f lineFilter) points() int { return lineTile + f.taps - 1 }

// asLineFilter returns the filter for c, if it slides along one axis and that is clearly cheaper.
func asLineFilter(fn *ir.Func, c *family.Contraction) (f lineFilter, pays bool) {
	// The transforms of a long line pass through main memory, and the larger weights are only worth a clear gain.
	const transform, margin = 24, 0.8
	slides := c.Slides()
	if len(slides) != 1 || len(c.K) != 2 || !hasPlainFilters(c) || slides[0].Stride != 1 || slides[0].Tap.Extent.HasSize() {
		return f, false
	}
	taps := int(slides[0].Tap.Extent.Min)
	if f = (lineFilter{taps, 1}); taps > longestGroup {
		f = lineFilter{lineTile, (taps + lineTile - 1) / lineTile}
	}
	size := func(e *ir.Expr) float64 { return float64(fn.Estimate(e)) }
	channels, filterVectors := size(c.Channels()[0].Extent), math.Ceil(size(c.N[0].Extent)/costedLanes)
	length, dilation := size(slides[0].Position.Extent), float64(slides[0].Dilation)
	tiles := size(family.Size(c.M)) / length * math.Ceil(length/(lineTile*dilation)) * dilation
	product := func(rows float64) float64 { return channels * filterVectors * (rows + fetchCost) }
	cost := float64(f.points()) * (float64(f.groups)*product(tiles) + tiles*(math.Ceil(channels/costedLanes)+filterVectors)*transform)
	return f, cost < margin*float64(taps)*product(size(family.Size(c.M)))
}

// matrices returns Toom and Cook's: the weights' and the input's have a row for each point, and the output's one for each result.
func (f lineFilter) matrices() (weights, input, output [][]float64) {
	finite := interpolationPoints[:f.points()-1]
	// powers lists a point's first few. Only the highest counts at infinity.
	powers := func(point, count int, scale float64) []float64 {
		row := make([]float64, count)
		if point == len(finite) {
			row[count-1] = 1
		}
		for i := 0; i < count && point < len(finite); i++ {
			row[i] = math.Pow(finite[point], float64(i)) * scale
		}
		return row
	}
	output = make([][]float64, lineTile)
	for point := range f.points() {
		// The polynomial that is zero at every other finite point, lowest power first, and its value at this one.
		polynomial, value := []float64{1}, 1.0
		for other, root := range finite {
			if other == point {
				continue
			}
			polynomial = slices.Insert(polynomial, 0, 0)
			for i := range len(polynomial) - 1 {
				polynomial[i] -= root * polynomial[i+1]
			}
			if point < len(finite) {
				value *= finite[point] - root
			}
		}
		weights, input = append(weights, powers(point, f.taps, 1/value)), append(input, polynomial)
		for result, power := range powers(point, lineTile, 1) {
			output[result] = append(output[result], power)
		}
	}
	return weights, input, output
}

// rowTimes multiplies a chosen row of a matrix by a vector.
func rowTimes(matrix [][]float64, row *ir.Expr, element func(column int) *ir.Expr) *ir.Expr {
	return choose(row, ir.Map(matrix, func(factors []float64) (sum *ir.Expr) {
		for column, factor := range factors {
			switch {
			case factor == 0:
			case sum == nil:
				sum = ir.Mul(element(column), ir.Float(ndarray.Float32, factor))
			default:
				sum = plus(sum, factor, element(column))
			}
		}
		return sum
	}))
}

func (f lineFilter) convolve(c *family.Contraction) *ir.Tensor {
	c = withChannelsLast(c)
	slide, channel, n := c.Slides()[0], c.Channels()[0], c.N[0]
	ofWeights, ofInput, ofOutput := f.matrices()
	images := slices.DeleteFunc(slices.Clone(c.M), func(v *ir.Expr) bool { return v == slide.Position })
	dilation, tileSpan := ir.Int(slide.Dilation), ir.Int(lineTile*slide.Dilation)
	tiles := ir.CeilDiv(slide.Position.Extent, tileSpan)
	// A stage is [points, images..., tiles, dilation, depth].
	stage := func(tiles, depth *ir.Expr, body func(outer []*ir.Expr, tile, phase, inner *ir.Expr) *ir.Expr) *ir.Tensor {
		shape := slices.Concat([]*ir.Expr{ir.Int(f.points())}, ir.Extents(images), []*ir.Expr{tiles, dilation, depth})
		return stageOf(c, shape, func(index []*ir.Expr) *ir.Expr {
			outer, rest := slices.Clip(index[:1+len(images)]), index[1+len(images):]
			return body(outer, rest[0], rest[1], rest[2])
		})
	}

	inputs := stage(ir.Add(tiles, ir.Int(f.groups-1)), channel.Extent, func(outer []*ir.Expr, tile, phase, inner *ir.Expr) *ir.Expr {
		at := ir.Bindings{channel: inner}.And(images, outer[1:])
		return rowTimes(ofInput, outer[0], func(i int) *ir.Expr {
			x := ir.MulAdd(ir.MulAdd(tile, lineTile, ir.Int(i)), slide.Dilation, phase)
			return ir.Cast(ndarray.Float32, underWindows(c, slide, at, x))
		})
	})
	weights := f.transformWeights(ofWeights, c.B, slide.Tap, channel, n)
	products := stage(tiles, n.Extent, func(outer []*ir.Expr, tile, phase, inner *ir.Expr) *ir.Expr {
		group, k := ir.NewAxis("k", ir.Int(f.groups)), ir.NewAxis("k", channel.Extent)
		input := ir.Load(inputs, append(outer, ir.Add(tile, group), phase, k)...)
		return ir.Reduce(ir.Sum, ir.Mul(input, ir.Load(weights, outer[0], group, k, inner)), group, k)
	})

	x := slide.Position
	sum := rowTimes(ofOutput, ir.Mod(ir.FloorDiv(x, dilation), ir.Int(lineTile)), func(point int) *ir.Expr {
		return ir.Load(products, slices.Concat([]*ir.Expr{ir.Int(point)}, images, []*ir.Expr{ir.FloorDiv(x, tileSpan), ir.Mod(x, dilation), n})...)
	})
	return withSum(c, sum)
}

// underWindows returns the element of A that lies x past the first tap of the first window, or zero past the last window.
func underWindows(c *family.Contraction, slide family.Slide, at ir.Bindings, x *ir.Expr) *ir.Expr {
	stepping, resting := slide.Roles()
	value := ir.Substitute(c.A.Value(), at.And([]*ir.Expr{stepping, resting}, []*ir.Expr{x, ir.Int(0)}))
	return ir.Select(ir.Lt(x, slide.Span()), value, ir.Number(value.Type, 0))
}

// transformWeights returns the constant [points, groups, channels, filters].
func (f lineFilter) transformWeights(matrix [][]float64, b family.Operand, tap, channel, n *ir.Expr) *ir.Tensor {
	shape := []*ir.Expr{ir.Int(f.groups), ir.Int(f.taps), channel.Extent, n.Extent}
	grouped := ir.NewCompute(b.Load.Tensor.Name, shape, func(index []*ir.Expr) *ir.Expr {
		place := ir.MulAdd(index[0], f.taps, index[1])
		weight := ir.Cast(ndarray.Float32, ir.Substitute(b.Value(), ir.Bindings{tap: place, channel: index[2], n: index[3]}))
		return ir.Select(ir.Lt(place, tap.Extent), weight, ir.Number(weight.Type, 0))
	})
	g := constantMatrix(matrix)
	return ir.NewCompute(grouped.Name, []*ir.Expr{g.Shape[0], shape[0], shape[2], shape[3]}, func(index []*ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", shape[1])
		return ir.Reduce(ir.Sum, ir.Mul(ir.Load(g, index[0], k), ir.Load(grouped, index[1], k, index[2], index[3])), k)
	})
}
