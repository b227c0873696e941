package onnx

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// graphOperators hold graphs of their own. It is a function because those are converted in turn.
func graphOperators() map[string]operator {
	return map[string]operator{
		"If":          {1, 1, convertIf},
		"Loop":        {1, variadic, convertLoop},
		"Scan":        {8, variadic, convertScan},
		"SequenceMap": {17, variadic, convertSequenceMap},
	}
}

func (n *node) hasGraphs() bool {
	return slices.ContainsFunc(n.Attributes, func(a *proto.Attribute) bool { return a.Graph != nil })
}

// graph returns an attribute that must be a graph with so many inputs.
func (n *node) graph(name string, inputs int) *proto.Graph {
	g := n.required(name, proto.KindGraph).Graph
	if g == nil || len(g.Inputs) != inputs {
		n.failForm("%s must be a graph of %d inputs", name, inputs)
	}
	return g
}

// errReported unwinds a node whose graph has problems, which say all that there is to say.
var errReported = errors.New("a graph that it holds cannot be imported")

// enter converts a graph that the node holds, and returns its outputs. Any of them may have failed.
func (n *node) enter(g *proto.Graph, trips []te.Expr, inputs ...*value) []*value {
	if n.scope.entered += len(g.Nodes) + 1; n.scope.entered > maxEntered {
		n.failForm("its graphs repeat or nest too much: they come to more than %d nodes", maxEntered)
	}
	inner := n.scope.newScope(n.scope, n.scope.opsets, g.Nodes, g.Initializers)
	inner.trips = slices.Concat(inner.trips, trips)
	for i, in := range g.Inputs {
		inner.values[in.Name] = inputs[i]
	}
	outputs := make([]*value, len(g.Outputs))
	for i, out := range g.Outputs {
		if outputs[i] = inner.lookup(out.Name); outputs[i] == nil {
			n.failf("result %q is an input that was left out", out.Name)
		}
	}
	return outputs
}

// maxEntered bounds the nodes of inner graphs that are converted. A loop's body is converted again when an extent turns
// out to change, so nested ones could take exponential time.
const maxEntered = 4 * maxNodes

func anyFailed(values []*value) bool {
	return slices.ContainsFunc(values, func(v *value) bool { return v.failed })
}

// capture converts what the node's graphs use from outside, so that it is not taken for a part of a side or a trip.
func (n *node) capture() {
	for _, name := range outerNames(n.Node) {
		n.scope.lookup(name)
	}
}

// outerNames lists the names that a node's graphs use and do not define.
func outerNames(n *proto.Node) (names []string) {
	for _, a := range n.Attributes {
		if a.Graph == nil {
			continue
		}
		known, producers := map[string]bool{"": true}, map[string]*proto.Node{}
		for _, in := range a.Graph.Inputs {
			known[in.Name] = true
		}
		for _, t := range a.Graph.Initializers {
			known[t.Name] = true
		}
		for _, inner := range a.Graph.Nodes {
			for _, name := range inner.Outputs {
				producers[name] = inner
			}
		}
		var used []string
		for _, out := range a.Graph.Outputs {
			used = append(used, out.Name)
		}
		for i := 0; i < len(used); i++ {
			name, inner := used[i], producers[used[i]]
			switch {
			case known[name]:
			case inner == nil:
				names = append(names, name)
			default:
				used = append(append(used, inner.Inputs...), outerNames(inner)...)
				for _, output := range inner.Outputs {
					known[output] = true
				}
			}
			known[name] = true
		}
	}
	return names
}

// element returns the one element of a tensor: as a size if it is one, which takes no wait for a device.
func (n *node) element(t *te.Tensor, dtype ndarray.DType) (e te.Expr, isSize bool) {
	t = n.valid(ops.Cast(ops.Reshape(t, nil), dtype))
	if elements, ok := t.Elements(); ok {
		return elements[0], true
	}
	return t.At(), false
}

// tensorOf returns an output of an inner graph that has to be a tensor.
func (n *node) tensorOf(v *value) *te.Tensor {
	switch {
	case v.failed:
		n.fail(errReported)
	case v.tensor == nil:
		n.failf("its graph gives a sequence, want a tensor")
	case v.narrow != 0:
		n.failf("%w", narrowError(v.narrow))
	}
	return v.tensor
}

// side is what a branch of an If gives.
type side struct {
	values []*value
	misfit error // why it cannot run with these shapes, if that is its only problem
}

func (n *node) side(g *proto.Graph) side {
	before := len(n.scope.problems)
	s := side{values: n.enter(g, nil)}
	found := n.scope.problems[before:]
	if len(found) > 0 && !slices.ContainsFunc(found, func(p problem) bool { return !p.misfit }) {
		s.misfit, n.scope.problems = slices.Clone(found), n.scope.problems[:before]
	}
	return s
}

