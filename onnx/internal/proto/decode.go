package proto

import (
	"bytes"
	"errors"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// The field numbers in this file are those of onnx.proto.

// DecodeModel parses a model. The result owns data: weights point into it, and may move within it.
func DecodeModel(data []byte) (*Model, error) {
	if bytes.HasPrefix(data, []byte("version https://git-lfs")) {
		return nil, errors.New("it is a Git LFS pointer, not the model: fetch it with git lfs pull")
	}
	var d decoder
	m := &Model{Opsets: Opsets{}, Metadata: map[string]string{}}
	for f := range d.fields(data) {
		switch f.number {
		case 7:
			m.Graph = d.graph(f)
		case 8:
			d.opset(f, m.Opsets)
		case 14:
			d.property(f, m.Metadata)
		case 25:
			m.Functions = append(m.Functions, d.function(f))
		}
	}
	if m.Graph == nil {
		d.failf("it holds no graph: it is empty, cut short or not ONNX")
	}
	if d.err != nil {
		return nil, d.err
	}
	return m, nil
}

func (d *decoder) domain(f field) string {
	if name := d.text(f); name != "ai.onnx" {
		return name
	}
	return ""
}

func (d *decoder) opset(message field, into Opsets) {
	domain, version := "", 0
	for f := range d.message(message) {
		switch f.number {
		case 1:
			domain = d.domain(f)
		case 2:
			version = int(d.integer(f))
		}
	}
	into[domain] = version
}

// property reads a StringStringEntryProto.
func (d *decoder) property(message field, into map[string]string) {
	var key, value string
	for f := range d.message(message) {
		switch f.number {
		case 1:
			key = d.text(f)
		case 2:
			value = d.text(f)
		}
	}
	into[key] = value
}

func (d *decoder) graph(message field) *Graph {
	if d.nesting++; d.nesting > MaxNesting {
		d.failf("its graphs nest more than %d deep", MaxNesting)
	}
	g := &Graph{}
	for f := range d.message(message) {
		switch f.number {
		case 1:
			g.Nodes = append(g.Nodes, d.node(f))
		case 5:
			g.Initializers = append(g.Initializers, d.tensor(f))
		case 11:
			g.Inputs = append(g.Inputs, d.valueInfo(f))
		case 12:
			g.Outputs = append(g.Outputs, d.valueInfo(f))
		case 15:
			d.failf("it has sparse initializers, which are not supported: store them dense")
		}
	}
	d.nesting--
	return g
}

func (d *decoder) function(message field) *Function {
	fn := &Function{Opsets: Opsets{}}
	for f := range d.message(message) {
		switch f.number {
		case 1:
			fn.ID.Name = d.text(f)
		case 4:
			fn.Inputs = append(fn.Inputs, d.text(f))
		case 5:
			fn.Outputs = append(fn.Outputs, d.text(f))
		case 7:
			fn.Nodes = append(fn.Nodes, d.node(f))
		case 9:
			d.opset(f, fn.Opsets)
		case 10:
			fn.ID.Domain = d.domain(f)
		case 11:
			fn.Defaults = append(fn.Defaults, d.attribute(f))
		case 13:
			fn.ID.Overload = d.text(f)
		}
	}
	return fn
}

func (d *decoder) node(message field) *Node {
	n := &Node{}
	for f := range d.message(message) {
		switch f.number {
		case 1:
			n.Inputs = append(n.Inputs, d.text(f))
		case 2:
			n.Outputs = append(n.Outputs, d.text(f))
		case 3:
			n.Name = d.text(f)
		case 4:
			n.Operator.Name = d.text(f)
		case 5:
			n.Attributes = append(n.Attributes, d.attribute(f))
		case 7:
			n.Operator.Domain = d.domain(f)
		case 8:
			n.Operator.Overload = d.text(f)
		}
	}
	return n
}

func (d *decoder) attribute(message field) *Attribute {
	a := &Attribute{}
	for f := range d.message(message) {
		switch f.number {
		case 1:
			a.Name = d.text(f)
		case 2:
			d.expect(f, protowire.Fixed32Type)
			a.Float = math.Float32frombits(uint32(f.value))
		case 3:
			a.Int = d.integer(f)
		case 4:
			a.Text = d.text(f)
		case 5:
			a.Tensor = d.tensor(f)
		case 6:
			a.Graph = d.graph(f)
		case 7:
			for bits := range d.numbers(f, protowire.Fixed32Type) {
				d.countItem()
				a.Floats = append(a.Floats, math.Float32frombits(uint32(bits)))
			}
		case 8:
			for v := range d.numbers(f, protowire.VarintType) {
				d.countItem()
				a.Ints = append(a.Ints, int64(v))
			}
		case 9:
			a.Texts = append(a.Texts, d.text(f))
		case 20:
			a.Kind = AttributeKind(d.integer(f))
		case 21:
			a.Reference = d.text(f)
		}
	}
	if a.Reference == "" && (a.Kind == KindTensor && a.Tensor == nil || a.Kind == KindGraph && a.Graph == nil) {
		d.failf("attribute %q has no value", a.Name)
	}
	return a
}

var containers = map[protowire.Number]string{4: "sequence", 5: "map", 7: "opaque", 8: "sparse tensor", 9: "optional"}

func (d *decoder) valueInfo(message field) *ValueInfo {
	v := &ValueInfo{}
	for f := range d.message(message) {
		switch f.number {
		case 1:
			v.Name = d.text(f)
		case 2:
			for kind := range d.message(f) {
				if kind.number == 1 {
					d.tensorType(kind, v)
				} else if name, ok := containers[kind.number]; ok {
					v.Container = name
				}
			}
		}
	}
	if len(v.Dims) > MaxRank {
		d.failf("%q has %d axes, more than the limit of %d", v.Name, len(v.Dims), MaxRank)
	}
	return v
}

func (d *decoder) tensorType(message field, v *ValueInfo) {
	for f := range d.message(message) {
		switch f.number {
		case 1:
			v.Type = DataType(d.integer(f))
		case 2:
			v.HasShape = true
			for dim := range d.message(f) {
				if dim.number == 1 {
					v.Dims = append(v.Dims, d.dim(dim))
				}
			}
		}
	}
}

func (d *decoder) dim(message field) Dim {
	dim := Dim{Value: -1}
	for f := range d.message(message) {
		switch f.number {
		case 1:
			dim.Value = d.integer(f)
		case 2:
			dim.Symbol = d.text(f)
		}
	}
	return dim
}
