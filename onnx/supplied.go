package onnx

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"
)

// Node is a use of an operator that [WithOperator] supplies.
type Node struct {
	Name       string
	Opset      int          // the version of the operator's domain that the model imports
	Inputs     []*te.Tensor // nil where an optional one is left out
	Outputs    int          // how many the node lists
	Attributes map[string]Attribute
}

// Attribute is the value of a node's attribute, in the field for its type.
type Attribute struct {
	Int    int
	Float  float64
	Text   string
	Tensor *te.Tensor
	Ints   []int
	Floats []float64
	Texts  []string
}

// WithOperator supplies an operator that Trivet lacks, or replaces one that it has. The name is spelled as in errors:
// "Relu" in the standard domain, and "com.example.Snake" in another. For each node, convert returns the outputs in
// order, which are compiled and fused like any other tensors.
func WithOperator(name string, convert func(Node) ([]*te.Tensor, error)) Option {
	return func(s *settings) { s.supplied[name] = convert }
}

// suppliedOperators holds the functions of WithOperator by name.
type suppliedOperators map[string]func(Node) ([]*te.Tensor, error)

func (n *node) convertSupplied(convert func(Node) ([]*te.Tensor, error)) {
	n.ignore(slices.Collect(maps.Keys(n.attributes))...)
	if n.blocked {
		n.yield(make([]*te.Tensor, len(n.Outputs))...)
		return
	}
	described := Node{Name: n.name(), Opset: n.opset, Outputs: len(n.Outputs), Attributes: map[string]Attribute{}}
	for i := range n.inputs {
		described.Inputs = append(described.Inputs, n.optional(i))
	}
	for _, name := range slices.Sorted(maps.Keys(n.attributes)) {
		described.Attributes[name] = n.describeAttribute(name)
	}
	outputs, err := callSupplied(convert, described)
	if err != nil {
		n.failf("%w", err)
	}
	for i := range n.Outputs {
		if n.wants(i) && (i >= len(outputs) || outputs[i] == nil) {
			n.failf("the supplied function gave no output %d", i)
		} else if n.wants(i) {
			n.yield(outputs[i])
		} else {
			n.results = append(n.results, &value{failed: true})
		}
	}
}

// callSupplied keeps a panic in the caller's function, which a model's odd node may cause, from being taken for Trivet's.
func callSupplied(convert func(Node) ([]*te.Tensor, error), n Node) (outputs []*te.Tensor, err error) {
	if convert == nil {
		return nil, errors.New("the supplied function is nil")
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the supplied function panicked: %v", cause)
		}
	}()
	return convert(n)
}

func (n *node) describeAttribute(name string) Attribute {
	a := n.attributes[name]
	described := Attribute{Int: int(a.Int), Float: float64(a.Float), Text: a.Text, Ints: toInts(a.Ints), Texts: slices.Clone(a.Texts)}
	for _, x := range a.Floats {
		described.Floats = append(described.Floats, float64(x))
	}
	switch a.Kind {
	case proto.KindTensor:
		described.Tensor = n.tensorAttribute(name)
	case proto.KindInt, proto.KindFloat, proto.KindString, proto.KindInts, proto.KindFloats, proto.KindStrings:
	default:
		n.failForm("attribute %q is of a type that a supplied function cannot take, such as a graph", name)
	}
	return described
}
