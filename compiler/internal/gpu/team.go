package gpu

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// team is the threads that share a row: size of them, spacing apart.
type team struct {
	t             *simt.Thread
	gpu           *target.GPU
	size, spacing int
	used          int // bytes of shared memory. Each pass takes more, which spares it a second barrier
}

// combine leaves every thread of the team with the reduction over all of them.
func (m *team) combine(total *loop.Accumulator) {
	state := []*ir.Expr{total.Value}
	if total.Position != nil {
		state = append(state, total.Position)
	}
	merge := func(other []*ir.Expr) { total.AddInAnyOrder(other[0], ix.Last(other)) }
	span := m.size * m.spacing
	for bits := m.spacing; bits < min(span, m.gpu.Wave); bits *= 2 {
		merge(ir.Map(state, func(x *ir.Expr) *ir.Expr { return m.t.ShuffleXor(x, bits) }))
	}
	apart := max(m.spacing, m.gpu.Wave)
	if span <= apart {
		return
	}

	// One lane in each wave speaks for it.
	itemBytes := m.t.Kernel().Block[0] / apart * m.spacing * simt.SlotBytes
	place := func(item int, wave *ir.Expr) *ir.Expr {
		slot := ir.MulAdd(wave, m.spacing, ix.Mod(m.t.ID, m.spacing))
		return ix.Plus(ix.Times(slot, simt.SlotBytes), m.used+item*itemBytes)
	}
	if m.used+len(state)*itemBytes > m.gpu.SharedPerBlock/2 {
		m.t.Do(loop.Barrier, 0)
		m.used = 0
	}
	m.t.UseShared(m.used + len(state)*itemBytes)
	m.t.When(ir.Lt(ix.Mod(m.t.ID, apart), ir.Int(m.spacing)), func() {
		for item, x := range state {
			m.t.StoreShared(place(item, ix.Over(m.t.ID, apart)), simt.AsWords(x))
		}
	})
	m.t.Do(loop.Barrier, 0)
	for i := range span / apart {
		wave := ir.MulAdd(ix.Over(m.t.ID, span), span/apart, ir.Int(i))
		other := ix.Sequence(len(state), func(item int) *ir.Expr {
			return simt.FromWords(state[item].Type, m.t.LoadShared(place(item, wave), len(simt.AsWords(state[item]))))
		})
		if i > 0 {
			merge(other)
			continue
		}
		for item, x := range state {
			m.t.Set(x, other[item])
		}
	}
	m.used += len(state) * itemBytes
}
