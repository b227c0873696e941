package matmul

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/internal/ir"
)

// hasBit returns whether a slot's number has a bit.
func hasBit(t *simt.Thread, slot *ir.Expr, bit int) *ir.Expr {
	return t.Let(ir.Eq(ix.Mod(ix.Over(slot, bit), 2), ix.One))
}

// gather returns the values of all the lanes of a line, slot by slot, given the lane's own.
func (l layout) gather(t *simt.Thread, slot *ir.Expr, values []*ir.Expr) []*ir.Expr {
	for bit := 1; bit < l.lanesPerRow; bit *= 2 {
		isUpper, joined := hasBit(t, slot, bit), make([]*ir.Expr, 2*len(values))
		for i, own := range values {
			other := t.ShuffleXor(own, bit*l.slotStride)
			joined[i], joined[len(values)+i] = t.Let(ir.Select(isUpper, other, own)), t.Let(ir.Select(isUpper, own, other))
		}
		values = joined
	}
	return values
}

// joinRun trades sums among a line's lanes until each holds neighbours, as packing B would have arranged.
func (l layout) joinRun(t *simt.Thread, slot *ir.Expr, sums []*ir.Expr) {
	for bit := 1; bit < l.lanesPerRow; bit *= 2 {
		l.exchange(t, slot, bit, l.run*bit, sums)
	}
}

// exchange swaps sums between the lanes whose slots differ in a bit: the lower lane's later ones for the upper lane's earlier ones.
func (l layout) exchange(t *simt.Thread, slot *ir.Expr, bit, apart int, sums []*ir.Expr) {
	isUpper := hasBit(t, slot, bit)
	for i := range sums {
		if i&apart == 0 {
			low, high := sums[i], sums[i+apart]
			other := t.ShuffleXor(ir.Select(isUpper, low, high), bit*l.slotStride)
			sums[i] = t.Let(ir.Select(isUpper, other, low))
			sums[i+apart] = t.Let(ir.Select(isUpper, high, other))
		}
	}
}
