package onnx

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// fusedOperators are what ONNX Runtime's optimiser and its model builder write for float models. Each is spelled out
// again here, and the compiler fuses it by its own rules.
var fusedOperators = map[string]operator{
	"Attention":           {1, 7, convertProjectedAttention},
	"GroupQueryAttention": {1, 17, convertGroupQueryAttention},
	"MultiHeadAttention":  {1, 10, convertMultiHeadAttention},
	"RotaryEmbedding":     {1, 4, convertPositionedRotary},

	"EmbedLayerNormalization":          {1, 9, convertEmbedLayerNorm},
	simplifiedLayerNorm:                {1, 2, convertRMSNorm},
	"SkipLayerNormalization":           {1, 5, func(n *node) { n.skipNorm(ops.LayerNorm, n.optional(3), 4) }},
	"SkipSimplifiedLayerNormalization": {1, 4, func(n *node) { n.skipNorm(ops.RMSNorm, nil, 3) }},

	"BiasGelu":  {1, 2, func(n *node) { n.yield(ops.Map(ops.Gelu, ops.Map(te.Expr.Add, n.input(0), n.input(1)))) }},
	"FastGelu":  {1, 2, func(n *node) { n.yield(ops.Map(ops.GeluTanh, n.plus(n.input(0), 1))) }},
	"Gelu":      unary(1, ops.Gelu),
	"QuickGelu": withAlpha(1, 1.702, swish),

	"FusedConv":   {1, 4, convertFusedConv},
	"FusedGemm":   {1, 3, convertFusedGemm},
	"FusedMatMul": {1, 2, convertFusedMatMul},
}

// simplifiedLayerNorm is written in the standard domain, though the standard does not have it.
const simplifiedLayerNorm = "SimplifiedLayerNormalization"

// plus adds an optional input to x.
func (n *node) plus(x *te.Tensor, input int) *te.Tensor {
	if !n.has(input) {
		return x
	}
	return ops.Map(te.Expr.Add, x, n.input(input))
}

// refuseInputs fails if any input from first on is given.
func (n *node) refuseInputs(first int, names ...string) {
	for i, name := range names {
		if n.has(first + i) {
			n.failForm("input %q is not supported", name)
		}
	}
}

// refuseFlags fails if any of the attributes is on.
func (n *node) refuseFlags(names ...string) {
	for _, name := range names {
		if n.flag(name) {
			n.failForm("attribute %q is not supported", name)
		}
	}
}

func (n *node) skipNorm(normalize func(*te.Tensor, int, ops.NormOptions) *te.Tensor, beta *te.Tensor, bias int) {
	const mean, inverseDeviation = 1, 2
	if n.wants(mean) || n.wants(inverseDeviation) {
		n.failForm("the statistics that training saves are not supported: export the model for inference")
	}
	sum := ops.Map(te.Expr.Add, n.plus(n.input(0), bias), n.input(1))
	y := normalize(sum, -1, ops.NormOptions{Scale: n.input(2), Bias: beta, Epsilon: n.float("epsilon", 1e-12)})
	n.yield(y, sum, sum, sum) // nothing reads the two in the middle
}

func convertEmbedLayerNorm(n *node) {
	const ids, segmentIDs, words, positions, segments, gamma, beta, mask, positionIDs = 0, 1, 2, 3, 4, 5, 6, 7, 8
	n.ignore("mask_index_type") // it says only whether the second output is there
	embedded := func(table, rows int) *te.Tensor { return ops.Gather(n.ranked(table, 2), n.input(rows), 0) }
	batch, length := n.ranked(ids, 2).Dim(0), n.input(ids).Dim(1)

	placed := n.ranked(positions, 2)
	if n.has(positionIDs) {
		placed = embedded(positions, positionIDs)
	} else {
		placed = ops.Gather(placed, counting(length), 0)
	}
	sum := ops.Map(te.Expr.Add, embedded(words, ids), placed)
	if n.has(segmentIDs) {
		sum = ops.Map(te.Expr.Add, sum, embedded(segments, segmentIDs))
	}

	lengths := filled(te.Shape{batch}, zero.Cast(ndarray.Int32))
	if n.has(mask) {
		lengths = ops.Sum(ops.Map(func(e te.Expr) te.Expr { return e.Eq(one).Cast(ndarray.Int32) }, n.input(mask)), 1)
	}
	o := ops.NormOptions{Scale: n.input(gamma), Bias: n.input(beta), Epsilon: n.float("epsilon", 1e-12)}
	n.yield(ops.LayerNorm(sum, -1, o), lengths, sum)
}

// counting lists the integers from 0 up to end.
func counting(end te.Expr) *te.Tensor {
	return te.Compute("positions", te.Shape{end}, func(i te.Expr) te.Expr { return i })
}

func convertFusedMatMul(n *node) {
	operand := func(input int, side string) *te.Tensor {
		x := n.input(input)
		order, last := axesBetween(0, x.Rank()), x.Rank()-1
		if n.flag("transBatch"+side) && last > 1 { // the rows come before the batch
			order = slices.Concat(order[1:last], []int{0, last})
		}
		if n.flag("trans"+side) && last > 0 {
			order[last-1], order[last] = order[last], order[last-1]
		}
		return ops.Transpose(x, order...)
	}
	n.yield(scaled(ops.MatMul(operand(0, "A"), operand(1, "B")), n.float("alpha", 1)))
}

func convertFusedConv(n *node) {
	const bias, residual = 2, 3
	var parameters []float32
	if a := n.attribute("activation_params", proto.KindFloats); a != nil {
		parameters = a.Floats
	}
	activation := n.fusedActivation(func(i int, _ float32) te.Expr {
		if i >= len(parameters) {
			n.failForm("the activation has only %d parameters", len(parameters))
		}
		return te.Const(parameters[i])
	})
	n.yield(ops.Map(activation, n.plus(ops.Conv(n.input(0), n.input(1), n.convOptions(bias)), residual)))
}

func convertFusedGemm(n *node) {
	names := []string{"activation_alpha", "activation_beta"}
	activation := n.fusedActivation(func(i int, fallback float32) te.Expr { return n.coefficient(names[i], fallback) })
	n.yield(ops.Map(activation, n.gemm()))
}

// fusedActivation reads the name of an activation, which takes up to two parameters.
func (n *node) fusedActivation(parameter func(i int, fallback float32) te.Expr) unaryFunc {
	return choice(n, "activation", "", map[string]unaryFunc{
		"":     unchanged,
		"Relu": ops.Relu, "Tanh": te.Expr.Tanh, "Sigmoid": ops.Sigmoid, "Softplus": ops.Softplus, "Softsign": ops.Softsign,
		"HardSwish":       ops.HardSwish,
		"Clip":            func(x te.Expr) te.Expr { return x.Max(parameter(0, 0)).Min(parameter(1, 0)) },
		"Elu":             func(x te.Expr) te.Expr { return ops.Elu(x, parameter(0, 1)) },
		"HardSigmoid":     func(x te.Expr) te.Expr { return ops.HardSigmoid(x, parameter(0, 0.2), parameter(1, 0.5)) },
		"LeakyRelu":       func(x te.Expr) te.Expr { return ops.LeakyRelu(x, parameter(0, 0.01)) },
		"ThresholdedRelu": func(x te.Expr) te.Expr { return te.Select(x.Gt(parameter(0, 1)), x, zero) },
		"Selu": func(x te.Expr) te.Expr {
			return ops.Elu(x, parameter(0, seluAlpha)).Mul(n.coefficient("activation_gamma", seluGamma))
		},
	})
}
