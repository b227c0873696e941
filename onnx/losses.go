package onnx

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// lossOperators score predictions [batch, classes, ...] against labels [batch, ...].
var lossOperators = map[string]operator{
	"NegativeLogLikelihoodLoss": {12, 3, func(n *node) { n.yield(n.logLoss(n.ranked(0, 2))) }},
	"SoftmaxCrossEntropyLoss":   {12, 3, convertSoftmaxCrossEntropy},
}

func convertSoftmaxCrossEntropy(n *node) {
	logOdds := n.valid(ops.LogSoftmax(atLeastSingle(n.ranked(0, 2)), 1))
	n.yield(n.logLoss(logOdds), ops.Cast(logOdds, n.input(0).DType()))
}

func (n *node) logLoss(logOdds *te.Tensor) *te.Tensor {
	logOdds, labels, ignored := atLeastSingle(logOdds), ops.Cast(n.input(1), ndarray.Int64), te.Const(n.integer("ignore_index", 0))
	fits := te.Const(labels.Rank() == logOdds.Rank()-1)
	for axis, extent := range slices.Delete(logOdds.Shape(), 1, 2) {
		fits = fits.And(extent.Eq(labels.Dim(min(axis, labels.Rank()-1))))
	}
	labels = n.valid(labels.Require(fits, n.Operator.Name+": the labels have shape "+labels.Shape().String()+", but the scores "+logOdds.Shape().String()))

	// An ignored label may be outside the classes, so nothing is read at it.
	perLabel := func(term func(label te.Expr, index []te.Expr) te.Expr) *te.Tensor {
		return te.Compute("loss", labels.Shape(), func(index []te.Expr) te.Expr {
			label, weight := labels.At(index...), one.Cast(logOdds.DType())
			if n.has(2) {
				weight = n.input(2).At(label).Cast(logOdds.DType())
			}
			return te.Select(te.Const(n.given("ignore_index")).And(label.Eq(ignored)), zero, weight.Mul(term(label, index)))
		})
	}
	losses := perLabel(func(label te.Expr, index []te.Expr) te.Expr {
		return logOdds.At(slices.Concat(index[:1], []te.Expr{label}, index[1:])...).Neg()
	})
	weights, all := perLabel(func(te.Expr, []te.Expr) te.Expr { return one }), axesBetween(0, labels.Rank())
	total := ops.Sum(losses, all...)
	return ops.Cast(choice(n, "reduction", "mean", map[string]*te.Tensor{
		"none": losses, "sum": total, "mean": ops.Map(te.Expr.Div, total, ops.Sum(weights, all...)),
	}), n.input(0).DType())
}
