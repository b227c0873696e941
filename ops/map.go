package ops

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Elementwise is a function of one element from each of one, two, three or any number of tensors.
type Elementwise interface {
	func(x te.Expr) te.Expr | func(x, y te.Expr) te.Expr | func(x, y, z te.Expr) te.Expr | func(xs []te.Expr) te.Expr
}

// Map applies f to each element of the operands, broadcast against each other as in NumPy: shapes align at their
// last axes, and an extent of 1 stretches. Two different symbolic extents must be equal when the function runs.
// The result has the type that f returns.
func Map[F Elementwise](f F, operands ...*te.Tensor) *te.Tensor {
	b := begin("Map", operands...)
	apply, arity := variadic(f)
	b.check(f != nil, "the function is nil")
	if !b.check(len(operands) > 0 && (arity == 0 || arity == len(operands)),
		"the function takes %d operands, but there are %d", max(arity, 1), len(operands)) {
		return b.failed()
	}
	var shape te.Shape
	for _, x := range operands {
		shape = b.broadcast(shape, x.Shape())
	}
	return b.compute(shape, func(index []te.Expr) te.Expr {
		elements := make([]te.Expr, len(operands))
		for i, x := range operands {
			elements[i] = x.At(stretched(index, shape, x.Shape())...)
		}
		return apply(elements)
	})
}

func variadic[F Elementwise](f F) (apply func([]te.Expr) te.Expr, arity int) {
	switch f := any(f).(type) {
	case func(x te.Expr) te.Expr:
		return func(e []te.Expr) te.Expr { return f(e[0]) }, 1
	case func(x, y te.Expr) te.Expr:
		return func(e []te.Expr) te.Expr { return f(e[0], e[1]) }, 2
	case func(x, y, z te.Expr) te.Expr:
		return func(e []te.Expr) te.Expr { return f(e[0], e[1], e[2]) }, 3
	case func(xs []te.Expr) te.Expr:
		apply = f
	}
	return apply, 0
}

// Cast converts each element to dtype.
func Cast(x *te.Tensor, dtype ndarray.DType) *te.Tensor {
	if x != nil && x.DType() == dtype {
		return x
	}
	return Map(func(e te.Expr) te.Expr { return e.Cast(dtype) }, x)
}

// Expand broadcasts x against shape, as [Map] would against a tensor of that shape.
func Expand(x *te.Tensor, shape te.Shape) *te.Tensor {
	b := begin("Expand", x)
	if !b.ok() {
		return b.failed()
	}
	shape = b.broadcast(shape, x.Shape())
	return b.compute(shape, func(index []te.Expr) te.Expr { return x.At(stretched(index, shape, x.Shape())...) })
}

// Vector lists values of one type, such as a tensor's sizes, in a tensor with one axis. Empty, it is int64.
func Vector(values ...te.Expr) *te.Tensor {
	ends := make([]te.Expr, len(values))
	for i := range ends {
		ends[i] = te.Const(i + 1)
	}
	return te.Compute("Vector", te.Dims(len(values)), func(i te.Expr) te.Expr {
		if len(values) == 0 {
			return zero
		}
		return choose(i, ends, 0, func(part int) te.Expr { return values[part] })
	})
}

// choose selects the first part whose end is above i, by bisection. Parts are numbered from first.
func choose(i te.Expr, ends []te.Expr, first int, part func(int) te.Expr) te.Expr {
	if len(ends) == 1 {
		return part(first)
	}
	half := len(ends) / 2
	return te.Select(i.Lt(ends[half-1]), choose(i, ends[:half], first, part), choose(i, ends[half:], first+half, part))
}

// broadcast returns the shape that x and y stretch to.
func (b *builder) broadcast(x, y te.Shape) te.Shape {
	shape := slices.Clone(x)
	if len(y) > len(x) {
		shape = slices.Concat(y[:len(y)-len(x)], x)
	}
	for k := 1; k <= min(len(x), len(y)); k++ {
		m, n := x[len(x)-k], y[len(y)-k]
		extent := m
		b.check(!m.Overflows() && !n.Overflows(), "a size overflows 64 bits")
		switch {
		case m.Same(n), is(n, 1):
		case is(m, 1):
			extent = n
		default:
			if mayStretch(m, n) || !mayStretch(n, m) && !plainer(m, n).Same(m) {
				extent, n = n, m
			}
			fits := n.Eq(extent)
			if mayStretch(n, extent) {
				fits = fits.Or(n.Eq(one))
			}
			b.require(fits, "shapes %v and %v do not broadcast", x, y)
		}
		shape[len(shape)-k] = extent
	}
	return shape
}

// broadcastTo requires x to stretch to shape.
func (b *builder) broadcastTo(x *te.Tensor, shape te.Shape, what string) {
	if x != nil && b.ok() && b.check(x.Rank() <= len(shape), "%s of shape %v does not fit %v", what, x.Shape(), shape) {
		b.equalShapes(b.broadcast(shape, x.Shape()), shape, "the extents of the result and "+what)
	}
}

// mayStretch reports whether a symbolic extent is allowed to turn out as 1 beside another. Allowing that between
// any two symbols would cost every model its plain indices.
func mayStretch(extent, other te.Expr) bool {
	return !isConstant(extent) && (isConstant(other) || proved(extent.Le(one)))
}

// stretched maps an index in a broadcast shape to the index in an operand.
func stretched(index []te.Expr, shape, operand te.Shape) []te.Expr {
	skip := len(shape) - len(operand)
	result := slices.Clone(index[skip:])
	for axis, extent := range operand {
		switch {
		case extent.Same(shape[skip+axis]):
		case is(extent, 1):
			result[axis] = zero
		case mayStretch(extent, shape[skip+axis]):
			result[axis] = result[axis].Min(extent.Sub(one))
		}
	}
	return result
}