func convertIf(n *node) {
	then, otherwise := n.graph("then_branch", 0), n.graph("else_branch", 0)
	condition, isSize := n.element(n.input(0), ndarray.Bool)
	switch {
	case condition.Same(te.Const(true)):
		n.results = n.enter(then, nil)
		return
	case condition.Same(te.Const(false)):
		n.results = n.enter(otherwise, nil)
		return
	case len(then.Outputs) != len(otherwise.Outputs):
		n.failForm("its branches have %d and %d outputs", len(then.Outputs), len(otherwise.Outputs))
	}
	n.capture()
	var sides [2]side
	var m *meeting
	merged := te.If(n.name(), condition, func() []*te.Tensor {
		since := ir.Now()
		sides = [2]side{n.side(then), n.side(otherwise)}
		m = n.meet(sides, since)
		return m.tensors[0]
	}, func() []*te.Tensor { return m.tensors[1] })

	switch {
	case sides[0].misfit != nil && sides[1].misfit != nil:
		n.failf("neither branch fits its inputs: %w; %w", sides[0].misfit, sides[1].misfit)
	case sides[0].misfit != nil:
		n.insist(condition.Not(), sides[1], fmt.Sprintf("then_branch does not fit these shapes: %v", sides[0].misfit))
	case sides[1].misfit != nil:
		n.insist(condition, sides[0], fmt.Sprintf("else_branch does not fit these shapes: %v", sides[1].misfit))
	case m.ranksDiffer && isSize: // as TorchScript exports a squeeze
		n.insist(condition, sides[0], fmt.Sprintf("its branches give different ranks, so only sizes with %v are compiled", condition))
	case m.ranksDiffer:
		n.failf("its branches give tensors of different ranks, so %w", &unboundError{"the condition", n.inputs[0].decidingInputs()})
	default:
		n.results = m.results(n, merged)
	}
}

// insist takes one side, and fails any run that would take the other.
func (n *node) insist(condition te.Expr, taken side, reason string) {
	holds := te.SizeOf(n.name(), condition.Cast(ndarray.Int64)).Eq(one)
	require := func(t *te.Tensor) *te.Tensor {
		return n.valid(t.Require(holds, fmt.Sprintf("If %q: %s", n.name(), reason)))
	}
	for _, v := range taken.values {
		if v.failed || v.tensor != nil {
			n.yield(require(n.tensorOf(v)))
			continue
		}
		s := n.whole(v)
		s.elements, s.shapes = require(s.elements), require(s.shapes)
		n.yieldSeries(s)
	}
}

// meeting is the values of two sides, as lists of tensors that match.
type meeting struct {
	tensors     [2][]*te.Tensor
	rebuild     []func(take func() *te.Tensor) *value
	ranksDiffer bool
	since       ir.Moment // before the sides
}

func (n *node) meet(sides [2]side, since ir.Moment) *meeting {
	m := &meeting{since: since}
	if sides[0].misfit != nil || sides[1].misfit != nil {
		return m
	}
	if anyFailed(sides[0].values) || anyFailed(sides[1].values) {
		n.fail(errReported)
	}
	for i, a := range sides[0].values {
		b := sides[1].values[i]
		if a.tensor != nil || b.tensor != nil {
			m.add(n.tensorOf(a), n.tensorOf(b))
			m.rebuild = append(m.rebuild, func(take func() *te.Tensor) *value { return &value{tensor: take()} })
			continue
		}
		if a.series == nil && b.series == nil && len(a.sequence) == len(b.sequence) {
			for j := range a.sequence {
				m.add(a.sequence[j], b.sequence[j])
			}
			m.rebuild = append(m.rebuild, func(take func() *te.Tensor) *value {
				v := &value{}
				for range a.sequence {
					v.sequence = append(v.sequence, take())
				}
				return v
			})
			continue
		}
		m.addSeries(n, n.seriesOf(a), n.seriesOf(b))
	}
	return m
}

func (m *meeting) add(a, b *te.Tensor) {
	m.tensors = [2][]*te.Tensor{append(m.tensors[0], a), append(m.tensors[1], b)}
	m.ranksDiffer = m.ranksDiffer || a.Rank() != b.Rank()
}

func (m *meeting) addSeries(n *node, a, b series) {
	if a.earlier != b.earlier {
		n.needWhole(a, b)
	}
	either := n.chain(a, b)
	if !either.isEmpty() {
		a, b = a.orNone(either), b.orNone(either)
		m.add(a.elements, b.elements)
		m.add(a.shapes, b.shapes)
	}
	m.rebuild = append(m.rebuild, func(take func() *te.Tensor) *value {
		if !either.isEmpty() {
			either.elements, either.shapes = take(), take()
			either.forgetSince(m.since)
		}
		return &value{series: &either}
	})
}

func (m *meeting) results(n *node, merged []*te.Tensor) (values []*value) {
	for _, rebuild := range m.rebuild {
		v := rebuild(func() (next *te.Tensor) {
			next, merged = n.valid(merged[0]), merged[1:]
			return next
		})
		v.sources, values = n.sources(), append(values, v)
	}
	return values
}
