// Package serial lowers the tensors whose elements depend on each other: scans, sorts and scatters.
// Each becomes stages of independent scalar work items, which any target can launch.
package serial

import (
	"math/bits"
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Stage is one kernel: Body for each item in [0, Items), in any order.
type Stage struct {
	Family string
	Items  *ir.Expr
	Steps  *ir.Expr // about how much work one item is
	When   *ir.Expr // as in loop.Kernel
	Body   func(b *loop.Builder, item *ir.Expr)
}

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
func line(shape []*ir.Expr, axis int, item *ir.Expr) func(position *ir.Expr) []*ir.Expr {
	others := ir.Unflatten(item, without(shape, axis))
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
	return Stage{Family: "scan", Items: ir.Product(without(t.Shape, t.Axis)), Steps: t.Shape[t.Axis], Body: func(b *loop.Builder, item *ir.Expr) {
		b.Output(t)
		at := line(t.Shape, t.Axis, item)
		previous := b.Variable(1, ir.Number(t.Type, 0)) // not rounded to a half type, so that long sums stay exact
		b.For(t.Shape[t.Axis], func(i *ir.Expr) {
			b.Set(previous, withEarlier(t.At(at(i)), func(position []*ir.Expr) *ir.Expr {
				if position[0] == ir.Sub(i, ir.Int(1)) {
					return previous
				}
				return ir.Load(t, at(position[0])...)
			}))
			b.Store(t, ir.Flatten(at(i), t.Shape), previous)
		})
	}}
}

// scatter copies the base, then updates it. An axis of the updates that alone decides an index of the destination
// cannot make two of them collide, so it runs in parallel.
func scatter(t *ir.Tensor) []Stage {
	var parallel, ordered []*ir.Expr
	for _, v := range t.Axes {
		if slices.Contains(t.Destination, v) {
			parallel = append(parallel, v)
		} else {
			ordered = append(ordered, v)
		}
	}
	return []Stage{
		{Family: "copy", Items: t.Len(), Steps: ir.Int(1), Body: func(b *loop.Builder, item *ir.Expr) {
			b.Write(t, item, b.Read(t.Operands[0], item, ir.Bool(true)))
		}},
		{Family: "scatter", Items: ir.Product(ir.Extents(parallel)), Steps: ir.Product(ir.Extents(ordered)), Body: func(b *loop.Builder, item *ir.Expr) {
			b.Output(t)
			b.Nest(ir.Extents(ordered), func(index []*ir.Expr) {
				at := ir.Bind(ordered, index).And(parallel, ir.Unflatten(item, ir.Extents(parallel))).Rewriter()
				destination := ir.Map(t.Destination, at)
				b.Store(t, ir.Flatten(destination, t.Shape), withEarlier(at(t.Body), func([]*ir.Expr) *ir.Expr { return ir.Load(t, destination...) }))
			})
		}},
	}
}

// sort is a merge sort in which each element finds its own place, by a binary search of the neighbouring run.
// Passes come in pairs, out to a spare buffer and back, so that a pair can be skipped when the axis is short.
func sort(t *ir.Tensor) []Stage {
	length := t.Shape[t.Axis]
	stages := []Stage{{Family: "sort", Items: t.Len(), Steps: ir.Int(1), Body: func(b *loop.Builder, item *ir.Expr) {
		b.Store(t, item, ir.Unflatten(item, t.Shape)[t.Axis])
	}}}
	spare := loop.Buffer(t.Name, ndarray.Int64, t.Shape...)
	for pass := 0; pass < bits.Len64(uint64(max(min(length.Max, 1<<40), 1)-1)); pass += 2 {
		when := ir.Lt(ir.Int(int64(1)<<pass), length)
		stages = append(stages, merge(t, t, spare, pass, when), merge(t, spare, t, pass+1, when))
	}
	return stages
}

func merge(t, from, to *ir.Tensor, pass int, when *ir.Expr) Stage {
	keys, length := t.Operands[0], t.Shape[t.Axis]
	// As sizes, these are parameters, and one kernel serves every pass along a symbolic axis.
	width, steps := ir.Min(length, ir.Int(int64(1)<<pass)), ir.Min(length, ir.Int(pass+1))
	precedes := func(a, b *ir.Expr) *ir.Expr {
		if t.Descending {
			a, b = b, a
		}
		return ir.Or(ir.Lt(a, b), ir.And(ir.Eq(a, a), ir.Not(ir.Eq(b, b))))
	}
	return Stage{Family: "sort", Items: t.Len(), Steps: steps, When: when, Body: func(b *loop.Builder, item *ir.Expr) {
		index := ir.Unflatten(item, t.Shape)
		at := func(position *ir.Expr) []*ir.Expr {
			return slices.Replace(slices.Clone(index), t.Axis, t.Axis+1, position)
		}
		size, i := b.Let(width), b.Let(index[t.Axis])
		run := ir.FloorDiv(i, size)
		neighbour := ir.Binary(ir.OpXor, run, ir.Int(1))
		start := b.Let(ir.Min(ir.Mul(neighbour, size), length))
		low, high := b.Variable(1, start), b.Variable(1, ir.Min(ir.Add(start, size), length))
		element := b.Let(ir.Load(from, index...))
		key := b.Let(ir.Load(keys, at(element)...))
		b.For(steps, func(*ir.Expr) {
			b.If(ir.Lt(low, high), func() {
				middle := b.Let(ir.Binary(ir.OpShr, ir.Add(low, high), ir.Int(1)))
				other := ir.Load(keys, at(ir.Load(from, at(middle)...))...)
				// Among equals, those of the earlier run go first.
				before := b.Let(ir.Or(precedes(other, key), ir.And(ir.Lt(neighbour, run), ir.Not(precedes(key, other)))))
				b.Set(low, ir.Select(before, ir.Add(middle, ir.Int(1)), low))
				b.Set(high, ir.Select(before, high, middle))
			})
		})
		place := ir.Add(ir.Mul(ir.Min(run, neighbour), size), ir.Add(ir.Mod(i, size), ir.Sub(low, start)))
		b.Store(to, ir.Flatten(at(place), t.Shape), element)
	}}
}
