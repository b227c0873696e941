package onnx

import (
	"errors"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"
)

// A node is blocked if one of its inputs has failed. It is still converted, with stand-ins, to find what else the model
// needs. Only the problems that no input could have changed are then reported.

// formError is a problem with a node's attributes, or with the number of its inputs or outputs.
type formError struct{ error }

func (e formError) Unwrap() error { return e.error }

// isCertain reports whether the problem of a blocked node would stand whatever its failed inputs were.
func isCertain(err error) bool {
	if unbound, ok := errors.AsType[*unboundError](err); ok {
		return len(unbound.inputs) > 0
	}
	_, ok := errors.AsType[formError](err)
	return ok || errors.Is(err, proto.ErrType)
}

// useStandIns replaces the inputs that have failed, and notes whether there were any.
func (n *node) useStandIns() {
	n.inputs = slices.Clone(n.inputs)
	for i, v := range n.inputs {
		if v != nil && v.failed {
			// An image of one element suits the most operators.
			n.inputs[i], n.blocked = &value{tensor: filled(te.Dims(1, 1, 1, 1), one.Cast(ndarray.Float32))}, true
		}
	}
}

// surveyGraphs looks for problems in the branches and bodies of a node that will not be converted.
func (n *node) surveyGraphs() {
	for _, a := range n.Attributes {
		if a.Graph == nil {
			continue
		}
		body := n.scope.newScope(n.scope, n.scope.opsets, a.Graph.Nodes, a.Graph.Initializers)
		for _, in := range a.Graph.Inputs {
			body.values[in.Name] = &value{failed: true}
		}
		for _, out := range a.Graph.Outputs {
			body.lookup(out.Name)
		}
	}
}

// isMisfit reports whether a node's problem is only that its inputs do not fit it.
func isMisfit(source *proto.Node, err error) bool {
	_, unbound := errors.AsType[*unboundError](err)
	return len(source.Inputs) > 0 && !unbound && !isCertain(err) && !errors.Is(err, errOperator) && !errors.Is(err, errInternal) &&
		!errors.Is(err, errCarried)
}
