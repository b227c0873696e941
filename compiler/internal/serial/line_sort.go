package serial

import (
	"math"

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
	length, run := t.Shape[t.Axis], ir.Int(1<<runBits)
	longest := ir.Min(length, run)
	shape := append(without(t.Shape, t.Axis), ir.CeilDiv(length, run))
	first := Stage{Family: "sort", Shape: shape, Steps: ir.Mul(longest, ir.Int(runBits)), Body: func(b *loop.Builder, index []*ir.Expr) {
		last := len(index) - 1
		l := sortedLine{b, t, line(index[:last], t.Axis), ir.Mul(index[last], run), canPack(t)}
		l.sortRun(ir.Min(ir.Sub(length, l.origin), longest), longest)
	}}
	return append([]Stage{first}, merges(t, runBits)...)
}

// sortRun sorts count positions from the origin, which are at most longest. Each pass merges one half of the memory into the other.
func (l sortedLine) sortRun(count, longest *ir.Expr) {
	halves := l.Shared(ndarray.Int64, ir.Int(2), longest)
	half := func(start *ir.Expr) *ir.Tensor { return l.Point(halves, start, ir.Bool(true), nil) }
	l.For(count, func(i *ir.Expr) { l.Store(halves, i, l.entry(ir.Add(l.origin, i))) })
	from, width := l.Variable(1, ir.Int(0)), l.Variable(1, ir.Int(1))
	l.For(ir.Int(passesFor(longest.Max)), func(*ir.Expr) {
		l.If(ir.Lt(width, count), func() {
			source, size := l.Let(from), l.Let(width)
			l.Set(from, ir.Sub(longest, source))
			l.mergePairs(half(source), half(from), size, count)
			l.Set(width, ir.Add(size, size))
		})
	})
	sorted := half(from)
	l.For(count, func(i *ir.Expr) { l.put(ir.Add(l.origin, i), l.position(ir.Load(sorted, i))) })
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
