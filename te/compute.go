package te

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Body is a function of one index for each axis of a shape, or of all of them as a slice.
type Body interface {
	func([]Expr) Expr | func() Expr | func(Expr) Expr | func(Expr, Expr) Expr | func(Expr, Expr, Expr) Expr |
		func(Expr, Expr, Expr, Expr) Expr | func(Expr, Expr, Expr, Expr, Expr) Expr |
		func(Expr, Expr, Expr, Expr, Expr, Expr) Expr
}

func call[F Body](body F, i []Expr) Expr {
	if body == nil {
		return Errorf("the function is nil")
	}
	with := func(arity int, value func() Expr) Expr {
		if arity != len(i) {
			return Errorf("the function takes %d indices, but the shape has %d axes", arity, len(i))
		}
		return value()
	}
	switch f := any(body).(type) {
	case func() Expr:
		return with(0, f)
	case func(Expr) Expr:
		return with(1, func() Expr { return f(i[0]) })
	case func(Expr, Expr) Expr:
		return with(2, func() Expr { return f(i[0], i[1]) })
	case func(Expr, Expr, Expr) Expr:
		return with(3, func() Expr { return f(i[0], i[1], i[2]) })
	case func(Expr, Expr, Expr, Expr) Expr:
		return with(4, func() Expr { return f(i[0], i[1], i[2], i[3]) })
	case func(Expr, Expr, Expr, Expr, Expr) Expr:
		return with(5, func() Expr { return f(i[0], i[1], i[2], i[3], i[4]) })
	case func(Expr, Expr, Expr, Expr, Expr, Expr) Expr:
		return with(6, func() Expr { return f(i[0], i[1], i[2], i[3], i[4], i[5]) })
	}
	return any(body).(func([]Expr) Expr)(i)
}

// over calls body with a new axis for each size.
func over[F Body](name string, shape Shape, body F) (axes []*ir.Expr, value Expr, err error) {
	sizes, err := shape.nodes()
	if err != nil {
		return nil, value, err
	}
	axes = ir.NewAxes(name, sizes)
	value = call(body, exprsOf(axes))
	value.node, err = value.typed()
	return axes, value, err
}

// define seals a tensor whose expressions users wrote.
func define(t ir.Tensor, err error) *Tensor {
	if err != nil {
		return Failed(err)
	}
	for _, e := range t.Exprs() {
		if slices.ContainsFunc(e.Free(), func(v *ir.Expr) bool { return !slices.Contains(t.Axes, v) }) {
			return failf("%q uses an index outside the function that received it", t.Name)
		}
	}
	if t.Kind == ir.Compute && len(ir.Find(ir.OpEarlier, t.Body)) > 0 {
		return failf("%q uses an earlier value outside the Scan or Scatter that gave it", t.Name)
	}
	return wrap(ir.Seal(t), nil)
}

// Compute returns the tensor of the given shape whose element at each index is body(index).
func Compute[F Body](name string, shape Shape, body F) *Tensor {
	axes, value, err := over("i", shape, body)
	if err != nil {
		return Failed(err)
	}
	return define(ir.Tensor{
		Kind: ir.Compute, Name: name, Type: value.node.Type, Shape: ir.Extents(axes), Axes: axes, Body: value.node, UnitAxes: value.unitAxes,
	}, nil)
}

func reduce[F Body](r ir.Reducer, d domain, shape Shape, body F) Expr {
	axes, value, err := over("k", shape, body)
	if err != nil {
		return Expr{err: err}
	}
	result := d.apply(r.Op(), value.node.Type, false, func() *ir.Expr { return ir.Reduce(r, value.node, axes...) })
	result.unitAxes = ir.UnitAxes(axes) | value.unitAxes<<len(axes)
	return result
}

// Sum adds body's values at every index of the shape.
func Sum[F Body](shape Shape, body F) Expr { return reduce(ir.Sum, numbers, shape, body) }

// Prod multiplies body's values at every index of the shape.
func Prod[F Body](shape Shape, body F) Expr { return reduce(ir.Prod, numbers, shape, body) }

// Max returns the greatest of body's values: NaN if any is, and the least of its type if there are none.
// Of bools, it is "any".
func Max[F Body](shape Shape, body F) Expr { return reduce(ir.Maximum, anything, shape, body) }

