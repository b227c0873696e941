package onnx

import (
	"slices"
	"strings"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

var recurrentOperators = map[string]operator{
	"GRU":  {7, 6, convertGRU},
	"LSTM": {7, 8, func(n *node) { n.lstm(false) }},
	"RNN":  {7, 6, convertRNN},
}

var quantizedRecurrentOperators = map[string]operator{
	"DynamicQuantizeLSTM": {1, 12, func(n *node) { n.lstm(true) }},
}

// The inputs of a recurrent layer. The scale and zero point of quantised weights follow, for each kind in turn.
const (
	layerInput = iota
	layerInputWeights
	layerHiddenWeights
	layerBiases
	layerLengths
	layerHidden
	layerCell
	layerPeepholes
	layerQuantization
)

// layer is one direction of a recurrent layer. It returns the result of each step, and then its last states.
type layer func(x, inputWeights, hiddenWeights *te.Tensor, o ops.RecurrentOptions) []*te.Tensor

func listOf(tensors ...*te.Tensor) []*te.Tensor { return tensors }

func convertRNN(n *node) {
	n.recur(ops.RecurrentOptions{}, 1, func(x, w, r *te.Tensor, o ops.RecurrentOptions) []*te.Tensor { return listOf(ops.RNN(x, w, r, o)) })
}

func convertGRU(n *node) {
	o := ops.RecurrentOptions{ResetAfter: n.flag("linear_before_reset")}
	n.recur(o, 2, func(x, w, r *te.Tensor, o ops.RecurrentOptions) []*te.Tensor { return listOf(ops.GRU(x, w, r, o)) })
}

func (n *node) lstm(quantized bool) {
	o := ops.RecurrentOptions{CoupleGates: n.flag("input_forget"), QuantizeInputs: quantized}
	n.recur(o, 3, func(x, w, r *te.Tensor, o ops.RecurrentOptions) []*te.Tensor { return listOf(ops.LSTM(x, w, r, o)) })
}

// recur runs a layer that takes so many activations in each of the node's directions.
func (n *node) recur(o ops.RecurrentOptions, activations int, run layer) {
	reversed := choice(n, "direction", "forward", map[string][]bool{"forward": {false}, "reverse": {true}, "bidirectional": {false, true}})
	functions, batchFirst := n.activations(activations*len(reversed)), n.flag("layout")
	o.Clip, o.Lengths = n.float("clip", 0), n.optional(layerLengths)
	timeFirst := func(input int) *te.Tensor {
		if !n.has(input) || !batchFirst {
			return n.optional(input)
		}
		return n.valid(ops.Transpose(n.input(input), 1, 0, 2))
	}
	n.value(layerInput)
	var results [][]*te.Tensor // by output, then direction
	for d, reverse := range reversed {
		own := func(all *te.Tensor) *te.Tensor { return n.ofDirection(all, d, len(reversed)) }
		o.Reverse, o.Hidden, o.Cell, o.Peepholes = reverse, own(timeFirst(layerHidden)), own(timeFirst(layerCell)), own(n.optional(layerPeepholes))
		if functions != nil {
			o.Activations = functions[d*activations:][:activations]
		}
		if n.has(layerBiases) {
			both := own(n.ranked(layerBiases, 2))
			half := both.Dim(0).FloorDiv(two)
			o.InputBias, o.HiddenBias = ops.Slice(both, 0, zero, half, 1), ops.Slice(both, 0, half, both.Dim(0), 1)
		}
		w, r := n.layerWeights(layerInputWeights, o.QuantizeInputs, own), n.layerWeights(layerHiddenWeights, o.QuantizeInputs, own)
		if n.given("hidden_size") {
			r = r.Require(r.Dim(0).Eq(te.Const(n.integer("hidden_size", 0))), n.Operator.Name+": hidden_size is not the width of the weights")
		}
		for i, result := range run(timeFirst(layerInput), w, r, o) {
			if d == 0 {
				results = append(results, nil)
			}
			results[i] = append(results[i], ops.Unsqueeze(n.valid(result), -3))
		}
	}
	for i, directions := range results {
		joined := ops.Concat(-3, directions...)
		if batchFirst {
			joined = ops.Transpose(joined, map[bool][]int{true: {2, 0, 1, 3}, false: {1, 0, 2}}[i == 0]...)
		}
		n.yield(joined)
	}
}

// ofDirection returns one direction's part of an optional input.
func (n *node) ofDirection(all *te.Tensor, d, directions int) *te.Tensor {
	if all == nil {
		return nil
	}
	if all.Rank() == 0 {
		n.failf("%q is a scalar, want an axis for the directions", all.Name())
	}
	all = all.Require(all.Dim(0).Eq(te.Const(directions)), n.Operator.Name+": "+all.Name()+" must have a part for each direction")
	return n.valid(sliceAt(n.valid(all), 0, te.Const(d)))
}

// layerWeights returns one direction's weights with a column for each sum, as quantised ones are stored.
func (n *node) layerWeights(input int, quantized bool, own func(*te.Tensor) *te.Tensor) *te.Tensor {
	weights := own(n.ranked(input, 3))
	if !quantized {
		return n.valid(ops.Transpose(weights))
	}
	scale := layerQuantization + 2*(input-layerInputWeights)
	q := ops.Quantization{Scale: own(n.input(scale)), Zero: own(n.input(scale + 1)), Axis: 1}
	return n.valid(ops.Cast(ops.Dequantize(weights, q), ndarray.Float32))
}

// activation is a function that a recurrent layer may name, with the defaults of the coefficients that it takes.
type activation struct {
	defaults []float32
	apply    func(x, alpha, beta te.Expr) te.Expr
}

func plainActivation(f unaryFunc) activation {
	return activation{apply: func(x, _, _ te.Expr) te.Expr { return f(x) }}
}

var layerActivations = map[string]activation{
	"relu": plainActivation(ops.Relu), "tanh": plainActivation(te.Expr.Tanh), "sigmoid": plainActivation(ops.Sigmoid),
	"softsign": plainActivation(ops.Softsign), "softplus": plainActivation(ops.Softplus),

	"leakyrelu":       {[]float32{0.01}, func(x, alpha, _ te.Expr) te.Expr { return ops.LeakyRelu(x, alpha) }},
	"thresholdedrelu": {[]float32{1}, func(x, alpha, _ te.Expr) te.Expr { return te.Select(x.Gt(alpha), x, zero) }},
	"elu":             {[]float32{1}, func(x, alpha, _ te.Expr) te.Expr { return ops.Elu(x, alpha) }},
	"affine":          {[]float32{1, 0}, func(x, alpha, beta te.Expr) te.Expr { return x.Mul(alpha).Add(beta) }},
	"scaledtanh":      {[]float32{1, 1}, func(x, alpha, beta te.Expr) te.Expr { return x.Mul(beta).Tanh().Mul(alpha) }},
	"hardsigmoid":     {[]float32{0.2, 0.5}, ops.HardSigmoid},
}

// activations returns nil for the layer's own. Each takes the next of the alphas and betas, if it has one.
func (n *node) activations(count int) (functions []unaryFunc) {
	var left [2][]float32
	for i, name := range []string{"activation_alpha", "activation_beta"} {
		if a := n.attribute(name, proto.KindFloats); a != nil {
			left[i] = a.Floats
		}
	}
	names := n.attribute("activations", proto.KindStrings)
	if names == nil {
		return nil
	}
	if len(names.Texts) < count {
		n.failForm("it names %d activations, want %d", len(names.Texts), count)
	}
	for _, name := range names.Texts {
		a, known := layerActivations[strings.ToLower(name)]
		if !known {
			n.failForm("the activation %q is not supported", name)
		}
		coefficients := append(slices.Clone(a.defaults), 0, 0)
		for i := range a.defaults {
			if len(left[i]) > 0 {
				coefficients[i], left[i] = left[i][0], left[i][1:]
			}
		}
		alpha, beta := te.Const(float64(coefficients[0])), te.Const(float64(coefficients[1]))
		functions = append(functions, func(x te.Expr) te.Expr { return a.apply(x, alpha, beta) })
	}
	return functions
}
