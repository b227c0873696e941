package onnx

import (
	"errors"
	"fmt"
	"maps"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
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

func convertIf(n *node) {
	branches := [...]*proto.Graph{n.required("else_branch", proto.KindGraph).Graph, n.required("then_branch", proto.KindGraph).Graph}
	take := func(branch *proto.Graph) {
		var names []string
		for _, output := range branch.Outputs {
			names = append(names, output.Name)
		}
		n.adopt(n.scope.newScope(n.scope, n.scope.opsets, branch.Nodes, branch.Initializers), names)
	}
	if condition, ok := constantInts(ops.Cast(ops.Cast(n.scalar(0), ndarray.Bool), ndarray.Int64)); ok {
		take(branches[condition[0]])
		return
	}
	take(branches[1]) // for what else the model needs
	take(branches[0])
	n.failUnbound(0, "the condition")
}
