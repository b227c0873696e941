package onnx

import (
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
	working, countOf := ndarray.Int64, n.integerRange
	if dtype.IsFloat() {
		working, countOf = ndarray.Float64, n.floatRange
	}
	start, limit, step := n.operand(0, working, "the start"), n.operand(1, working, "the limit"), n.operand(2, working, "the step")
	count := n.measure(countOf(start, limit, step).Max(zero))
	if dtype.IsFloat() && dtype != ndarray.Float64 {
		start, step = start.Cast(ndarray.Float32), step.Cast(ndarray.Float32)
	}
	n.yield(te.Compute("Range", te.Shape{count}, func(i te.Expr) te.Expr {
		return start.Add(i.Cast(start.DType()).Mul(step)).Cast(dtype)
	}))
}

func (n *node) integerRange(start, limit, step te.Expr) (count te.Expr) {
	return limit.Sub(start).Mul(ops.Sign(step)).Sub(one).FloorDiv(n.stride(step)).Add(one)
}

func (n *node) floatRange(start, limit, step te.Expr) (count te.Expr) {
	const message = "Range: the step is 0 or NaN"
	invalid := step.Abs().Gt(zero).Not()
	if invalid.Same(te.Const(true)) {
		n.failf("the step is %v", step)
	}
	return limit.Sub(start).Div(step).Ceil().Cast(ndarray.Int64).Add(invalid.Cast(ndarray.Int64).Within(one, message))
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
