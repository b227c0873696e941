package onnx

import (
	"fmt"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// maxShapeChoices bounds the reshapes whose result's shape depends on whether a size is 0. Such a choice slows every
// kernel that it reaches, so a model with products or convolutions gets none. The other reshapes refuse those runs.
const maxShapeChoices = 4

var never = te.Const(false)

func convertReshape(n *node) {
	x, shape := n.input(0), n.operands(1, ndarray.Int64, "the shape")
	if !areSizes(shape...) {
		n.yield(ops.Reshape(x, n.shapeFromData(x.Shape(), shape)))
		return
	}
	if n.flag("allowzero") {
		n.yield(ops.Reshape(x, shape))
		return
	}
	for axis, extent := range shape {
		if is(extent, 0) {
			shape[axis] = x.Dim(axis)
		}
	}
	y := n.valid(ops.Reshape(x, shape))
	switch copied, copies := zerosCopied(x.Shape(), shape); {
	case copies.Same(never):
	case n.scope.choicesLeft == 0, product(shape).Same(product(x.Shape())): // the latter takes two empty axes
		y = y.Require(copies.Not(), fmt.Sprintf("Reshape: a size in %v is 0, which ONNX reads as the extent in %v: "+
			"export the model with allowzero, or fix the size", te.Shape(shape), x.Shape()))
	default:
		n.scope.choicesLeft--
		for axis, plain := range y.Shape() {
			shape[axis] = te.Select(copies, copied[axis], plain)
		}
		y = ops.Reshape(x, shape)
	}
	n.yield(y)
}

// shapeFromData works out what each 0 and −1 stands for before the extents are read back.
func (n *node) shapeFromData(from, to te.Shape) te.Shape {
	if !n.flag("allowzero") {
		for axis, extent := range to[:min(len(from), len(to))] {
			if is(extent, 0) || !isSize(extent) {
				to[axis] = te.Select(extent.Eq(zero), from[axis], extent)
			}
		}
	}
	shape, hasFree := slices.Clone(to), slices.ContainsFunc(to, func(extent te.Expr) bool { return is(extent, -1) })
	for axis, extent := range to {
		if !hasFree && !isSize(extent) {
			rest := product(slices.Concat(to[:axis], to[axis+1:]))
			extent = te.Select(extent.Eq(one.Neg()).And(rest.Gt(zero)), product(from).FloorDiv(rest.Max(one)), extent)
		}
		shape[axis] = n.measure(extent)
	}
	return shape
}

// zerosCopied returns the shape that to stands for when a symbolic size in it turns out as 0, and so copies from's extent.
// The condition holds if that changes an extent, and leaves room for just the input's elements.
func zerosCopied(from, to te.Shape) (copied te.Shape, condition te.Expr) {
	copied, condition = slices.Clone(to), never
	for axis, extent := range to[:min(len(from), len(to))] {
		isFactor, isNoLess := from[axis].FloorDiv(extent).Mul(extent).Same(from[axis]), extent.Lt(from[axis]).Same(never)
		if !isFactor && !isNoLess { // either way, it is 0 only when what it copies is
			copied[axis] = te.Select(extent.Eq(zero), from[axis], extent)
			condition = condition.Or(extent.Eq(zero).And(from[axis].Ne(zero)))
		}
	}
	if condition.Same(never) {
		return copied, condition
	}
	if free := slices.IndexFunc(to, func(extent te.Expr) bool { return is(extent, -1) }); free >= 0 {
		rest := product(slices.Concat(copied[:free], copied[free+1:]))
		copied[free], condition = product(from).FloorDiv(rest), condition.And(rest.Ne(zero))
	}
	return copied, condition.And(product(copied).Eq(product(from)))
}
