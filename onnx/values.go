package onnx

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// valueOperators make values from attributes and shapes, or pass them on.
var valueOperators = map[string]operator{
	"Constant":        {1, 0, convertConstant},
	"ConstantOfShape": {9, 1, convertConstantOfShape},
	"Dropout":         {7, 3, convertDropout},
	"EyeLike":         {9, 1, convertEyeLike},
	"Identity":        {1, 1, func(n *node) { n.results = []*value{n.value(0)} }},
	"Range":           {11, 3, convertRange},
	"Shape":           {1, 1, convertShape},
	"Size":            {1, 1, func(n *node) { n.yield(filled(nil, product(n.codes(0).Shape()))) }},
}

func filled(shape te.Shape, element te.Expr) *te.Tensor {
	return te.Compute("fill", shape, func([]te.Expr) te.Expr { return element })
}

func (n *node) tensorAttribute(name string) *te.Tensor {
	array, err := n.required(name, proto.KindTensor).Tensor.Array(n.scope.folder)
	if err != nil {
		n.failf("%w", err)
	}
	return te.Constant(n.name(), array)
}

func constantList[T ndarray.Element](n *node, name string, values []T) *te.Tensor {
	array, err := ndarray.FromSlice(values, len(values))
	n.fail(err)
	return te.Constant(name, array)
}

func convertConstant(n *node) {
	switch {
	case n.given("value_int"):
		n.yield(filled(nil, te.Const(n.integer("value_int", 0))))
	case n.given("value_float"):
		n.yield(filled(nil, n.coefficient("value_float", 0)))
	case n.given("value_ints"):
		n.yield(constantList(n, n.name(), n.attribute("value_ints", proto.KindInts).Ints))
	case n.given("value_floats"):
		n.yield(constantList(n, n.name(), n.attribute("value_floats", proto.KindFloats).Floats))
	case n.given("value_string") || n.given("value_strings"):
		n.failf("%w string", proto.ErrType)
	case n.given("sparse_value"):
		n.failf("%w sparse tensor", proto.ErrType)
	default:
		v, err := constantValue(n.name(), n.required("value", proto.KindTensor).Tensor, n.scope.folder)
		if err != nil {
			n.failf("%w", err)
		}
		n.valid(v.tensor)
		n.results = []*value{v}
	}
}

func convertConstantOfShape(n *node) {
	element := filled(nil, te.Const(0.0))
	if n.given("value") {
		element = ops.Reshape(n.tensorAttribute("value"), nil)
	}
	n.yield(ops.Expand(element, n.sizes(0, "the shape")))
}

func convertDropout(n *node) {
	n.ignore("ratio", "seed")
	if n.has(2) && n.constant(2, "training_mode") != 0 && (!n.has(1) || n.number(1, "the ratio") != 0) {
		n.failf("%w: in training mode it is random; export the model for inference", errOperator)
	}
	x := n.input(0)
	kept := te.Const(true)
	if n.opset < 10 {
		kept = kept.Cast(x.DType())
	}
	n.yield(x, filled(x.Shape(), kept))
}

func convertEyeLike(n *node) {
	x := n.input(0)
	diagonal, dtype := te.Const(n.integer("k", 0)), n.dtype("dtype", x.DType())
	n.yield(te.Compute("EyeLike", x.Shape(), func(i, j te.Expr) te.Expr { return j.Sub(i).Eq(diagonal).Cast(dtype) }))
}

func convertRange(n *node) {
	n.ignore("stash_type") // halves are stepped in float32 in any case
	dtype := n.input(0).DType()
	var count, start, step te.Expr
	if dtype.IsInt() {
		delta := n.constant(2, "the step")
		if delta == 0 {
			n.failf("the step is 0")
		}
		start, step = n.size(0, "the start"), te.Const(delta)
		count = n.size(1, "the limit").Sub(start).Mul(ops.Sign(step)).Sub(one).FloorDiv(step.Abs()).Add(one)
	} else {
		count, start, step = n.floatRange()
	}
	n.yield(te.Compute("Range", te.Shape{count.Max(zero)}, func(i te.Expr) te.Expr {
		return start.Add(i.Cast(start.DType()).Mul(step)).Cast(dtype)
	}))
}

// floatRange allows a limit that is a size cast to a float, as exporters write arange(n, dtype=float).
func (n *node) floatRange() (count, start, step te.Expr) {
	first, delta := n.number(0, "the start"), n.number(2, "the step")
	if delta == 0 || math.IsNaN(delta) {
		n.failf("the step is %v", delta)
	}
	limit, ok := ops.Cast(n.scalar(1), ndarray.Float64).Elements()
	if !ok {
		n.failUnbound(1, "the limit")
	}
	start, step = te.Const(first), te.Const(delta)
	count = te.SizeOf(n.name(), limit[0].Sub(start).Div(step).Ceil().Cast(ndarray.Int64))
	if n.input(0).DType() == ndarray.Float64 {
		start = start.Cast(ndarray.Float64)
	}
	return count, start, step
}

func convertShape(n *node) {
	shape := n.codes(0).Shape()
	position := func(name string, fallback int) int {
		i := n.integer(name, fallback)
		if i < 0 {
			i += len(shape)
		}
		return max(0, min(i, len(shape)))
	}
	start := position("start", 0)
	n.yield(ops.Vector(shape[start:max(start, position("end", len(shape)))]...))
}
