package onnx

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// node is what a converter sees of one node. A method that finds fault does not return: it unwinds to convert,
// so that converters read as straight lines.
type node struct {
	*proto.Node
	scope      *scope
	opset      int
	inputs     []*value // nil where left out
	attributes map[string]*proto.Attribute
	read       map[string]bool // the attributes that the converter has asked for
	results    []*value
	blocked    bool // an input has failed, and has a stand-in
}

// refusal is the panic that carries a node's error to convert.
type refusal struct{ err error }

func (n *node) fail(err error) {
	if err != nil {
		panic(refusal{err})
	}
}

func (n *node) failf(format string, args ...any) {
	n.fail(fmt.Errorf("%s: %w", n.Operator, fmt.Errorf(format, args...)))
}

// failForm is failf for a problem that does not depend on the inputs' shapes, types or values.
func (n *node) failForm(format string, args ...any) {
	n.failf("%w", formError{fmt.Errorf(format, args...)})
}

func (n *node) name() string { return n.scope.nodeName(n.Node) }

// convert fills in the node's results. It leaves them empty if an input has already failed.
func (n *node) convert() (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case refusal:
			err = cause.err
		default: // a model must never take its host program down
			err = fmt.Errorf("%s: %w: %v", n.Operator, errInternal, cause)
		}
	}()
	n.resolveAttributes()
	supplied, isSupplied := n.scope.supplied[n.Operator.String()]
	if fn, ok := n.scope.functions[n.Operator]; ok && !isSupplied {
		return n.inline(fn)
	}
	n.opset = n.scope.opsets[n.Operator.Domain]
	op, err := findOperator(n.Operator, n.opset)
	if isSupplied {
		op = operator{maxInputs: variadic, convert: func(n *node) { n.convertSupplied(supplied) }}
	} else if err != nil {
		n.surveyGraphs()
		return err
	}
	if n.useStandIns(); n.blocked && n.hasGraphs() {
		n.surveyGraphs()
		return nil
	}
	if len(n.inputs) > op.maxInputs {
		n.failForm("it has %d inputs, want at most %d", len(n.inputs), op.maxInputs)
	}
	op.convert(n)
	for _, a := range n.Attributes {
		if !n.read[a.Name] && n.attributes[a.Name] != nil && !strings.HasPrefix(a.Name, "_") {
			n.failForm("attribute %q is not supported", a.Name)
		}
	}
	for i := len(n.results); i < len(n.Outputs); i++ {
		if n.wants(i) {
			n.failForm("output %d is not supported", i)
		}
	}
	if n.blocked {
		n.results = nil
	}
	return nil
}

func (n *node) wants(output int) bool { return output < len(n.Outputs) && n.Outputs[output] != "" }

// yield appends results, named after the node.
func (n *node) yield(tensors ...*te.Tensor) {
	if n.blocked { // that the stand-ins do not fit says nothing
		n.results = append(n.results, make([]*value, len(tensors))...)
		return
	}
	sources := n.sources()
	for _, t := range tensors {
		name := n.name()
		if len(n.results) > 0 {
			name = fmt.Sprintf("%s:%d", name, len(n.results))
		}
		n.results = append(n.results, &value{tensor: n.valid(t).Named(name), narrow: n.carried(), sources: sources})
	}
}

// sources lists the inputs whose elements, and not just shapes, the results depend on.
func (n *node) sources() []*value {
	if n.Operator.Name == "Shape" || n.Operator.Name == "Size" {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(n.inputs), func(v *value) bool { return v == nil })
}

// valid returns t, unless it has failed.
func (n *node) valid(t *te.Tensor) *te.Tensor {
	n.fail(t.Err())
	if t.Rank() > proto.MaxRank {
		n.failf("a tensor has %d axes, more than the limit of %d", t.Rank(), proto.MaxRank)
	}
	return t
}

func (n *node) has(i int) bool { return i < len(n.inputs) && n.inputs[i] != nil }

