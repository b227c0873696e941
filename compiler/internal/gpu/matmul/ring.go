package matmul

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

const mbarrierBytes = 8

// ring is stages that Hopper's TMA fills in turn. Each has an mbarrier that says that it is full, and one that it is empty.
type ring struct {
	place, bytes, stages int
	mbarriers            int // the place of the first
}

func (r ring) stage(n *ir.Expr) *ir.Expr {
	return ix.Plus(ix.Times(ix.Mod(n, r.stages), r.bytes), r.place)
}
func (r ring) full(n *ir.Expr) *ir.Expr {
	return ix.Plus(ix.Times(ix.Mod(n, r.stages), mbarrierBytes), r.mbarriers)
}
func (r ring) empty(n *ir.Expr) *ir.Expr { return ix.Plus(r.full(n), r.stages*mbarrierBytes) }

// awaitFull waits until the nth filling has arrived.
func (r ring) awaitFull(t *simt.Thread, n *ir.Expr) {
	t.Do(loop.MbarrierWait, 0, r.full(n), ix.Mod(ix.Over(n, r.stages), 2))
}

// awaitEmpty waits until the nth may begin. In the first lap, that is for the phase before the first, which counts as ended.
func (r ring) awaitEmpty(t *simt.Thread, n *ir.Expr) {
	t.Do(loop.MbarrierWait, 0, r.empty(n), ix.Mod(ix.Plus(ix.Over(n, r.stages), 1), 2))
}

// release tells the producer that a wave has done with the nth filling, if a condition holds.
func (r ring) release(t *simt.Thread, n, cond *ir.Expr) {
	t.When(ir.And(cond, ir.Eq(t.Lane(), ix.Zero)), func() { t.Do(loop.MbarrierArrive, 0, r.empty(n)) })
}

// mbarriersBytes returns the shared memory of the mbarriers of so many stages.
func mbarriersBytes(stages int) int { return 2 * stages * mbarrierBytes }

// roundsOf returns how many of count tiles a block takes, if the blocks take them in turn.
func roundsOf(t *simt.Thread, count *ir.Expr) *ir.Expr {
	blocks := t.Kernel().Grid[0]
	return t.LetIndex(ir.CeilDiv(ir.Sub(count, t.Block), blocks), ix.Plus(ir.CeilDiv(count, blocks), 1))
}
