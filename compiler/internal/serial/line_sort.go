package serial

import (
	"math"
	"math/bits"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// In these stages one item sorts many elements alone, which suits few threads.

// sortedLine is one line of a sort. Its entries stand for positions. A packed one also has the position's key, in its
// high half, so that two compare as integers.
type sortedLine struct {
	*loop.Builder
	sort     *ir.Tensor
	at       func(position *ir.Expr) []*ir.Expr
	origin   *ir.Expr // the first position that entries stand for
	isPacked bool
}

const halfBits = 32

func canPack(t *ir.Tensor) bool { return t.Operands[0].Type.Size() <= halfBits/8 }

func (l sortedLine) key(position *ir.Expr) *ir.Expr {
	return ir.Load(l.sort.Operands[0], l.at(position)...)
}

func (l sortedLine) entry(position *ir.Expr) *ir.Expr {
	if !l.isPacked {
		return position
	}
	rank := ordinal(l.Let(l.key(position)))
	if l.sort.Descending {
		rank = ir.Not(rank)
	}
	return l.Let(ir.Or(ir.Binary(ir.OpShl, ir.Cast(ndarray.Int64, rank), ir.Int(halfBits)), ir.Sub(position, l.origin)))
}

// ordinal returns an int32 that orders keys of at most 32 bits. NaN is greatest, and the two zeros are equal.
func ordinal(key *ir.Expr) *ir.Expr {
	number := func(n int64) *ir.Expr { return ir.Number(ndarray.Int32, n) }
	switch {
	case key.Type == ndarray.Uint32:
		return ir.Binary(ir.OpXor, ir.Bitcast(ndarray.Int32, key), number(math.MinInt32))
	case !key.Type.IsFloat():
		return ir.Cast(ndarray.Int32, key)
	}
	word := ir.Bitcast(ndarray.Int32, ir.Cast(ndarray.Float32, key))
	sign, magnitude := ir.Binary(ir.OpShr, word, number(halfBits-1)), ir.And(word, number(math.MaxInt32))
	return ir.Select(ir.Eq(key, key), ir.Sub(ir.Binary(ir.OpXor, magnitude, sign), sign), number(math.MaxInt32))
}

func (l sortedLine) position(entry *ir.Expr) *ir.Expr {
	if !l.isPacked {
		return entry
	}
	return ir.Add(l.origin, ir.And(entry, ir.Int(1<<halfBits-1)))
}

// before orders two entries by their keys, and equals by their positions.
func (l sortedLine) before(a, b *ir.Expr) *ir.Expr {
	if l.isPacked {
		return ir.Lt(a, b)
	}
	return ir.Or(precedes(l.sort, l.key(a), l.key(b)), ir.And(ir.Lt(a, b), ir.Not(precedes(l.sort, l.key(b), l.key(a)))))
}

func (l sortedLine) get(place *ir.Expr) *ir.Expr { return l.Let(ir.Load(l.sort, l.at(place)...)) }

func (l sortedLine) put(place, entry *ir.Expr) {
	l.Store(l.sort, ir.Flatten(l.at(place), l.sort.Shape), entry)
}

// InRuns returns the stages of the sort t. Each item first sorts a run of a line, by merging in its own memory.
func InRuns(t *ir.Tensor) []Stage {
	const runBits = 18
	length, one := t.Shape[t.Axis], ir.Int(1)
	longest := ir.Min(length, ir.Int(1<<runBits))
	shape := append(without(t.Shape, t.Axis), ir.CeilDiv(length, ir.Int(1<<runBits)))
	first := Stage{Family: "sort", Shape: shape, Steps: ir.Mul(longest, ir.Int(runBits)), Body: func(b *loop.Builder, index []*ir.Expr) {
		last := len(index) - 1
		l := sortedLine{b, t, line(index[:last], t.Axis), ir.Mul(index[last], ir.Int(1<<runBits)), canPack(t)}
		count, halves := ir.Min(ir.Sub(length, l.origin), longest), b.Shared(ndarray.Int64, ir.Int(2), longest)
		b.For(count, func(i *ir.Expr) { b.Store(halves, i, l.entry(ir.Add(l.origin, i))) })
		from, width := b.Variable(1, ir.Int(0)), b.Variable(1, one)
		b.For(ir.Int(bits.Len64(uint64(max(longest.Max, 1)-1))), func(*ir.Expr) {
			b.If(ir.Lt(width, count), func() {
				source, size := b.Let(from), b.Let(width)
				b.Set(from, ir.Sub(longest, source))
				l.mergePairs(b.Point(halves, source, ir.Bool(true), nil), b.Point(halves, from, ir.Bool(true), nil), size, count)
				b.Set(width, ir.Add(size, size))
			})
		})
		sorted := b.Point(halves, from, ir.Bool(true), nil)
		b.For(count, func(i *ir.Expr) { l.put(ir.Add(l.origin, i), l.position(ir.Load(sorted, i))) })
	}}
	return append([]Stage{first}, merges(t, runBits)...)
}

// mergePairs merges each two neighbouring runs of a width. Those that do not interleave, as in a sorted line, are only copied.
func (l sortedLine) mergePairs(from, to *ir.Tensor, width, count *ir.Expr) {
	const shortestTested = 4 // shorter runs are too often in order by chance, which no branch predictor foresees
	one, both := ir.Int(1), ir.Add(width, width)
	move := func(start, end, place *ir.Expr) {
		l.Range(start, end, count, 0, func(i *ir.Expr) { l.Store(to, ir.Add(place, ir.Sub(i, start)), ir.Load(from, i)) })
	}
	l.Range(ir.Int(0), l.Let(ir.CeilDiv(count, both)), count, 0, func(pair *ir.Expr) {
		start := l.Let(ir.Mul(pair, both))
		middle, end := l.Let(ir.Min(ir.Add(start, width), count)), l.Let(ir.Min(ir.Add(start, both), count))
		isBefore := func(a, b *ir.Expr) *ir.Expr { return l.Let(l.before(l.Let(ir.Load(from, a)), l.Let(ir.Load(from, b)))) }
		last := ir.Sub(end, one)
		isInOrder, isReversed := isBefore(ir.Sub(middle, one), ir.Min(middle, last)), isBefore(last, start)
		l.IfElse(ir.And(ir.Le(ir.Int(shortestTested), width), ir.Or(isInOrder, isReversed)), func() {
			move(start, middle, l.Let(ir.Select(isReversed, ir.Add(start, ir.Sub(end, middle)), start)))
			move(middle, end, l.Let(ir.Select(isReversed, start, middle)))
		}, func() { l.merge(from, to, start, middle, end, count) })
	})
}

// merge has no branch that depends on the keys.
func (l sortedLine) merge(from, to *ir.Tensor, start, middle, end, count *ir.Expr) {
	one := ir.Int(1)
	left, right := l.Variable(1, start), l.Variable(1, middle)
	l.Range(start, end, count, 0, func(place *ir.Expr) {
		l.IfElse(ir.And(ir.Lt(left, middle), ir.Lt(right, end)), func() {
			a, b := l.Let(ir.Load(from, left)), l.Let(ir.Load(from, right))
			takesRight := l.Let(l.before(b, a))
			l.Store(to, place, ir.Select(takesRight, b, a))
			l.Set(right, ir.Add(right, ir.Cast(ndarray.Int64, takesRight)))
			l.Set(left, ir.Add(left, ir.Sub(one, ir.Cast(ndarray.Int64, takesRight))))
		}, func() { // one run is left, and what is left of the right one is in its place
			l.Store(to, place, ir.Load(from, l.Let(ir.Select(ir.Lt(left, middle), left, place))))
			l.Set(left, ir.Add(left, one))
		})
	})
}

// Leaders returns a stage that writes only the first most positions of each line of the sort t. It keeps the best so far
// in a heap whose root is the last of them.
func Leaders(t *ir.Tensor, most int64) Stage {
	length, levels := t.Shape[t.Axis], ir.Int(bits.Len64(uint64(most)))
	count := ir.Min(length, ir.Int(most))
	steps := ir.Add(length, ir.Mul(count, ir.Mul(levels, ir.Int(4))))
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
