package onnx

import (
	"fmt"
	"maps"
	"math"

	"github.com/trivet/trivet/onnx/internal/proto"
)

// newestOpset is the last version of the standard whose changes have been taken in.
const newestOpset = 29

// variadic is the maxInputs of an operator that takes any number.
const variadic = math.MaxInt

// operator is how nodes of one type become tensors.
type operator struct {
	since     int // the oldest opset whose meaning convert has
	maxInputs int
	convert   func(*node)
}

// operators holds the standard domain. It is filled by init because If, which it lists, converts nodes in turn.
var operators map[string]operator

// microsoftDomain holds ONNX Runtime's own operators, which have one version.
const microsoftDomain = "com.microsoft"

var microsoftOperators = merged(
	quantizedRecurrentOperators,
	earlyQuantizeOperators, fusedProductOperators, quantizedLayerOperators, quantizedBertOperators, blockWeightOperators,
	fusedOperators,
)

func merged(families ...map[string]operator) map[string]operator {
	all := map[string]operator{}
	for _, family := range families {
		maps.Copy(all, family)
	}
	return all
}

func init() {
	operators = merged(
		elementwiseOperators, valueOperators, shapeOperators, indexOperators, reductionOperators, windowOperators,
		normOperators, attentionOperators, imageOperators, signalOperators, sequenceOperators, selectionOperators,
		quantizeOperators, integerProductOperators, randomOperators, bitOperators, lossOperators, optionalOperators, mixerOperators,
		recurrentOperators, graphOperators(),
	)
}

func findOperator(id proto.OperatorID, opset int) (operator, error) {
	op, ok := operators[id.Name]
	switch {
	case id.Domain == microsoftDomain && microsoftOperators[id.Name].convert != nil, id.Domain == "" && id.Name == simplifiedLayerNorm:
		return microsoftOperators[id.Name], nil
	case id.Domain == previewDomain && previewOperators[id.Name].convert != nil:
		return previewOperators[id.Name], nil
	case id.Domain == microsoftDomain:
		return op, fmt.Errorf("%w %q: export the model without ONNX Runtime's optimiser, or supply the operator from Go", errOperator, id)
	case id.Domain != "" || !ok:
		return op, fmt.Errorf("%w %q", errOperator, id)
	case opset < op.since:
		return op, fmt.Errorf("%w %q in opset %d: it is read from opset %d on, so export the model for a newer one",
			errOperator, id, opset, op.since)
	case opset > newestOpset:
		return op, fmt.Errorf("opset %d is newer than %d, the newest supported: export the model for an older one", opset, newestOpset)
	}
	return op, nil
}
