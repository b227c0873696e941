package cpu

import (
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// oftenHasOneRow reports whether M is symbolic and likely to be 1: it is typically so, or it is a single size that meets
// weights, as a batch or a decoder's tokens do.
func (p *product) oftenHasOneRow() bool {
	likely := p.lowerer.typical(p.m) == 1 || p.m.Op == ir.OpSize && p.B.IsConstant() && len(p.Slides()) == 0
	return p.m.HasSize() && p.m.Min <= 1 && p.tileDot == nil && likely
}

// oneRowPanels is how many panels of B one row reads side by side. More arrive more slowly from the second cache.
const oneRowPanels = 4

// lowerWithOneRow gives a single row a kernel of its own. The tiles of s are for many rows: they would repeat that one,
// and be too narrow to keep B coming.
func (p *product) lowerWithOneRow(s schedule.Schedule) []*loop.Kernel {
	single := *p
	single.m = ir.Int(1)
	fitting := single.schedules()[0]
	fitting.TileN = min(fitting.TileN, oneRowPanels*panel)
	one, many := single.lower(fitting), p.lower(s)
	isOneRow := ir.Eq(p.m, single.m)
	one.OnlyWhen(isOneRow)
	many.OnlyWhen(ir.Not(isOneRow))
	many.Variant = true
	return []*loop.Kernel{one, many}
}
