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
	length := t.Shape[t.Axis]
	stages := []Stage{{Family: "sort", Shape: t.Shape, Steps: ir.Int(1), Body: func(b *loop.Builder, index []*ir.Expr) {
		b.Store(t, ir.Flatten(index, t.Shape), index[t.Axis])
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

// Leaders returns a stage that writes only the first most positions of each line of the sort t. One item does a whole
// line, so it suits few threads. It keeps the best so far in a heap whose root is the last of them.
func Leaders(t *ir.Tensor, most int64) Stage {
	length, levels := t.Shape[t.Axis], ir.Int(bits.Len64(uint64(most)))
	count, one := ir.Min(length, ir.Int(most)), ir.Int(1)
	steps := ir.Add(length, ir.Mul(count, ir.Mul(levels, ir.Int(4))))
	return Stage{Family: "sort", Shape: without(t.Shape, t.Axis), Steps: steps, Body: func(b *loop.Builder, index []*ir.Expr) {
		b.Output(t)
		h := heap{b, t, line(index, t.Axis), levels}
		b.For(count, func(i *ir.Expr) { h.put(i, i) })
		parents := ir.FloorDiv(count, ir.Int(2))
		b.For(parents, func(i *ir.Expr) {
			place := ir.Sub(ir.Sub(parents, one), i)
			h.sink(h.get(place), place, count)
		})
		bar := b.Variable(1, h.key(h.get(ir.Int(0))))
		b.Range(count, length, length, 0, func(i *ir.Expr) {
			b.If(precedes(t, h.key(i), bar), func() {
				h.sink(i, ir.Int(0), count)
				b.Set(bar, h.key(h.get(ir.Int(0))))
			})
		})
		b.Range(one, count, count, 0, func(i *ir.Expr) {
			end := ir.Sub(count, i)
			displaced := h.get(end)
			h.put(end, h.get(ir.Int(0)))
			h.sink(displaced, ir.Int(0), end)
		})
	}}
}

// heap is a binary heap of positions, held in one line of a sort's result.
type heap struct {
	*loop.Builder
	sort   *ir.Tensor
	at     func(position *ir.Expr) []*ir.Expr
	levels *ir.Expr
}

func (h heap) get(place *ir.Expr) *ir.Expr { return h.Let(ir.Load(h.sort, h.at(place)...)) }

func (h heap) put(place, position *ir.Expr) {
	h.Store(h.sort, ir.Flatten(h.at(place), h.sort.Shape), position)
}

func (h heap) key(position *ir.Expr) *ir.Expr { return ir.Load(h.sort.Operands[0], h.at(position)...) }

// before orders two positions by their keys, and equals by themselves.
func (h heap) before(a, b *ir.Expr) *ir.Expr {
	return ir.Or(precedes(h.sort, h.key(a), h.key(b)), ir.And(ir.Lt(a, b), ir.Not(precedes(h.sort, h.key(b), h.key(a)))))
}

// sink puts a position at a place or below it, in a heap of the given size.
func (h heap) sink(position, place, size *ir.Expr) {
	one := ir.Int(1)
	hole, child := h.Variable(1, place), h.Variable(1, ir.MulAdd(place, 2, one))
	h.For(h.levels, func(*ir.Expr) {
		h.If(ir.Lt(child, size), func() {
			left, right := h.Let(child), h.Let(ir.Min(ir.Add(child, one), ir.Sub(size, one)))
			later := h.Let(ir.Select(h.before(h.get(left), h.get(right)), right, left))
			rising := h.get(later)
			h.IfElse(h.before(position, rising), func() {
				h.put(hole, rising)
				h.Set(hole, later)
				h.Set(child, ir.MulAdd(later, 2, one))
			}, func() { h.Set(child, size) })
		})
	})
	h.put(hole, position)
}
