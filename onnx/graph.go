package onnx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"
)

// importer is what the graphs and function calls of one model share.
type importer struct {
	folder      *proto.Folder
	functions   map[proto.OperatorID]*proto.Function
	supplied    suppliedOperators
	problems    problems
	choicesLeft int         // see maxShapeChoices
	entered     int         // see maxEntered
	reader      *proto.Node // whose input is being looked up, or nil
}

func newImporter(model *proto.Model, folder *proto.Folder) (*importer, error) {
	if len(model.Opsets) == 0 {
		return nil, errors.New("it names no opset: it is cut short or not ONNX")
	}
	im := &importer{folder: folder, functions: map[proto.OperatorID]*proto.Function{}}
	for _, fn := range model.Functions {
		im.functions[fn.ID] = fn
	}
	census, err := takeCensus(model.Graph, im.functions)
	if census.products == 0 {
		im.choicesLeft = maxShapeChoices
	}
	return im, err
}

// report records a problem, and returns what stands for the value that could not be made.
func (im *importer) report(where string, err error) *value {
	im.problems = append(im.problems, problem{where: where, err: err})
	return &value{failed: true}
}

// value is what a name in a graph stands for: a tensor, a sequence of them, or a problem already reported.
type value struct {
	tensor   *te.Tensor
	sequence []*te.Tensor   // if tensor is nil
	series   *series        // in place of sequence, if its length is known only at run time
	narrow   proto.DataType // the narrow type that tensor holds the codes of, or 0
	failed   bool

	input    string   // the name of the graph input that it is
	sources  []*value // what its elements are computed from
	deciders []string
}

// scope is a graph, a branch or a function call. It converts a node when one of its outputs is first needed, so
// the order of nodes does not matter, and those that lead to no output are left alone.
type scope struct {
	*importer
	outer        *scope
	prefix       string // of node names, inside a function
	opsets       proto.Opsets
	attributes   map[string]*proto.Attribute // of the function call
	trips        []te.Expr                   // the current trip of each loop around it
	values       map[string]*value
	initializers map[string]*proto.Tensor
	producers    map[string]*proto.Node
	converting   map[*proto.Node]bool
	measures     map[te.Expr]te.Expr // the size that each value from data has become
}

func (im *importer) newScope(outer *scope, opsets proto.Opsets, nodes []*proto.Node, initializers []*proto.Tensor) *scope {
	s := &scope{
		importer: im, outer: outer, opsets: opsets, values: map[string]*value{}, measures: map[te.Expr]te.Expr{},
		initializers: map[string]*proto.Tensor{}, producers: map[string]*proto.Node{}, converting: map[*proto.Node]bool{},
	}
	if outer != nil {
		s.prefix, s.attributes, s.trips = outer.prefix, outer.attributes, outer.trips
	}
	for _, t := range initializers {
		s.initializers[t.Name] = t
	}
	for _, n := range nodes {
		for _, name := range n.Outputs {
			if name != "" && (s.producers[name] != nil || s.initializers[name] != nil) {
				s.values[name] = s.report(s.describe(n), fmt.Errorf("%q is defined twice", name))
			}
			s.producers[name] = n
		}
	}
	return s
}

// nodeName is what errors and profiles call a node.
func (s *scope) nodeName(n *proto.Node) string {
	if n.Name == "" && len(n.Outputs) > 0 {
		return s.prefix + n.Outputs[0]
	}
	return s.prefix + n.Name
}

func (s *scope) describe(n *proto.Node) string { return fmt.Sprintf("node %q", s.nodeName(n)) }

func (s *scope) lookup(name string) *value {
	if v, ok := s.values[name]; ok {
		return v
	}
	switch n := s.producers[name]; {
	case s.initializers[name] != nil:
		s.values[name] = s.initializer(s.initializers[name])
	case s.converting[n]:
		return s.report(s.describe(n), fmt.Errorf("the graph has a cycle: %q depends on itself", name))
	case n != nil:
		s.converting[n] = true
		for i, v := range s.convert(n) {
			s.values[n.Outputs[i]] = v
		}
	case s.outer != nil:
		return s.outer.lookup(name)
	default:
		s.values[name] = s.report(fmt.Sprintf("value %q", name), errors.New("no input, initializer or node defines it"))
	}
	return s.values[name]
}

func (s *scope) initializer(t *proto.Tensor) *value {
	v, err := constantValue(t.Name, t, s.folder)
	if err == nil {
		return v
	}
	where := fmt.Sprintf("initializer %q", t.Name)
	if s.reader != nil {
		where = s.describe(s.reader) + ": " + where
	}
	return s.report(where, err)
}

// convert returns a value for each of a node's outputs.
func (s *scope) convert(source *proto.Node) []*value {
	inputs := make([]*value, len(source.Inputs))
	for i, name := range source.Inputs {
		if name != "" {
			s.reader = source
			inputs[i], s.reader = s.lookup(name), nil
		}
	}
	n := &node{Node: source, scope: s, inputs: inputs}
	if err := n.convert(); err != nil {
		n.results = nil
		if (!n.blocked || isCertain(err)) && !errors.Is(err, errReported) {
			s.problems = append(s.problems, problem{s.describe(source), err, isMisfit(source, err)})
		}
	}
	results := slices.Repeat([]*value{{failed: true}}, len(source.Outputs))
	copy(results, n.results)
	return results
}

// outputs converts the graph, and returns its outputs under their names, each once.
func (s *scope) outputs(infos []*proto.ValueInfo) []*te.Tensor {
	var tensors []*te.Tensor
	listed := map[string]bool{}
	for _, info := range infos {
		if listed[info.Name] {
			continue
		}
		listed[info.Name] = true
		switch v := s.lookup(info.Name); {
		case v.failed:
		case v.tensor == nil:
			s.report(fmt.Sprintf("output %q", info.Name), fmt.Errorf("%w sequence", proto.ErrType))
		case v.narrow != 0:
			s.report(fmt.Sprintf("output %q", info.Name), narrowError(v.narrow))
		default:
			tensors = append(tensors, v.tensor.Named(info.Name))
		}
	}
	return tensors
}
