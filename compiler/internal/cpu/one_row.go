package cpu

import (
	"github.com/trivet/trivet/compiler/internal/loop"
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

// lowerOneRow gives a single row a kernel of its own. Tiles for many rows would repeat that one, and be too narrow to keep B coming.
func (p *product) lowerOneRow() *loop.Kernel {
	single := *p
	single.m = ir.Int(1)
	fitting := single.schedules()[0]
	fitting.TileN = min(fitting.TileN, oneRowPanels*panel)
	return single.lower(fitting)
}
