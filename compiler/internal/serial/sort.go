package serial

import (
	"math/bits"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// precedes returns the condition that the sort t puts key a strictly before key b.
func precedes(t *ir.Tensor, a, b *ir.Expr) *ir.Expr {
	if t.Descending {
		a, b = b, a
	}
	return ir.Or(ir.Lt(a, b), ir.And(ir.Eq(a, a), ir.Not(ir.Eq(b, b))))
}

// sort is a merge sort in which each element finds its own place, by a binary search of the neighbouring run.
// Passes come in pairs, out to a spare buffer and back, so that a pair can be skipped when the axis is short.
func sort(t *ir.Tensor) []Stage {
	first := Stage{Family: "sort", Shape: t.Shape, Steps: ir.Int(1), Body: func(b *loop.Builder, index []*ir.Expr) {
		b.Store(t, ir.Flatten(index, t.Shape), index[t.Axis])
	}}
	return append([]Stage{first}, merges(t, 0)...)
}

// passesFor returns how often runs must double to cover a length.
func passesFor(length int64) int { return bits.Len64(uint64(max(length, 1) - 1)) }

// merges finishes a sort whose runs of 1<<first positions are in order.
func merges(t *ir.Tensor, first int) (stages []Stage) {
	const longestLine = 1 << 40 // more than any memory holds
	length, spare := t.Shape[t.Axis], loop.Buffer(t.Name, ndarray.Int64, t.Shape...)
	for pass := first; pass < passesFor(min(length.Max, longestLine)); pass += 2 {
		when := ir.Lt(ir.Int(int64(1)<<pass), length)
		stages = append(stages, merge(t, t, spare, pass, when), merge(t, spare, t, pass+1, when))
	}
	return stages
}

func merge(t, from, to *ir.Tensor, pass int, when *ir.Expr) Stage {
	keys, length := t.Operands[0], t.Shape[t.Axis]
	// As sizes, these are parameters, and one kernel serves every pass along a symbolic axis.
	width, steps := ir.Min(length, ir.Int(int64(1)<<pass)), ir.Min(length, ir.Int(pass+1))
	return Stage{Family: "sort", Shape: t.Shape, Steps: steps, When: when, Body: func(b *loop.Builder, index []*ir.Expr) {
		at := line(without(index, t.Axis), t.Axis)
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
				before := b.Let(ir.Or(precedes(t, other, key), ir.And(ir.Lt(neighbour, run), ir.Not(precedes(t, key, other)))))
				b.Set(low, ir.Select(before, ir.Add(middle, ir.Int(1)), low))
				b.Set(high, ir.Select(before, high, middle))
			})
		})
		place := ir.Add(ir.Mul(ir.Min(run, neighbour), size), ir.Add(ir.Mod(i, size), ir.Sub(low, start)))
		b.Store(to, ir.Flatten(at(place), t.Shape), element)
	}}
}
