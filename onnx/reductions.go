package onnx

import (
	"fmt"
	"math"

	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

type reduceFunc = func(x *te.Tensor, axes ...int) *te.Tensor

// reductionOperators combine elements along axes.
var reductionOperators = map[string]operator{
	"ArgMax":            {1, 1, func(n *node) { n.argExtreme(ops.ArgMax) }},
	"ArgMin":            {1, 1, func(n *node) { n.argExtreme(ops.ArgMin) }},
	"CumProd":           {26, 2, func(n *node) { n.cumulative(ops.CumProd) }},
	"CumSum":            {11, 2, func(n *node) { n.cumulative(ops.CumSum) }},
	"Det":               {11, 1, func(n *node) { n.yield(ops.Determinant(n.input(0))) }},
	"Einsum":            {12, variadic, func(n *node) { n.yield(ops.Einsum(n.required("equation", proto.KindString).Text, n.tensors()...)) }},
	"Gemm":              {7, 3, func(n *node) { n.yield(n.gemm()) }},
	"GlobalAveragePool": {1, 1, func(n *node) { n.globalPool(ops.Mean) }},
	"GlobalLpPool":      {2, 1, func(n *node) { n.globalPool(norm(n.integer("p", 2))) }},
	"GlobalMaxPool":     {1, 1, func(n *node) { n.globalPool(ops.Max) }},
	"LogCumSumExp":      {29, 1, convertLogCumSumExp},
	"MatMul":            {1, 2, func(n *node) { n.yield(ops.MatMul(n.input(0), n.input(1))) }},
	"ReduceL1":          reduction(18, norm(1)),
	"ReduceL2":          reduction(18, norm(2)),
	"ReduceLogSum":      reduction(18, logSum),
	"ReduceLogSumExp":   reduction(18, ops.LogSumExp),
	"ReduceMax":         reduction(18, ops.Max),
	"ReduceMean":        reduction(18, ops.Mean),
	"ReduceMin":         reduction(18, ops.Min),
	"ReduceProd":        reduction(18, ops.Prod),
	"ReduceSum":         reduction(13, ops.Sum),
	"ReduceSumSquare":   reduction(18, sumOfSquares),
	"TfIdfVectorizer":   {9, 1, convertTfIdf},
	"TopK":              {1, 2, convertTopK},
}

// reduction is an operator whose axes became an input in the given opset.
func reduction(axesAsInput int, reduce reduceFunc) operator {
	return operator{1, 2, func(n *node) {
		x, axes := n.input(0), n.integersOrInput("axes", 1, axesAsInput)
		if !n.flag("noop_with_empty_axes") && len(axes) == 0 {
			axes = axesBetween(0, x.Rank())
		}
		n.yieldReduced(reduce(x, axes...), axes...)
	}}
}

func (n *node) yieldReduced(y *te.Tensor, axes ...int) {
	if n.integer("keepdims", 1) != 0 {
		y = ops.Unsqueeze(y, axes...)
	}
	n.yield(y)
}

func norm(p int) reduceFunc {
	return func(x *te.Tensor, axes ...int) *te.Tensor { return ops.Norm(x, p, axes...) }
}

func logSum(x *te.Tensor, axes ...int) *te.Tensor {
	terms := x
	if x.DType().IsInt() { // their sum may overflow where its logarithm does not
		terms = ops.Map(asFloat, x)
	}
	return ops.Cast(ops.Map(te.Expr.Log, ops.Sum(terms, axes...)), x.DType())
}

func sumOfSquares(x *te.Tensor, axes ...int) *te.Tensor {
	return ops.Sum(ops.Map(te.Expr.Mul, x, x), axes...)
}

func (n *node) globalPool(reduce reduceFunc) { n.yield(globalPool(n.ranked(0, 2), reduce)) }

func globalPool(x *te.Tensor, reduce reduceFunc) *te.Tensor {
	spatial := axesBetween(2, x.Rank())
	return ops.Unsqueeze(reduce(x, spatial...), spatial...)
}

func (n *node) argExtreme(find func(x *te.Tensor, axis int) *te.Tensor) {
	x, axis := n.input(0), n.integer("axis", 0)
	if !n.flag("select_last_index") {
		n.yieldReduced(find(x, axis), axis)
		return
	}
	reversed := ops.Slice(x, axis, te.Const(math.MaxInt64), te.Const(math.MinInt64), -1)
	n.yieldReduced(ops.Map(x.Dim(axis).Sub(one).Sub, find(reversed, axis)), axis)
}

func (n *node) cumulative(scan func(*te.Tensor, int, ops.CumulativeOptions) *te.Tensor) {
	n.yield(scan(n.input(0), n.constant(1, "the axis"), ops.CumulativeOptions{Exclusive: n.flag("exclusive"), Reverse: n.flag("reverse")}))
}

func convertLogCumSumExp(n *node) {
	x := n.valid(atLeastSingle(n.input(0)))
	axis := n.axis(n.integer("axis", 0), x.Rank())
	totals := te.Scan("LogCumSumExp", x.DType(), x.Shape(), axis, func(index []te.Expr, earlier func(te.Expr) te.Expr) te.Expr {
		term, before := x.At(index...), earlier(index[axis].Sub(one))
		gap := te.Select(term.Eq(before), zero, term.Sub(before).Abs()) // equal infinities have no difference
		return te.Select(index[axis].Eq(zero), term, term.Max(before).Add(gap.Neg().Exp().Log1p()))
	})
	n.yield(ops.Cast(totals, n.input(0).DType()))
}

func (n *node) gemm() *te.Tensor {
	a, b := n.ranked(0, 1), n.ranked(1, 2)
	left, right, result, aInner, bInner := "...k", "kn", "...n", a.Dim(-1), b.Dim(0)
	if n.flag("transA") && a.Rank() > 1 {
		left, result, aInner = "...km", "...mn", a.Dim(-2)
	}
	if n.flag("transB") {
		right, bInner = "nk", b.Dim(1)
	}
	a = a.Require(aInner.Eq(bInner), fmt.Sprintf("Gemm: the inner extents differ: %v and %v", aInner, bInner))
	y := scaled(ops.Einsum(left+","+right+"->"+result, a, b), n.float("alpha", 1))
	if beta := n.float("beta", 1); n.has(2) && beta != 0 {
		y = ops.Map(te.Expr.Add, y, scaled(n.input(2), beta))
	}
	return y
}

func convertTopK(n *node) {
	n.ignore("sorted") // sorted results are always allowed
	var k te.Expr
	if n.opset < 10 {
		k = te.Const(n.requiredInteger("k"))
	} else {
		k = n.size(1, "k")
	}
	n.yield(ops.TopK(n.input(0), k, n.integer("axis", -1), ops.TopKOptions{Smallest: n.integer("largest", 1) == 0}))
}
