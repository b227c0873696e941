package onnx

import (
	"errors"
	"fmt"
	"maps"

	"github.com/trivet/trivet/onnx/internal/proto"
)

// inline converts a call of a model-local function.
func (n *node) inline(fn *proto.Function) error {
	if len(n.Inputs) > len(fn.Inputs) || len(n.Outputs) > len(fn.Outputs) {
		return fmt.Errorf("function %q has only %d inputs and %d outputs", fn.ID, len(fn.Inputs), len(fn.Outputs))
	}
	opsets := maps.Clone(n.scope.opsets)
	maps.Copy(opsets, fn.Opsets)
	body := n.scope.newScope(nil, opsets, fn.Nodes, nil)
	body.prefix, body.attributes = n.name()+"/", map[string]*proto.Attribute{}
	body.trips = n.scope.trips
	for _, a := range fn.Defaults {
		body.attributes[a.Name] = a
	}
	maps.Copy(body.attributes, n.attributes)
	for _, a := range body.attributes {
		if a.Graph != nil {
			return errors.New("a graph as an attribute of a function is not supported")
		}
	}
	for i, name := range fn.Inputs {
		body.values[name] = nil // left out
		if i < len(n.inputs) {
			body.values[name] = n.inputs[i]
		}
	}
	n.adopt(body, fn.Outputs[:len(n.Outputs)])
	return nil
}

// adopt makes values of an inner scope the node's results.
func (n *node) adopt(inner *scope, names []string) {
	n.results = nil
	for _, name := range names {
		v := inner.lookup(name)
		if v == nil {
			n.failf("result %q is an input that was left out", name)
		}
		n.results = append(n.results, v)
	}
}
