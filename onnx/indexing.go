package onnx

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// indexOperators move elements to or from positions that are data.
var indexOperators = map[string]operator{
	"Gather":          {1, 2, func(n *node) { n.yield(ops.Gather(n.input(0), n.input(1), n.integer("axis", 0))) }},
	"GatherElements":  {11, 2, func(n *node) { n.yield(ops.GatherElements(n.input(0), n.input(1), n.integer("axis", 0))) }},
	"GatherND":        {11, 2, func(n *node) { n.yield(ops.GatherND(n.input(0), n.input(1), n.integer("batch_dims", 0))) }},
	"OneHot":          {9, 3, convertOneHot},
	"ReverseSequence": {10, 2, convertReverseSequence},
	"Scatter":         {9, 3, convertScatterElements},
	"ScatterElements": {11, 3, convertScatterElements},
	"ScatterND":       {11, 3, func(n *node) { n.scatter(ops.ScatterND) }},
	"TensorScatter":   {24, 3, convertTensorScatter},
}

func convertOneHot(n *node) {
	hot := ops.OneHot(ops.Cast(n.input(0), ndarray.Int64), n.size(1, "the depth"), n.integer("axis", -1))
	values := n.valid(ops.Reshape(n.input(2), te.Dims(2)))
	n.yield(ops.Map(func(on te.Expr) te.Expr { return te.Select(on, values.At(one), values.At(zero)) }, hot))
}

func convertReverseSequence(n *node) {
	n.yield(ops.ReverseSequence(n.input(0), n.input(1), n.integer("batch_axis", 1), n.integer("time_axis", 0)))
}

func convertScatterElements(n *node) {
	n.scatter(func(x, indices, updates *te.Tensor, combine binaryFunc) *te.Tensor {
		return ops.ScatterElements(x, indices, updates, n.integer("axis", 0), combine)
	})
}

func (n *node) scatter(scatter func(x, indices, updates *te.Tensor, combine binaryFunc) *te.Tensor) {
	type reduction struct {
		combine binaryFunc
		average bool
	}
	x, indices, updates := n.input(0), n.input(1), n.input(2)
	add, multiply := te.Expr.Add, te.Expr.Mul
	if x.DType() == ndarray.Bool {
		add, multiply = te.Expr.Or, te.Expr.And
	}
	r := choice(n, "reduction", "none", map[string]reduction{
		"none": {}, "add": {combine: add}, "mul": {combine: multiply},
		"max": {combine: te.Expr.Max}, "min": {combine: te.Expr.Min}, "mean": {te.Expr.Add, true},
	})
	if !r.average {
		n.yield(scatter(x, indices, updates, r.combine))
		return
	}
	wide, divide := ndarray.Float64, te.Expr.Div
	if x.DType().IsUnsigned() {
		wide = ndarray.Uint64
	} else if x.DType().IsInt() {
		wide, divide = ndarray.Int64, te.Expr.FloorDiv
	}
	sums := scatter(ops.Cast(x, wide), indices, ops.Cast(updates, wide), r.combine)
	counts := scatter(filled(x.Shape(), one.Cast(wide)), indices, filled(updates.Shape(), one.Cast(wide)), r.combine)
	n.yield(ops.Cast(ops.Map(divide, sums, counts), x.DType()))
}

func convertTensorScatter(n *node) {
	cache, starts := n.ranked(0, 2), n.optional(2)
	if starts == nil {
		starts = filled(cache.Shape()[:1], zero)
	}
	border := choice(n, "mode", "linear", map[string]ops.Border{"linear": ops.BorderConstant, "circular": ops.BorderWrap})
	n.yield(ops.UpdateCache(cache, n.input(1), starts, n.integer("axis", -2), border))
}
