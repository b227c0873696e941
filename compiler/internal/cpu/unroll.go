package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// Limits on unrolling, which keep kernels quick to compile.
const (
	maxChoices  = 8   // values of one axis
	maxStores   = 36  // in one nest
	maxTaps     = 49  // of one reduction
	maxUnrolled = 500 // cycles of a body
)

// unrollChoices unrolls an outer axis v on which the value is chosen by v == c or v%m == c. The choices disappear,
// and the stores share what they have in common.
func (n *nest) unrollChoices() {
	for _, choice := range ir.Find(ir.OpEq, n.values()...) {
		v, period := choice.Args[0], choice.Args[0].Extent
		if v.Op == ir.OpMod {
			v, period = v.Args[0], v.Args[1]
		}
		at := slices.Index(n.axes[:len(n.axes)-1], v)
		if at < 0 || choice.Args[1].Op != ir.OpConst || period.Op != ir.OpConst || period.Min < 2 || period.Min > maxChoices ||
			len(n.stores)*int(period.Min) > maxStores {
			continue
		}
		outer := ir.NewAxis("i", ir.CeilDiv(v.Extent, period))
		var stores []store
		for i := range period.Min {
			position := ir.Add(ir.Mul(outer, period), ir.Int(i))
			substitute := ir.Bindings{v: position}.Rewriter()
			for _, s := range n.stores {
				if s = s.with(substitute); i > 0 {
					s.holds = ir.And(s.holds, ir.Lt(position, v.Extent))
				}
				stores = append(stores, s)
			}
		}
		if n.axes[at], n.stores = outer, stores; outer.Extent.Is(1) {
			n.axes = slices.Delete(n.axes, at, at+1)
		}
	}
}

// unrollReductions writes out the short ones, and reports whether there were any.
func (l *Lowerer) unrollReductions(n *nest) (unrolled bool) {
	if l.cycles(n.values()...) > maxUnrolled {
		return false
	}
	n.rewrite(ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		if !e.HasReduce() {
			return e
		}
		if e.Op != ir.OpReduce || e.Reducer().CarriesIndex() {
			return nil
		}
		if taps, fixed := family.Size(e.Args[1:]).Int(); !fixed || taps > maxTaps {
			return nil
		}
		unrolled = true
		return rewrite(ir.Unroll(e))
	}))
	return unrolled
}

// slidingAxis returns the innermost axis but the last along which a window slides, or nil.
func (n *nest) slidingAxis() *ir.Expr {
	for _, v := range slices.Backward(n.axes[:len(n.axes)-1]) {
		for _, reduce := range ir.Find(ir.OpReduce, n.values()...) {
			for _, load := range ir.Find(ir.OpLoad, reduce) {
				if slices.ContainsFunc(load.Args, func(index *ir.Expr) bool { return index.Uses(v) && index.Uses(reduce.Args[1:]...) }) {
					return v
				}
			}
		}
	}
	return nil
}

// jamWidth returns how many neighbouring windows to compute together, preferring a number that divides the extent.
func (l *Lowerer) jamWidth(extent *ir.Expr, cycles int) int {
	most := int(min(int64(max(maxUnrolled/max(cycles, 1), 1)), extent.Max))
	for _, width := range []int{4, 7, 5, 6, 3} {
		if width <= most && ir.Mod(extent, ir.Int(width)).Is(0) {
			return width
		}
	}
	return min(most, 4)
}
