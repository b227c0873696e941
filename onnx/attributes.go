package onnx

import (
	"maps"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"
)

// resolveAttributes indexes the node's attributes, following references to those of the enclosing function call.
func (n *node) resolveAttributes() {
	n.attributes, n.read = map[string]*proto.Attribute{}, map[string]bool{}
	for _, a := range n.Attributes {
		if a.Reference == "" {
			n.attributes[a.Name] = a
		} else if referent, ok := n.scope.attributes[a.Reference]; ok {
			n.attributes[a.Name] = referent
		}
	}
}

// attribute returns nil if the node lacks it.
func (n *node) attribute(name string, kind proto.AttributeKind) *proto.Attribute {
	n.read[name] = true
	a := n.attributes[name]
	if a != nil && a.Kind != kind {
		n.failForm("attribute %q has the wrong type", name)
	}
	return a
}

func (n *node) required(name string, kind proto.AttributeKind) *proto.Attribute {
	if n.attributes[name] == nil {
		n.failForm("attribute %q is missing", name)
	}
	return n.attribute(name, kind)
}

// ignore accepts attributes that make no difference here. Any other that a converter does not read is refused.
func (n *node) ignore(names ...string) {
	for _, name := range names {
		n.read[name] = true
	}
}

func (n *node) given(name string) bool { return n.attributes[name] != nil }

func (n *node) integer(name string, fallback int) int {
	if a := n.attribute(name, proto.KindInt); a != nil {
		return int(a.Int)
	}
	return fallback
}

func (n *node) requiredInteger(name string) int { return int(n.required(name, proto.KindInt).Int) }

// flag reads an integer that is off by default.
func (n *node) flag(name string) bool { return n.integer(name, 0) != 0 }

func (n *node) float(name string, fallback float32) float64 {
	if a := n.attribute(name, proto.KindFloat); a != nil {
		return float64(a.Float)
	}
	return float64(fallback)
}

// coefficient is float for use in an expression.
func (n *node) coefficient(name string, fallback float32) te.Expr {
	return te.Const(n.float(name, fallback))
}

func (n *node) integers(name string) []int {
	if a := n.attribute(name, proto.KindInts); a != nil {
		return toInts(a.Ints)
	}
	return nil
}

// integersOrInput reads a list that was an attribute before some opset, and is an optional input from then on.
func (n *node) integersOrInput(name string, input, since int) []int {
	if n.opset < since {
		return n.integers(name)
	}
	if n.has(input) {
		return n.constants(input, "the list of "+name)
	}
	return nil
}

// dtype reads an element type.
func (n *node) dtype(name string, fallback ndarray.DType) ndarray.DType {
	if fallback != 0 && !n.given(name) {
		return fallback
	}
	dtype, err := proto.DataType(n.requiredInteger(name)).DType()
	if err != nil {
		n.failf("%w", err)
	}
	return dtype
}

// choice reads a string that selects among choices.
func choice[T any](n *node, name, fallback string, choices map[string]T) T {
	text := fallback
	if a := n.attribute(name, proto.KindString); a != nil {
		text = a.Text
	}
	chosen, ok := choices[text]
	if !ok {
		n.failForm("%s is %q, want one of %q", name, text, slices.Sorted(maps.Keys(choices)))
	}
	return chosen
}
