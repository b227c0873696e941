// Package proto reads the parts of an ONNX file that inference needs. Weights stay in the file's own bytes.
package proto

// Model is a ModelProto.
type Model struct {
	Opsets    Opsets
	Graph     *Graph
	Functions []*Function
	Metadata  map[string]string
}

// Opsets maps an operator domain to its version. The standard domain is "".
type Opsets map[string]int

// Graph is a GraphProto.
type Graph struct {
	Nodes           []*Node
	Initializers    []*Tensor
	Inputs, Outputs []*ValueInfo
}

// Function is a FunctionProto: an operator that the model defines as a graph.
type Function struct {
	ID              OperatorID
	Inputs, Outputs []string
	Defaults        []*Attribute
	Nodes           []*Node
	Opsets          Opsets
}

// OperatorID names an operator or a function.
type OperatorID struct {
	Domain, Name, Overload string
}

func (id OperatorID) String() string {
	if id.Domain == "" {
		return id.Name
	}
	return id.Domain + "." + id.Name
}

// Node is a NodeProto. An empty input or output name is an optional one left out.
type Node struct {
	Name            string
	Operator        OperatorID
	Inputs, Outputs []string
	Attributes      []*Attribute
}

// AttributeKind is AttributeProto.AttributeType.
type AttributeKind int

// The kinds of attribute that operators here take.
const (
	KindFloat   AttributeKind = 1
	KindInt     AttributeKind = 2
	KindString  AttributeKind = 3
	KindTensor  AttributeKind = 4
	KindGraph   AttributeKind = 5
	KindFloats  AttributeKind = 6
	KindInts    AttributeKind = 7
	KindStrings AttributeKind = 8
)

// Attribute is an AttributeProto.
type Attribute struct {
	Name string
	// Reference names the attribute of the enclosing function that supplies the value.
	Reference string
	Kind      AttributeKind
	Float     float32
	Int       int64
	Text      string
	Tensor    *Tensor
	Graph     *Graph
	Floats    []float32
	Ints      []int64
	Texts     []string
}

// ValueInfo is a ValueInfoProto.
type ValueInfo struct {
	Name string
	// Container is "sequence", "map" and so on for a value that is not a dense tensor.
	Container string
	Type      DataType
	HasShape  bool
	Dims      []Dim
}

// Dim is one declared extent: a number, a symbol, or neither, when Value is negative and Symbol empty.
type Dim struct {
	Value  int64
	Symbol string
}
