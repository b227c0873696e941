package onnx

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// shapeOperators rearrange elements by rules that their positions alone decide.
var shapeOperators = map[string]operator{
	"CenterCropPad": {18, 2, convertCenterCropPad},
	"Concat":        {4, variadic, func(n *node) { n.yield(ops.Concat(n.requiredInteger("axis"), n.tensors()...)) }},
	"DepthToSpace":  {1, 1, func(n *node) { n.yield(ops.DepthToSpace(n.input(0), n.requiredInteger("blocksize"), blockOrder(n))) }},
	"Expand":        {8, 2, convertExpand},
	"Flatten":       {1, 1, convertFlatten},
	"Pad":           {2, 4, convertPad},
	"Reshape":       {5, 2, convertReshape},
	"Slice":         {1, 5, convertSlice},
	"SpaceToDepth":  {1, 1, func(n *node) { n.yield(ops.SpaceToDepth(n.input(0), n.requiredInteger("blocksize"), blockOrder(n))) }},
	"Split":         {2, 2, convertSplit},
	"Squeeze":       {1, 2, convertSqueeze},
	"Tile":          {6, 2, func(n *node) { n.yield(ops.Tile(n.input(0), n.sizes(1, "the list of repeats")...)) }},
	"Transpose":     {1, 1, func(n *node) { n.yield(ops.Transpose(n.input(0), n.integers("perm")...)) }},
	"Trilu":         {14, 2, convertTrilu},
	"Unsqueeze":     {1, 2, func(n *node) { n.yield(ops.Unsqueeze(n.input(0), n.integersOrInput("axes", 1, 13)...)) }},
}

func blockOrder(n *node) ops.BlockOrder {
	return choice(n, "mode", "DCR", map[string]ops.BlockOrder{"DCR": ops.ChannelLast, "CRD": ops.ChannelFirst})
}

// axesFor resolves the axes that a list of count values applies to. With none listed, they are the first count.
func (n *node) axesFor(listed []int, count, rank int) []int {
	if len(listed) == 0 {
		listed = axesBetween(0, count)
	}
	if len(listed) != count {
		n.failf("there are %d values for axes %v", count, listed)
	}
	for i, axis := range listed {
		if listed[i] = n.axis(axis, rank); slices.Contains(listed[:i], listed[i]) {
			n.failf("axis %d is listed twice", axis)
		}
	}
	return listed
}

// spread returns a list for every axis, with values at the given ones and the rest from fallback.
func spread[T any](fallback, values []T, axes []int) []T {
	list := slices.Clone(fallback)
	for i, axis := range axes {
		list[axis] = values[i]
	}
	return list
}

// withEntry returns a copy of a shape or an index, with another entry for one axis.
func withEntry(list []te.Expr, axis int, entry te.Expr) te.Shape {
	return spread(list, []te.Expr{entry}, []int{axis})
}

func zeros(count int) []te.Expr { return slices.Repeat([]te.Expr{zero}, count) }

func convertCenterCropPad(n *node) {
	x, sizes := n.input(0), n.sizes(1, "the shape")
	o := ops.PadOptions{Before: zeros(x.Rank()), After: zeros(x.Rank())}
	for i, axis := range n.axesFor(n.integers("axes"), len(sizes), x.Rank()) {
		growth := sizes[i].Sub(x.Dim(axis))
		o.Before[axis] = growth.Div(two)
		o.After[axis] = growth.Sub(o.Before[axis])
	}
	n.yield(ops.Pad(x, o))
}

func convertFlatten(n *node) {
	x, axis := n.input(0), n.integer("axis", 1)
	if axis != x.Rank() {
		axis = n.axis(axis, x.Rank())
	}
	n.yield(flattened(x, axis))
}

func flattened(x *te.Tensor, axis int) *te.Tensor {
	return ops.Reshape(x, te.Shape{product(x.Shape()[:axis]), product(x.Shape()[axis:])})
}

func convertPad(n *node) {
	x := n.input(0)
	o := ops.PadOptions{Border: choice(n, "mode", "constant", map[string]ops.Border{
		"constant": ops.BorderConstant, "edge": ops.BorderEdge, "reflect": ops.BorderReflect, "wrap": ops.BorderWrap,
	})}
	var pads []te.Expr
	if n.opset < 11 {
		pads, o.Value = te.Dims(n.integers("pads")...), filled(nil, n.coefficient("value", 0).Cast(x.DType()))
	} else if pads = n.signedSizes(1, "the list of pads"); n.has(2) && !is(product(n.input(2).Shape()), 0) {
		o.Value = n.scalar(2)
	}
	axes := axesBetween(0, x.Rank())
	if n.has(3) {
		axes = n.constants(3, "the list of axes")
	}
	if len(pads) != 2*len(axes) {
		n.failf("there are %d pads for %d axes", len(pads), len(axes))
	}
	axes = n.axesFor(axes, len(axes), x.Rank())
	o.Before, o.After = spread(zeros(x.Rank()), pads, axes), spread(zeros(x.Rank()), pads[len(axes):], axes)
	n.yield(ops.Pad(x, o))
}

func convertExpand(n *node) {
	x, shape := n.input(0), n.operands(1, ndarray.Int64, "the shape")
	for axis, extent := range shape {
		if own := axis + x.Rank() - len(shape); own >= 0 && !isSize(extent) && !is(x.Dim(own), 1) {
			extent = te.Select(extent.Eq(one), x.Dim(own), extent)
		}
		shape[axis] = n.measure(extent)
	}
	n.yield(ops.Expand(x, shape))
}

func convertSplit(n *node) {
	x := n.input(0)
	axis := n.axis(n.integer("axis", 0), x.Rank())
	var extents []te.Expr
	if n.has(1) {
		extents = n.sizes(1, "the list of extents")
	} else if n.opset < 13 {
		extents = te.Dims(n.integers("split")...)
	}
	if parts := n.integer("num_outputs", len(n.Outputs)); len(extents) == 0 && parts == len(n.Outputs) {
		count := te.Const(parts)
		extent := x.Dim(axis).Add(count).Sub(one).FloorDiv(count)
		for i := range parts {
			extents = append(extents, x.Dim(axis).Sub(extent.Mul(te.Const(i))).Min(extent).Max(zero))
		}
	}
	if len(extents) != len(n.Outputs) {
		n.failf("its %d outputs do not match its parts", len(n.Outputs))
	}
	n.yield(ops.Split(x, axis, extents...)...)
}

func convertSqueeze(n *node) {
	x, axes := n.input(0), n.integersOrInput("axes", 1, 13)
	if len(axes) == 0 {
		for axis, extent := range x.Shape() {
			if is(extent, 1) {
				axes = append(axes, axis)
			}
			// A rank cannot change from run to run, so a symbolic axis stays, and must not be one that would go.
			if _, constant := extent.Int(); !constant {
				x = x.Require(extent.Ne(one), "Squeeze with no axes would also remove "+extent.String()+
					" when it is 1: export the model with the axes named, or fix the size")
			}
		}
	}
	n.yield(ops.Squeeze(x, axes...))
}

func convertTrilu(n *node) {
	diagonal, keep := zero, ops.Triu
	if n.has(1) {
		diagonal = n.scalar(1).At().Cast(ndarray.Int64)
	}
	if n.integer("upper", 1) == 0 {
		keep = ops.Tril
	}
	n.yield(keep(n.input(0), diagonal))
}
