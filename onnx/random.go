package onnx

import (
	"hash/fnv"
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

var randomOperators = map[string]operator{
	"Bernoulli":         {15, 1, convertBernoulli},
	"Multinomial":       {7, 1, convertMultinomial},
	"RandomNormal":      {1, 0, func(n *node) { n.normal(te.Dims(n.integers("shape")...), ndarray.Float32) }},
	"RandomNormalLike":  {1, 1, func(n *node) { n.normal(n.input(0).Shape(), n.input(0).DType()) }},
	"RandomUniform":     {1, 0, func(n *node) { n.uniform(te.Dims(n.integers("shape")...), ndarray.Float32) }},
	"RandomUniformLike": {1, 1, func(n *node) { n.uniform(n.input(0).Shape(), n.input(0).DType()) }},
}

// randomOptions gives the node a stream of its own, and another seed in each trip of the loops around it.
// A seed in the model takes the place of the run's.
func (n *node) randomOptions() ops.RandomOptions {
	stream := fnv.New64a()
	stream.Write([]byte(n.name() + "\x00" + n.Outputs[0]))
	o := ops.RandomOptions{Stream: stream.Sum64(), Seed: filled(nil, te.Seed())}
	if n.given("seed") {
		o.Seed = filled(nil, te.Const(math.Float64bits(n.float("seed", 0))))
	}
	for _, trip := range n.scope.trips {
		o.Seed = ops.Map(func(base te.Expr) te.Expr { return base.Add(trip.Cast(base.DType())) }, ops.RandomBits(nil, o))
	}
	return o
}

func (n *node) normal(shape te.Shape, fallback ndarray.DType) {
	mean, scale := n.coefficient("mean", 0), n.coefficient("scale", 1)
	draws := ops.RandomNormal(n.dtype("dtype", fallback), shape, n.randomOptions())
	n.yield(ops.Map(func(x te.Expr) te.Expr { return x.Mul(scale).Add(mean) }, draws))
}

func (n *node) uniform(shape te.Shape, fallback ndarray.DType) {
	low, high := n.float("low", 0), n.float("high", 1)
	draws := ops.RandomUniform(n.dtype("dtype", fallback), shape, n.randomOptions())
	n.yield(ops.Map(func(x te.Expr) te.Expr { return x.Mul(te.Const(high - low)).Add(te.Const(low)) }, draws))
}

// atLeastSingle converts half precision to float32.
func atLeastSingle(x *te.Tensor) *te.Tensor {
	if x.DType() == ndarray.Float64 {
		return x
	}
	return ops.Cast(x, ndarray.Float32)
}

func convertBernoulli(n *node) {
	odds := atLeastSingle(n.input(0))
	draws := ops.RandomUniform(odds.DType(), odds.Shape(), n.randomOptions())
	n.yield(ops.Cast(ops.Map(te.Expr.Lt, draws, odds), n.dtype("dtype", n.input(0).DType())))
}

// convertMultinomial counts, for each draw, the classes whose running total of weights it has passed.
func convertMultinomial(n *node) {
	logits, samples := atLeastSingle(n.ranked(0, 2)), te.Const(n.integer("sample_size", 1))
	batch, last := logits.Dim(0), logits.Dim(1).Sub(one)
	totals := n.valid(ops.CumSum(ops.Softmax(logits, 1), 1, ops.CumulativeOptions{}))
	draws := ops.RandomUniform(logits.DType(), te.Shape{batch, samples}, n.randomOptions())
	classes := te.Compute("Multinomial", te.Shape{batch, samples}, func(row, sample te.Expr) te.Expr {
		point := draws.At(row, sample).Mul(totals.At(row, last))
		return te.Sum(te.Shape{last}, func(class te.Expr) te.Expr { return totals.At(row, class).Le(point).Cast(ndarray.Int32) })
	})
	n.yield(ops.Cast(classes, n.dtype("dtype", ndarray.Int32)))
}
