package onnx

import (
	"slices"

	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// windowOperators slide a kernel over spatial axes.
var windowOperators = map[string]operator{
	"AveragePool":   {1, 1, func(n *node) { n.yield(n.averagePool(n.input(0))) }},
	"Col2Im":        {18, 3, convertCol2Im},
	"Conv":          {1, 3, func(n *node) { n.yield(ops.Conv(n.input(0), n.input(1), n.convOptions(2))) }},
	"ConvTranspose": {1, 3, convertConvTranspose},
	"DeformConv":    {19, 5, convertDeformConv},
	"LpPool":        {2, 1, func(n *node) { n.yield(ops.NormPool(n.input(0), n.integer("p", 2), n.kernel(), n.window())) }},
	"MaxPool":       {1, 1, convertMaxPool},
	"MaxUnpool":     {9, 3, convertMaxUnpool},
}

func (n *node) window() ops.Window {
	pads := n.integers("pads")
	return ops.Window{
		Strides: n.integers("strides"), Dilations: n.integers("dilations"),
		Before: pads[:len(pads)/2], After: pads[len(pads)/2:], Ceil: n.flag("ceil_mode"),
		Padding: choice(n, "auto_pad", "NOTSET", map[string]ops.Padding{
			"": ops.PadExplicit, "NOTSET": ops.PadExplicit, "VALID": ops.PadExplicit,
			"SAME_UPPER": ops.PadSameUpper, "SAME_LOWER": ops.PadSameLower,
		}),
	}
}

func (n *node) kernel() []int { return toInts(n.required("kernel_shape", proto.KindInts).Ints) }

func (n *node) convOptions(bias int) ops.ConvOptions {
	n.ignore("kernel_shape") // the weights have it
	return ops.ConvOptions{Window: n.window(), Groups: n.integer("group", 1), Bias: n.optional(bias)}
}

func (n *node) averagePool(x *te.Tensor) *te.Tensor {
	o := ops.AveragePoolOptions{Window: n.window(), CountPadding: n.flag("count_include_pad")}
	// With no pads, the overhang of ceil_mode is the only padding that count_include_pad can mean, and ONNX's tests
	// count it. PyTorch, which does not, always lists its pads. QLinearAveragePool counts it in any case.
	o.CountOverhang = o.CountPadding && o.Ceil && (!n.given("pads") || n.Operator.Domain == microsoftDomain)
	return ops.AveragePool(x, n.kernel(), o)
}

func convertCol2Im(n *node) {
	n.yield(ops.Col2Im(n.input(0), n.sizes(1, "the image shape"), n.sizes(2, "the block shape"), n.window()))
}

func convertConvTranspose(n *node) {
	x := n.ranked(0, 3)
	o := ops.ConvTransposeOptions{ConvOptions: n.convOptions(2), OutputPadding: n.integers("output_padding")}
	if shape := n.integers("output_shape"); len(shape) == x.Rank() {
		o.OutputShape = te.Dims(shape[2:]...)
	} else if len(shape) > 0 {
		o.OutputShape = te.Dims(shape...)
	}
	n.yield(ops.ConvTranspose(x, n.input(1), o))
}

func convertDeformConv(n *node) {
	n.ignore("offset_group") // the offsets' shape has it
	o := ops.DeformConvOptions{ConvOptions: n.convOptions(3), Mask: n.optional(4)}
	n.yield(ops.DeformConv(n.input(0), n.input(1), n.input(2), o))
}

func convertMaxPool(n *node) {
	x, kernel, window, columnMajor := n.input(0), n.kernel(), n.window(), n.flag("storage_order")
	if n.yield(ops.MaxPool(x, kernel, window)); !n.wants(1) {
		return
	}
	positions := ops.ArgMaxPool(x, kernel, window)
	if columnMajor {
		positions = ops.Map(func(position te.Expr) te.Expr {
			var reversed []te.Expr
			for _, extent := range slices.Backward(x.Shape()[2:]) {
				reversed, position = append(reversed, position.Mod(extent)), position.FloorDiv(extent)
			}
			for i, coordinate := range reversed {
				position = position.Mul(x.Dim(-1 - i)).Add(coordinate)
			}
			return position
		}, positions)
	}
	n.yield(positions)
}

func convertMaxUnpool(n *node) {
	x, kernel, window := n.ranked(0, 3), n.kernel(), n.window()
	entry := func(list []int, axis, fallback int) te.Expr {
		if len(list) == 0 {
			return te.Const(fallback)
		}
		if len(list) != x.Rank()-2 {
			n.failf("%v does not fit %d spatial axes", list, x.Rank()-2)
		}
		return te.Const(list[axis])
	}
	shape := x.Shape()
	for axis, extent := range shape[2:] {
		full := extent.Sub(one).Mul(entry(window.Strides, axis, 1)).Add(entry(kernel, axis, 1))
		shape[2+axis] = full.Sub(entry(window.Before, axis, 0)).Sub(entry(window.After, axis, 0))
	}
	if n.has(2) {
		shape = n.sizes(2, "the output shape")
	}
	n.yield(ops.MaxUnpool(x, n.input(1), shape))
}
