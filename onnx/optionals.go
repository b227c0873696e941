package onnx

import (
	"github.com/trivet/trivet/te"
)

// optionalOperators handle values that may be absent. Whether one is must be known at import, so an optional that has
// an element is that element.
var optionalOperators = map[string]operator{
	"Optional":           {15, 1, convertOptional},
	"OptionalGetElement": {15, 1, convertOptionalGetElement},
	"OptionalHasElement": {15, 1, func(n *node) { n.yield(filled(nil, te.Const(n.hasElement()))) }},
}

// emptyOptional is known by its address.
var emptyOptional = &value{deciders: []string{}}

func (n *node) hasElement() bool { return n.has(0) && n.inputs[0] != emptyOptional }

func convertOptional(n *node) {
	n.ignore("type")
	if n.results = []*value{emptyOptional}; n.has(0) {
		n.results[0] = n.value(0)
	}
}

func convertOptionalGetElement(n *node) {
	if !n.hasElement() {
		n.failf("the optional is empty")
	}
	n.results = []*value{n.value(0)}
}
