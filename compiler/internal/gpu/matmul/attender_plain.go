package matmul

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// plainKeyRun is how many neighbouring keys a lane has the scores of, with scalar arithmetic.
const plainKeyRun = 2

// plainAttender multiplies with scalar arithmetic. The lanes of a line divide the depth and the width of a head, so each
// takes part in every key's products, and all the lines of a block read the same elements. Those pass through shared
// memory, a row for each key with its value after it, while the next turn's are on their way to registers.
type plainAttender struct {
	*attending
	s        schedule.Schedule
	parts    [][]*ir.Expr // of the lane's queries
	arriving []*ir.Expr
}

func newPlainAttender(l *attending, s schedule.Schedule, firstKey *ir.Expr) plainAttender {
	p := plainAttender{attending: l, s: s}
	p.parts = ir.Map(l.clamped, func(row *ir.Expr) []*ir.Expr {
		return ir.Map(l.t.Evaluate(ix.Sequence(l.layout.padded(l.depth)/l.layout.lanesPerRow, func(i int) *ir.Expr {
			return simt.Single(l.termOf(l.q, l.at(l.head, row, ix.Zero), l.position(l.slot, i)))
		})...), l.t.Let)
	})
	p.arriving = ir.Map(p.fetch(firstKey), l.t.Mutable)
	return p
}

// stagedBytes returns the shared memory that a plain schedule takes.
func (a *attention) stagedBytes(s schedule.Schedule) int {
	l, _ := a.waveLayout(s)
	return s.TileN * (l.padded(a.depth) + l.padded(a.width)) * simt.WordBytes
}

// place returns where an element of a key's row is.
func (p plainAttender) place(key, element *ir.Expr) *ir.Expr {
	return ir.MulAdd(key, p.stagedBytes(p.s)/p.s.TileN, ix.Times(element, simt.WordBytes))
}

// eachChunk visits the thread's share of the keys, and then of the values. Threads left over repeat the last chunk.
func (p plainAttender) eachChunk(visit func(key, first *ir.Expr, isValue bool)) {
	for part, length := range []int{p.layout.padded(p.depth), p.layout.padded(p.width)} {
		perKey := length / simt.ChunkWords
		for start := 0; start < p.s.TileN*perKey; start += p.s.Threads {
			chunk := p.t.Clamp(ix.Plus(p.t.ID, start), ir.Int(p.s.TileN*perKey))
			visit(ix.Over(chunk, perKey), ix.Times(ix.Mod(chunk, perKey), simt.ChunkWords), part == 1)
		}
	}
}

// fetch starts the loads of the thread's share of TileN keys and their values.
func (p plainAttender) fetch(firstKey *ir.Expr) []*ir.Expr {
	var elements []*ir.Expr
	p.eachChunk(func(key, first *ir.Expr, isValue bool) {
		at := p.at(p.head, ix.Zero, p.t.Clamp(ir.Add(firstKey, key), p.keys))
		for i := range simt.ChunkWords {
			element := p.termOf(p.k, at, ix.Plus(first, i))
			if isValue {
				element = p.valueAt(at, ix.Plus(first, i))
			}
			elements = append(elements, ix.OrZero(ir.Lt(ix.Zero, p.keys), simt.Single(element)))
		}
	})
	return p.t.Evaluate(elements...)
}

// stage shares what has arrived, and sends for the keys from next.
func (p plainAttender) stage(next *ir.Expr) {
	t, left := p.t, p.arriving
	t.Do(loop.Barrier, 0)
	p.eachChunk(func(key, first *ir.Expr, isValue bool) {
		if isValue {
			first = ix.Plus(first, p.layout.padded(p.depth))
		}
		t.StoreShared(p.place(key, first), ir.Map(left[:simt.ChunkWords], func(x *ir.Expr) *ir.Expr { return simt.AsWords(x)[0] }))
		left = left[simt.ChunkWords:]
	})
	for i, element := range p.fetch(next) {
		t.Set(p.arriving[i], element)
	}
	t.Do(loop.Barrier, 0)
}

// staged returns the lane's count elements of the jth key of a slot, from a place in its row.
func (p plainAttender) staged(slot, j, from, count int) (elements []*ir.Expr) {
	for i := 0; i < count; i += simt.ChunkWords {
		place := p.place(p.ownKey(ix.Zero, ir.Int(slot), j), ix.Plus(p.position(p.slot, i), from))
		elements = append(elements, p.t.LoadSharedFloats(place, simt.ChunkWords)...)
	}
	return elements
}

func (p plainAttender) products(first *ir.Expr, count int, _ func(*ir.Expr) *ir.Expr) accumulator {
	p.stage(ix.Plus(first, count))
	products := make(accumulator, len(p.rows))
	for j := range count / p.layout.lanesPerRow {
		keys := ix.Sequence(p.layout.lanesPerRow, func(slot int) []*ir.Expr { return p.staged(slot, j, 0, len(p.parts[0])) })
		for i, query := range p.parts {
			products[i] = append(products[i], p.sumForOwnSlot(ir.Map(keys, func(key []*ir.Expr) *ir.Expr { return p.t.Let(dot(query, key)) })))
		}
	}
	return products
}

// sumForOwnSlot takes a part of a sum for each slot, and returns the whole of the lane's own.
func (p plainAttender) sumForOwnSlot(parts []*ir.Expr) *ir.Expr {
	for bit := len(parts) / 2; bit > 0; bit /= 2 {
		isUpper := hasBit(p.t, p.slot, bit)
		parts = ix.Sequence(bit, func(i int) *ir.Expr {
			low, high := parts[i], parts[i+bit]
			return p.t.Let(ir.Add(ir.Select(isUpper, high, low), p.t.ShuffleXor(ir.Select(isUpper, low, high), bit*p.layout.slotStride)))
		})
	}
	return parts[0]
}

func (p plainAttender) mix(weights [][]*ir.Expr, _ *ir.Expr, _ func(*ir.Expr) *ir.Expr) {
	for j := range weights[0] {
		bySlot := ir.Map(weights, func(row []*ir.Expr) []*ir.Expr { return p.layout.gather(p.t, p.slot, row[j:j+1]) })
		for slot := range p.layout.lanesPerRow {
			values := p.staged(slot, j, p.layout.padded(p.depth), len(p.mixed[0]))
			for i, sums := range p.mixed {
				for e, sum := range sums {
					p.t.Set(sum, ir.Add(sum, ir.Mul(bySlot[i][slot], values[e])))
				}
			}
		}
	}
}

func (p plainAttender) inBands() (sums accumulator, run int) { return p.mixed, columnRun }