func (n *node) value(i int) *value {
	if !n.has(i) {
		n.failForm("input %d is missing", i)
	}
	return n.inputs[i]
}

func (n *node) input(i int) *te.Tensor {
	if narrow := n.value(i).narrow; narrow != 0 && (i > 0 || n.carried() == 0) {
		n.failf("%w", narrowError(narrow))
	}
	return n.codes(i)
}

func (n *node) optional(i int) *te.Tensor {
	if !n.has(i) {
		return nil
	}
	return n.input(i)
}

// tensors returns every input, of which there is at least one.
func (n *node) tensors() []*te.Tensor {
	tensors := make([]*te.Tensor, max(len(n.inputs), 1))
	for i := range tensors {
		tensors[i] = n.input(i)
	}
	return tensors
}

// ranked returns an input that must have at least the given number of axes.
func (n *node) ranked(i, least int) *te.Tensor {
	if x := n.input(i); x.Rank() < least {
		n.failf("input %d has shape %v, want at least %d axes", i, x.Shape(), least)
	}
	return n.input(i)
}

// scalar returns an input with one element as a 0-d tensor.
func (n *node) scalar(i int) *te.Tensor {
	if x := n.input(i); x.Rank() > 0 {
		return n.valid(ops.Reshape(x, nil))
	}
	return n.input(i)
}

// axis resolves an axis against a rank.
func (n *node) axis(axis, rank int) int {
	if axis < -rank || axis >= rank {
		n.failf("axis %d is out of range for %d axes", axis, rank)
	}
	return (axis + rank) % rank
}

func (n *node) failUnbound(i int, what string) {
	n.failf("%w", &unboundError{what, n.inputs[i].decidingInputs()})
}

// constants returns the elements of an input that must be constant, as integers.
func (n *node) constants(i int, what string) []int {
	ints, ok := constantInts(n.valid(ops.Cast(n.input(i), ndarray.Int64)))
	if !ok {
		n.failUnbound(i, what)
	}
	return ints
}

func (n *node) constant(i int, what string) int { return only(n, n.constants(i, what), what) }

// numbers returns the elements of an input that must be constant, with their fractions.
func (n *node) numbers(i int, what string) []float64 {
	numbers, ok := constantElements[float64](n.valid(ops.Cast(n.input(i), ndarray.Float64)))
	if !ok {
		n.failUnbound(i, what)
	}
	return numbers
}

func (n *node) number(i int, what string) float64 { return only(n, n.numbers(i, what), what) }

func only[T any](n *node, list []T, what string) T {
	if len(list) != 1 {
		n.failf("%s has %d elements, want 1", what, len(list))
	}
	return list[0]
}

func constantInts(x *te.Tensor) ([]int, bool) {
	list, ok := constantElements[int64](x)
	return toInts(list), ok
}

// constantElements evaluates a list. It may be computed from sizes, as long as they are constants too.
func constantElements[T ndarray.Element](x *te.Tensor) ([]T, bool) {
	elements, ok := x.Elements()
	if !ok {
		return nil, false
	}
	array, ok := ops.Cast(ops.Vector(elements...), x.DType()).Array()
	if !ok {
		return nil, false
	}
	list, err := ndarray.Data[T](array)
	return list, err == nil
}

func toInts(list []int64) []int {
	ints := make([]int, len(list))
	for i, v := range list {
		ints[i] = int(v)
	}
	return ints
}

func product(sizes []te.Expr) te.Expr {
	total := one
	for _, size := range sizes {
		total = total.Mul(size)
	}
	return total
}

func is(size te.Expr, want int) bool { return size.Same(te.Const(want)) }

// axesBetween lists the axes from first up to end.
func axesBetween(first, end int) []int {
	var axes []int
	for axis := first; axis < end; axis++ {
		axes = append(axes, axis)
	}
	return axes
}

var (
	zero = te.Const(0)
	one  = te.Const(1)
	two  = te.Const(2)
)
