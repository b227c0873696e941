package onnx

import (
	"cmp"
	"math"
	"math/bits"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// imageOperators read between the elements of an image.
var imageOperators = map[string]operator{
	"AffineGrid": {20, 2, convertAffineGrid},
	"GridSample": {16, 2, convertGridSample},
	"MaxRoiPool": {1, 2, convertMaxRoiPool},
	"Resize":     {10, 4, convertResize},
	"RoiAlign":   {10, 3, convertRoiAlign},
	"Upsample":   {7, 2, convertUpsample},
}

func (n *node) interpolation(fallback string) ops.Interpolation {
	return choice(n, "mode", fallback, map[string]ops.Interpolation{
		"nearest": ops.Nearest, "linear": ops.Linear, "bilinear": ops.Linear, "cubic": ops.Cubic, "bicubic": ops.Cubic,
	})
}

func convertAffineGrid(n *node) {
	size := n.sizes(1, "the size")
	if len(size) < 3 {
		n.failf("the size %v has no spatial axes", size)
	}
	n.yield(ops.AffineGrid(n.input(0), size[2:], ops.GridSampleOptions{AlignCorners: n.flag("align_corners")}))
}

func convertGridSample(n *node) {
	n.yield(ops.GridSample(n.input(0), n.input(1), ops.GridSampleOptions{
		Interpolation: n.interpolation("linear"), AlignCorners: n.flag("align_corners"),
		Border: choice(n, "padding_mode", "zeros", map[string]ops.Border{
			"zeros": ops.BorderConstant, "border": ops.BorderEdge, "reflection": ops.BorderReflect,
		}),
	}))
}

func convertRoiAlign(n *node) {
	fallback := "half_pixel"
	if n.opset < 16 {
		fallback = "output_half_pixel"
	}
	n.yield(ops.RoiAlign(n.input(0), n.input(1), n.input(2), n.integer("output_height", 1), n.integer("output_width", 1),
		ops.RoiAlignOptions{
			Scale: n.float("spatial_scale", 1), Samples: n.integer("sampling_ratio", 0),
			Max:       choice(n, "mode", "avg", map[string]bool{"avg": false, "max": true}),
			Unaligned: choice(n, "coordinate_transformation_mode", fallback, map[string]bool{"half_pixel": false, "output_half_pixel": true}),
		}))
}

// convertMaxRoiPool takes boxes as [image, x₁, y₁, x₂, y₂], with both ends included. An empty cell gives 0.
func convertMaxRoiPool(n *node) {
	x, boxes, cells, scale := n.ranked(0, 4), atLeastSingle(n.ranked(1, 2)), n.integers("pooled_shape"), n.coefficient("spatial_scale", 1)
	if len(cells) != 2 || slices.Min(cells) < 1 {
		n.failForm("pooled_shape is %v, want a height and a width", cells)
	}
	covers := func(box, cell, position te.Expr, corner, cells int) te.Expr {
		edge := func(corner int) te.Expr { // halves round away from zero
			e := boxes.At(box, te.Const(corner)).Mul(scale)
			return e.Abs().Add(te.Const(0.5)).Floor().Mul(ops.Sign(e))
		}
		step := edge(corner + 2).Sub(edge(corner)).Add(one).Max(one).Div(te.Const(cells))
		cell, position = cell.Cast(step.DType()), position.Cast(step.DType()).Sub(edge(corner))
		return position.Ge(cell.Mul(step).Floor()).And(position.Lt(cell.Add(one).Mul(step).Ceil()))
	}
	lowest := te.Const(math.Inf(-1))
	rows := te.Compute("MaxRoiPool", te.Shape{boxes.Dim(0), x.Dim(1), te.Const(cells[0]), x.Dim(3)}, func(box, channel, cell, column te.Expr) te.Expr {
		return te.Max(te.Shape{x.Dim(2)}, func(row te.Expr) te.Expr {
			return te.Select(covers(box, cell, row, 2, cells[0]), x.At(boxes.At(box, zero).Cast(ndarray.Int64), channel, row, column), lowest)
		})
	})
	n.yield(te.Compute("MaxRoiPool", withEntry(n.valid(rows).Shape(), 3, te.Const(cells[1])), func(box, channel, row, cell te.Expr) te.Expr {
		peak := te.Max(te.Shape{x.Dim(3)}, func(column te.Expr) te.Expr {
			return te.Select(covers(box, cell, column, 1, cells[1]), rows.At(box, channel, row, column), lowest)
		})
		return te.Select(peak.Eq(lowest), zero, peak)
	}))
}

func convertUpsample(n *node) {
	o := ops.ResizeOptions{Interpolation: n.interpolation("nearest"), Alignment: ops.AlignAsymmetric, Rounding: ops.RoundDown}
	x := n.input(0)
	var scales []te.Expr
	if n.opset < 9 {
		for _, scale := range n.required("scales", proto.KindFloats).Floats {
			scales = append(scales, te.Const(scale).Cast(ndarray.Float32))
		}
	} else {
		scales = n.operands(1, ndarray.Float32, "the list of scales")
	}
	mayShrink := func(scale te.Expr) bool { return !scale.Lt(one).Same(never) }
	if o.Interpolation == ops.Nearest && slices.ContainsFunc(scales, mayShrink) {
		// The standard does not say which element is nearest. ONNX Runtime rounds up along an axis that shrinks.
		shrinking, factors := o, slices.Clone(scales)
		for i, scale := range scales {
			factors[i], scales[i] = scale.Min(one), scale.Max(one)
		}
		shrinking.Rounding = ops.RoundUp
		x = n.valid(n.resizeByScales(x, factors, shrinking))
	}
	n.yield(n.resizeByScales(x, scales, o))
}

// cropAndResize stands for the one coordinate transformation that is not an ops.Alignment.
const cropAndResize ops.Alignment = -1

func convertResize(n *node) {
	if n.opset < 11 {
		convertUpsample(n)
		return
	}
	const roi, scales, sizes = 1, 2, 3
	x := n.input(0)
	o := ops.ResizeOptions{
		Interpolation: n.interpolation("nearest"), Antialias: n.flag("antialias"), ExcludeOutside: n.flag("exclude_outside"),
		CubicA: n.float("cubic_coeff_a", -0.75), Outside: n.float("extrapolation_value", 0),
		Alignment: choice(n, "coordinate_transformation_mode", "half_pixel", map[string]ops.Alignment{
			"half_pixel": ops.AlignHalfPixel, "half_pixel_symmetric": ops.AlignHalfPixelSymmetric,
			"pytorch_half_pixel": ops.AlignPyTorch, "align_corners": ops.AlignCorners, "asymmetric": ops.AlignAsymmetric,
			"tf_half_pixel_for_nn": ops.AlignCentres, "tf_crop_and_resize": cropAndResize,
		}),
		Rounding: choice(n, "nearest_mode", "round_prefer_floor", map[string]ops.Rounding{
			"round_prefer_floor": ops.RoundHalfDown, "round_prefer_ceil": ops.RoundHalfUp, "floor": ops.RoundDown, "ceil": ops.RoundUp,
		}),
	}
	o.CubicA = cmp.Or(o.CubicA, math.SmallestNonzeroFloat64) // to ops, 0 means the default
	if o.Alignment == cropAndResize {
		o.Alignment, o.Region = ops.AlignHalfPixel, n.region(roi)
	}
	if !n.has(sizes) || is(product(n.input(sizes).Shape()), 0) {
		n.ignore("keep_aspect_ratio_policy")
		n.yield(n.resizeByScales(x, n.operands(scales, ndarray.Float32, "the list of scales"), o))
		return
	}
	shape := n.resizeToSizes(sizes, &o)
	n.yield(ops.Resize(x, shape, o))
}

// resizedAxes returns the axes that count values are for.
func (n *node) resizedAxes(count int) []int {
	rank, listed := n.input(0).Rank(), n.integers("axes")
	if listed == nil && count != rank {
		n.failf("there are %d values for %d axes", count, rank)
	}
	return n.axesFor(listed, count, rank)
}

func unitScales(rank int) []ops.Ratio {
	return slices.Repeat([]ops.Ratio{{Numerator: one, Denominator: one}}, rank)
}

// resizeByScales multiplies extents in float32, as ONNX Runtime does: 90 by 1.3 is 116.
func (n *node) resizeByScales(x *te.Tensor, scales []te.Expr, o ops.ResizeOptions) *te.Tensor {
	shape := x.Shape()
	o.Scales = unitScales(len(shape))
	for i, axis := range n.resizedAxes(len(scales)) {
		if constant, ok := constantElements[float32](filled(nil, scales[i])); ok {
			ratio := ops.NearestRatio(constant[0])
			n.fail(ratio.Numerator.Err())
			if denominator, _ := ratio.Denominator.Int(); bits.OnesCount(uint(denominator)) == 1 && denominator <= finestExactScale {
				o.Scales[axis], shape[axis] = ratio, shape[axis].Mul(ratio.Numerator).FloorDiv(ratio.Denominator)
				continue
			}
		}
		o.Scales[axis].Numerator, shape[axis] = scales[i], n.measure(shape[axis].Cast(ndarray.Float32).Mul(scales[i]).Cast(ndarray.Int64))
	}
	return ops.Resize(x, shape, o)
}

// finestExactScale is the denominator up to which a scale in halves, quarters and so on loses nothing in float32.
const finestExactScale = 64

func (n *node) resizeToSizes(input int, o *ops.ResizeOptions) te.Shape {
	x, sizes := n.input(0), n.sizes(input, "the list of sizes")
	axes := n.resizedAxes(len(sizes))
	prefer := choice(n, "keep_aspect_ratio_policy", "stretch", map[string]binaryFunc{
		"stretch": nil, "not_larger": te.Expr.Lt, "not_smaller": te.Expr.Gt,
	})
	if prefer == nil {
		return spread(x.Shape(), sizes, axes)
	}
	up, down := sizes[0], x.Dim(axes[0])
	for i, axis := range axes {
		better := prefer(sizes[i].Mul(down), up.Mul(x.Dim(axis)))
		up, down = te.Select(better, sizes[i], up), te.Select(better, x.Dim(axis), down)
	}
	shape := x.Shape()
	o.Scales = unitScales(len(shape))
	for _, axis := range axes {
		o.Scales[axis] = ops.Ratio{Numerator: up, Denominator: down}
		shape[axis] = shape[axis].Mul(up).Mul(two).Add(down).FloorDiv(down.Mul(two))
	}
	return shape
}

// region spreads the region of interest over every axis.
func (n *node) region(input int) *te.Tensor {
	roi, rank := n.valid(ops.Reshape(n.input(input), te.Dims(2, -1))), n.input(0).Rank()
	count, ok := roi.Dim(1).Int()
	if !ok {
		n.failf("%w", &unboundError{what: "the length of the region"})
	}
	var ends []te.Expr
	for _, end := range []te.Expr{zero, one} {
		list := slices.Repeat([]te.Expr{end.Cast(roi.DType())}, rank)
		for i, axis := range n.resizedAxes(count) {
			list[axis] = roi.At(end, te.Const(i))
		}
		ends = append(ends, list...)
	}
	return ops.Reshape(ops.Vector(ends...), te.Dims(2, rank))
}
