// Package serial lowers the tensors whose elements depend on each other: scans, sorts and scatters.
// Each becomes stages of independent work items, which any target can launch.
package serial

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// Stage is one kernel: Body for each index of Shape, in any order.
type Stage struct {
	Family string
	Shape  []*ir.Expr
	Steps  *ir.Expr // about how much work one item is
	When   *ir.Expr // as in loop.Kernel
	// Adjacent says that items along the last axis write consecutive elements, and may be the lanes of a vector.
	Adjacent bool
	Body     func(b *loop.Builder, index []*ir.Expr)
}

// Copy is the family of the stage that begins a scatter.
const Copy = "copy"

// Stages returns the kernels, in order, of a scan, a sort or a scatter.
func Stages(t *ir.Tensor) []Stage {
	switch t.Kind {
	case ir.Scan:
		return []Stage{scan(t)}
	case ir.Sort:
		return sort(t)
	}
	return scatter(t)
}

func without(sizes []*ir.Expr, axis int) []*ir.Expr {
	return slices.Delete(slices.Clone(sizes), axis, axis+1)
}

// line returns the index of each position along an axis, for one choice of the other axes.
func line(others []*ir.Expr, axis int) func(position *ir.Expr) []*ir.Expr {
	return func(position *ir.Expr) []*ir.Expr { return slices.Insert(slices.Clone(others), axis, position) }
}

func withEarlier(e *ir.Expr, read func(position []*ir.Expr) *ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if e.Op != ir.OpEarlier {
			return nil
		}
		return read(ir.Map(e.Args, rewrite))
	})(e)
}

func scan(t *ir.Tensor) Stage {
	lines, adjacent := without(t.Shape, t.Axis), t.Axis < len(t.Shape)-1
	return Stage{Family: "scan", Shape: lines, Steps: t.Shape[t.Axis], Adjacent: adjacent, Body: func(b *loop.Builder, index []*ir.Expr) {
		b.Output(t)
		previous := b.Variable(b.Lanes(), ir.Number(t.Type, 0)) // not rounded to a half type, so that long sums stay exact
		b.For(t.Shape[t.Axis], func(i *ir.Expr) {
			element, offset := ScanStep(t, index, i, previous)
			b.Set(previous, element)
			b.Store(t, offset, previous)
		})
	}}
}

// ScanStep returns the ith element of the line of a scan that the other axes choose, and its offset. previous,
// unless it is nil, holds the element before.
func ScanStep(t *ir.Tensor, others []*ir.Expr, i, previous *ir.Expr) (element, offset *ir.Expr) {
	at := line(others, t.Axis)
	return withEarlier(t.At(at(i)), func(position []*ir.Expr) *ir.Expr {
		if previous != nil && position[0] == ir.Sub(i, ir.Int(1)) {
			return previous
		}
		return ir.Load(t, at(position[0])...)
	}), ir.Flatten(at(i), t.Shape)
}

// keepsApart reports whether an axis of the updates cannot make two of them collide. So it is if an index of the
// destination is the axis itself, or that plus an offset which only axes of the first kind decide.
func keepsApart(t *ir.Tensor, axis *ir.Expr) bool {
	indirect := slices.DeleteFunc(slices.Clone(t.Axes), func(v *ir.Expr) bool { return slices.Contains(t.Destination, v) })
	return slices.ContainsFunc(t.Destination, func(index *ir.Expr) bool {
		for index.Op == ir.OpCheck {
			index = index.Args[0]
		}
		return index.Uses(axis) && !ir.Sub(index, axis).Uses(append(indirect, axis)...)
	})
}

// scatter copies the base, then updates it, in parallel along the axes that allow it.
func scatter(t *ir.Tensor) []Stage {
	var parallel, ordered []*ir.Expr
	for _, v := range t.Axes {
		if keepsApart(t, v) {
			parallel = append(parallel, v)
		} else {
			ordered = append(ordered, v)
		}
	}
	last := len(t.Destination) - 1
	adjacent := len(parallel) > 0 && t.Destination[last] == parallel[len(parallel)-1] &&
		!slices.ContainsFunc(t.Destination[:last], func(index *ir.Expr) bool { return index.Uses(t.Destination[last]) })
	fill := func(b *loop.Builder, index []*ir.Expr) {
		b.Write(t, index[0], b.Read(t.Operands[0], index[0], ir.Bool(true)))
	}
	update := func(b *loop.Builder, outer []*ir.Expr) {
		b.Output(t)
		b.Nest(ir.Extents(ordered), func(index []*ir.Expr) {
			at := ir.Bind(ordered, index).And(parallel, outer).Rewriter()
			destination := ir.Map(t.Destination, at)
			b.Store(t, ir.Flatten(destination, t.Shape), withEarlier(at(t.Body), func([]*ir.Expr) *ir.Expr { return ir.Load(t, destination...) }))
		})
	}
	return []Stage{
		{Family: Copy, Shape: []*ir.Expr{t.Len()}, Steps: ir.Int(1), Adjacent: true, Body: fill},
		{Family: "scatter", Shape: ir.Extents(parallel), Steps: ir.Product(ir.Extents(ordered)), Adjacent: adjacent, Body: update},
	}
}
