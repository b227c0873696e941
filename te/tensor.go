package te

import (
	"context"
	"slices"

	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Tensor is an input, a constant, or an array of values computed from other tensors.
type Tensor ir.TensorHandle

func (t *Tensor) node() (*ir.Tensor, error) { return (*ir.TensorHandle)(t).Tensor() }

// described returns t's node, or an empty one if it carries an error.
func (t *Tensor) described() *ir.Tensor {
	if node, err := t.node(); err == nil {
		return node
	}
	return &ir.Tensor{}
}

// Placeholder returns an input of a function.
func Placeholder(name string, dtype ndarray.DType, shape ...Expr) *Tensor {
	if dtype.Size() == 0 {
		return failf("the input %q has the unknown type %v", name, dtype)
	}
	sizes, err := Shape(shape).nodes()
	return define(ir.Tensor{Kind: ir.Input, Name: name, Type: dtype, Shape: sizes}, err)
}

// Constant returns a tensor with the values of a host array. They are not copied: leave them unchanged until the
// last Build or Eval that uses the tensor has returned.
func Constant(name string, values *ndarray.NDArray) *Tensor {
	if values == nil {
		return failf("the constant %q has a nil array", name)
	}
	data, err := values.Bytes()
	if err != nil {
		return failf("the constant %q: %w", name, err)
	}
	sizes, err := Dims(values.Shape()...).nodes()
	return define(ir.Tensor{Kind: ir.Constant, Name: name, Type: values.DType(), Shape: sizes, Data: data}, err)
}

// Err returns the first mistake made in building t or anything it is computed from.
func (t *Tensor) Err() error {
	_, err := t.node()
	return err
}

// Name returns t's name.
func (t *Tensor) Name() string { return t.described().Name }

// DType returns the type of t's elements.
func (t *Tensor) DType() ndarray.DType { return t.described().Type }

// Rank returns the number of axes.
func (t *Tensor) Rank() int { return len(t.described().Shape) }

// Shape returns the size of each axis, in a new slice.
func (t *Tensor) Shape() Shape { return exprsOf(t.described().Shape) }

// Dim returns the size of one axis. A negative axis counts from the end.
func (t *Tensor) Dim(axis int) Expr {
	node, err := t.node()
	if err != nil {
		return Expr{err: err}
	}
	if axis < 0 && axis >= -len(node.Shape) {
		axis += len(node.Shape)
	}
	if err := checkAxis(node.Name, axis, len(node.Shape)); err != nil {
		return Expr{err: err}
	}
	return Expr{node: node.Shape[axis]}
}

// At returns the element at the given index.
func (t *Tensor) At(index ...Expr) Expr {
	node, err := t.node()
	if err != nil {
		return Expr{err: err}
	}
	nodes, err := checkIndex(node, index)
	if err != nil {
		return Expr{err: err}
	}
	return exprOf(ir.Load(node, nodes...))
}

func checkIndex(t *ir.Tensor, index []Expr) ([]*ir.Expr, error) {
	if len(index) != len(t.Shape) {
		return nil, mistakef("%q has the shape %s, so it takes %d indices, not %d", t.Name, ir.ShapeString(t.Shape), len(t.Shape), len(index))
	}
	return indexNodes(index)
}

func (t *Tensor) alias(edit func(*ir.Tensor)) *Tensor {
	node, err := t.node()
	if err != nil {
		return Failed(err)
	}
	return wrap(node.Alias(func(a *ir.Tensor) {
		a.Wraps = true
		edit(a)
	}), nil)
}

// Named returns t under another name, as for an output.
func (t *Tensor) Named(name string) *Tensor { return t.alias(func(a *ir.Tensor) { a.Name = name }) }

// Materialize returns t as a tensor that is stored by a kernel of its own, instead of being fused into its users.
func (t *Tensor) Materialize() *Tensor { return t.alias(func(a *ir.Tensor) { a.Materialize = true }) }

// Require returns t with a condition on sizes. A call that does not meet it fails with the message.
func (t *Tensor) Require(cond Expr, message string) *Tensor {
	holds, err := ofType("the condition of Require", ndarray.Bool, cond)
	switch {
	case t.Err() != nil:
		return t
	case err != nil:
		return Failed(err)
	case cond.overflows:
		return failf("a size overflows 64 bits in the condition %q", message)
	case !holds.IsSize():
		return failf("the condition %v of Require may depend only on constants and te.Size", holds)
	case holds.Is(0):
		return failf("%s", message)
	case holds.Is(1):
		return t
	}
	return t.alias(func(a *ir.Tensor) { a.Guards = []ir.Guard{{Holds: holds, Message: message}} })
}

// Array computes a copy of t's values, if they depend on constants alone.
func (t *Tensor) Array() (*ndarray.NDArray, bool) {
	node, err := t.node()
	if err != nil || !node.IsConstant() {
		return nil, false
	}
	data, err := interp.Fold(context.Background(), node)
	if err != nil {
		return nil, false
	}
	values, err := ndarray.FromBytes(node.Type, slices.Clone(data), ir.Map(node.Shape, func(e *ir.Expr) int { return int(e.Min) })...)
	return values, err == nil
}

// Elements returns t's values in row-major order, if there are at most 4096 and they depend on constants and sizes
// alone, through no more than some millions of steps. It turns a shape that a model computes as a tensor back into sizes.
func (t *Tensor) Elements() ([]Expr, bool) {
	node, err := t.node()
	if err != nil {
		return nil, false
	}
	elements := node.Elements()
	if elements == nil && node.IsConstant() && node.Len().Min <= ir.MaxElements && isCheap(node) {
		if values, ok := t.Array(); ok {
			elements = Constant(node.Name, values).described().Elements()
		}
	}
	return exprsOf(elements), elements != nil
}

// Terms is [Tensor.Elements] for values that may also depend on data. It sees through the short tensors that t is computed from,
// so that a shape with one extent from data keeps its constants, and x+4 is known to lie 4 past x.
func (t *Tensor) Terms() ([]Expr, bool) {
	if elements, ok := t.Elements(); ok || t.Err() != nil {
		return elements, ok
	}
	terms := t.described().Terms()
	return exprsOf(terms), terms != nil
}

// isCheap reports whether interpreting a constant tensor takes about a second at most.
func isCheap(root *ir.Tensor) bool {
	const maxSteps = 1 << 24
	steps := 0.0
	for _, t := range ir.Sorted(root) {
		if t.Kind == ir.Constant || t.Aliased() != nil {
			continue
		}
		points := float64(max(t.Len().Min, ir.Product(ir.Extents(t.Axes)).Min))
		for _, reduce := range ir.Find(ir.OpReduce, t.Exprs()...) {
			points *= float64(ir.Product(ir.Extents(reduce.Args[1:])).Min)
		}
		steps += points
	}
	return steps <= maxSteps
}

func (t *Tensor) String() string {
	node, err := t.node()
	if err != nil {
		return "invalid: " + err.Error()
	}
	return node.String()
}
