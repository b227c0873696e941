package serial

import (
	"math/bits"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Leaders returns a stage that writes only the first most positions of each line of the sort t. It keeps the best so far
// in a heap whose root is the last of them.
func Leaders(t *ir.Tensor, most int64) Stage {
	length, levels := t.Shape[t.Axis], ir.Int(bits.Len64(uint64(most)))
	count := ir.Min(length, ir.Int(most))
	const stepsPerLevel = 4
	steps := ir.Add(length, ir.Mul(count, ir.Mul(levels, ir.Int(stepsPerLevel))))
	return Stage{Family: "sort", Shape: without(t.Shape, t.Axis), Steps: steps, Body: func(b *loop.Builder, index []*ir.Expr) {
		b.Output(t)
		with := func(isPacked bool) func() {
			return func() { heap{sortedLine{b, t, line(index, t.Axis), ir.Int(0), isPacked}, levels}.choose(count, length) }
		}
		b.IfElse(ir.And(ir.Bool(canPack(t)), ir.Le(length, ir.Int(1<<halfBits))), with(true), with(false))
	}}
}

// heap is a binary heap of entries, held in one line of a sort's result.
type heap struct {
	sortedLine
	levels *ir.Expr
}

// choose leaves the first count of so many positions in the line, in order.
func (h heap) choose(count, length *ir.Expr) {
	root, one := ir.Int(0), ir.Int(1)
	h.For(count, func(i *ir.Expr) { h.put(i, h.entry(i)) })
	parents := ir.FloorDiv(count, ir.Int(2))
	h.For(parents, func(i *ir.Expr) {
		place := ir.Sub(ir.Sub(parents, one), i)
		h.sink(h.get(place), place, count)
	})
	bar := h.Variable(1, h.key(h.position(h.get(root))))
	offer := func(i *ir.Expr) {
		isBehind := ir.Lt(bar, h.key(i)) // one comparison rules out most
		if h.sort.Descending {
			isBehind = ir.Lt(h.key(i), bar)
		}
		h.If(ir.Not(isBehind), func() {
			entry := h.entry(i)
			h.If(h.before(entry, h.get(root)), func() {
				h.sink(entry, root, count)
				h.Set(bar, h.key(h.position(h.get(root))))
			})
		})
	}
	// The end comes first. In a line that is already sorted, either way, the middle then changes nothing.
	tail := h.Let(ir.Max(ir.Sub(length, count), count))
	h.Range(tail, length, length, 0, offer)
	h.Range(count, tail, length, 0, offer)
	h.For(count, func(i *ir.Expr) {
		end := ir.Sub(ir.Sub(count, one), i)
		displaced, last := h.get(end), h.get(root)
		h.sink(displaced, root, end)
		h.put(end, h.position(last))
	})
}

// sink puts an entry at a place or below it, in a heap of the given size.
func (h heap) sink(entry, place, size *ir.Expr) {
	one := ir.Int(1)
	hole, child := h.Variable(1, place), h.Variable(1, ir.MulAdd(place, 2, one))
	h.For(h.levels, func(*ir.Expr) {
		h.If(ir.Lt(child, size), func() {
			left, right := h.Let(child), h.Let(ir.Min(ir.Add(child, one), ir.Sub(size, one)))
			a, b := h.get(left), h.get(right)
			isRight := h.Let(h.before(a, b))
			later, rising := h.Let(ir.Add(left, ir.Cast(ndarray.Int64, isRight))), h.Let(ir.Select(isRight, b, a))
			h.IfElse(h.before(entry, rising), func() {
				h.put(hole, rising)
				h.Set(hole, later)
				h.Set(child, ir.MulAdd(later, 2, one))
			}, func() { h.Set(child, size) })
		})
	})
	h.put(hole, entry)
}