// Min returns the least of body's values: NaN if any is, and the greatest of its type if there are none.
// Of bools, it is "all".
func Min[F Body](shape Shape, body F) Expr { return reduce(ir.Minimum, anything, shape, body) }

// ArgMax returns the first k below extent at which body is greatest, or NaN.
func ArgMax(extent Expr, body func(k Expr) Expr) Expr {
	return reduce(ir.ArgMax, anything, Shape{extent}, body)
}

// ArgMin returns the first k below extent at which body is least, or NaN.
func ArgMin(extent Expr, body func(k Expr) Expr) Expr {
	return reduce(ir.ArgMin, anything, Shape{extent}, body)
}

func checkAxis(name string, axis, rank int) error {
	if axis < 0 || axis >= rank {
		return mistakef("%q has no axis %d: its rank is %d", name, axis, rank)
	}
	return nil
}

// ofType returns e's node, which must have the type t.
func ofType(what string, t ndarray.DType, e Expr) (*ir.Expr, error) {
	if t.Size() == 0 {
		return nil, mistakef("%s has the unknown type %v", what, t)
	}
	node, err := e.as(t)
	if err == nil && node.Type != t {
		err = mistakef("%s is %v, want %v", what, node.Type, t)
	}
	return node, err
}

// Scan returns a tensor that is computed in order along one axis, so that body may use what came before:
// earlier(p) is the result at position p of that axis, or 0 unless 0 <= p < index[axis].
func Scan(name string, dtype ndarray.DType, shape Shape, axis int, body func(index []Expr, earlier func(position Expr) Expr) Expr) *Tensor {
	sizes, err := shape.nodes()
	if err := cmp.Or(err, checkAxis(name, axis, len(shape))); err != nil {
		return Failed(err)
	}
	if body == nil || dtype.Size() == 0 {
		return failf("the scan %q needs a type and a function", name)
	}
	axes := ir.NewAxes("i", sizes)
	value, err := ofType(fmt.Sprintf("the value of %q", name), dtype, body(exprsOf(axes), func(position Expr) Expr {
		p, err := indexNodes([]Expr{position})
		if err != nil {
			return Expr{err: err}
		}
		exists := ir.And(ir.Le(ir.Int(0), p[0]), ir.Lt(p[0], axes[axis]))
		return exprOf(ir.Select(exists, ir.Earlier(dtype, p[0]), ir.Number(dtype, 0)))
	}))
	return define(ir.Tensor{Kind: ir.Scan, Name: name, Type: dtype, Shape: sizes, Axes: axes, Body: value, Axis: axis}, err)
}

// ArgSort returns the int64 positions that put x in order along an axis. Equal elements keep their order, and NaN
// is the greatest.
func ArgSort(name string, x *Tensor, axis int, descending bool) *Tensor {
	keys, err := x.node()
	if err != nil {
		return Failed(err)
	}
	return define(ir.Tensor{
		Kind: ir.Sort, Name: name, Type: ndarray.Int64, Shape: keys.Shape, Operands: []*ir.Tensor{keys}, Axis: axis, Descending: descending,
	}, checkAxis(name, axis, len(keys.Shape)))
}

// Scatter returns base with updates applied. For each index of the shape updates, in row-major order, update gives a
// destination in base and a value, and the element there becomes combine(old, value). A nil combine replaces it.
func Scatter(name string, base *Tensor, updates Shape, update func(index []Expr) (destination []Expr, value Expr), combine func(old, value Expr) Expr) *Tensor {
	t, err := base.node()
	sizes, shapeErr := updates.nodes()
	if err := cmp.Or(err, shapeErr); err != nil {
		return Failed(err)
	}
	if update == nil {
		return failf("the scatter %q needs a function", name)
	}
	axes := ir.NewAxes("i", sizes)
	where, value := update(exprsOf(axes))
	if combine != nil {
		value = combine(Expr{node: ir.Earlier(t.Type)}, value)
	}
	destination, indexErr := checkIndex(t, where)
	body, err := ofType(fmt.Sprintf("an update of %q", name), t.Type, value)
	return define(ir.Tensor{
		Kind: ir.Scatter, Name: name, Type: t.Type, Shape: t.Shape, Operands: []*ir.Tensor{t}, Axes: axes, Destination: destination, Body: body,
	}, cmp.Or(indexErr, err))
}
