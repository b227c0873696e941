package matmul

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/internal/ir"
)

// plainKeyRun is how many neighbouring keys a lane has the scores of, with scalar arithmetic.
const plainKeyRun = 2

// plainAttender multiplies with scalar arithmetic. The lanes of a line divide the depth and the width of a head, so each
// takes part in every key's products, and the lines of a wave all read the same elements.
type plainAttender struct {
	*attending
	parts [][]*ir.Expr // of the lane's queries
}

func newPlainAttender(l *attending) plainAttender {
	p := plainAttender{attending: l}
	p.parts = ir.Map(l.clamped, func(row *ir.Expr) []*ir.Expr { return ir.Map(p.partOf(l.q, l.at(l.head, row, ix.Zero)), l.t.Let) })
	return p
}

// partOf returns the lane's terms of a query or a key.
func (p plainAttender) partOf(factor *ir.Expr, at ir.Bindings) []*ir.Expr {
	return p.t.Evaluate(ix.Sequence(p.layout.padded(p.depth)/p.layout.lanesPerRow, func(i int) *ir.Expr {
		return simt.Single(p.termOf(factor, at, p.position(p.slot, i)))
	})...)
}

func (p plainAttender) products(first *ir.Expr, count int, existing func(*ir.Expr) *ir.Expr) accumulator {
	products := make(accumulator, len(p.rows))
	for j := range count / p.layout.lanesPerRow {
		keys := ix.Sequence(p.layout.lanesPerRow, func(slot int) []*ir.Expr {
			return p.partOf(p.k, p.at(p.head, ix.Zero, existing(p.ownKey(first, ir.Int(slot), j))))
		})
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

func (p plainAttender) mix(weights [][]*ir.Expr, first *ir.Expr, existing func(*ir.Expr) *ir.Expr) {
	for j := range weights[0] {
		bySlot := ir.Map(weights, func(row []*ir.Expr) []*ir.Expr { return p.layout.gather(p.t, p.slot, row[j:j+1]) })
		for slot := range p.layout.lanesPerRow {
			key := p.at(p.head, ix.Zero, existing(p.ownKey(first, ir.Int(slot), j)))
			values := p.t.Evaluate(ix.Sequence(len(p.mixed[0]), func(e int) *ir.Expr { return simt.Single(p.valueAt(key, p.position(p.slot, e))) })...)
			for i, sums := range p.mixed {
				for e, sum := range sums {
					p.t.Set(sum, ir.Add(sum, ir.Mul(bySlot[i][slot], values[e])))
				}
			}
		}
	}
}

func (p plainAttender) inBands() (sums accumulator, run int) { return p.mixed, columnRun }
