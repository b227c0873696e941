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
	maxTaps     = 27  // of one reduction
	maxWeights  = 16  // taps of a filter, whose weights would otherwise spill from registers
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
func (l *Lowerer) unrollReductions(n *nest, slide *ir.Expr) (unrolled bool) {
	if l.cycles(n.values()...) > maxUnrolled {
		return false
	}
	n.rewrite(ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		// Under a condition that differs between lanes each tap is a masked gather, and gcc takes minutes over a hundred.
		if !e.HasReduce() || e.Op == ir.OpSelect && !e.Args[0].HasReduce() && e.Args[0].Uses(n.inner()) {
			return e
		}
		if e.Op != ir.OpReduce || e.Reducer().CarriesIndex() {
			return nil
		}
		if taps, fixed := family.Size(e.Args[1:]).Int(); !fixed || taps > maxTaps || taps > maxWeights && slide != nil && len(ir.Find(ir.OpLoad, e)) > 1 {
			return nil
		}
		unrolled = true
		// Neighbouring windows of a pool have whole lines in common, if those are folded first.
		if tap, others := tapAlong(e, slide); tap != nil && len(others) > 0 && len(ir.Find(ir.OpLoad, e)) == 1 {
			e = ir.Reduce(e.Reducer(), ir.Reduce(e.Reducer(), e.Args[0], others...), tap)
		}
		return rewrite(ir.Unroll(e))
	}))
	return unrolled
}

// slidingAxis returns the innermost axis but the last along which a window slides, or nil.
func (n *nest) slidingAxis() *ir.Expr {
	for _, v := range slices.Backward(n.axes[:len(n.axes)-1]) {
		for _, reduce := range ir.Find(ir.OpReduce, n.values()...) {
			if tap, _ := tapAlong(reduce, v); tap != nil {
				return v
			}
		}
	}
	return nil
}

// tapAlong returns the axis of a reduction that moves some index together with v, or nil, and its other axes.
func tapAlong(reduce, v *ir.Expr) (tap *ir.Expr, others []*ir.Expr) {
	taps := reduce.Args[1:]
	for _, load := range ir.Find(ir.OpLoad, reduce) {
		for _, index := range load.Args {
			if at := slices.IndexFunc(taps, func(tap *ir.Expr) bool { return v != nil && index.Uses(v) && index.Uses(tap) }); at >= 0 {
				return taps[at], slices.Concat(taps[:at], taps[at+1:])
			}
		}
	}
	return nil, taps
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

// loopedJamWidth is jamWidth for windows whose taps are a loop. It takes enough to keep two multipliers busy, and as evenly as it can.
func (l *Lowerer) loopedJamWidth(extent *ir.Expr) int {
	const most, mostIfSymbolic = 10, 6
	if length, fixed := extent.Int(); fixed {
		return evenShare(max(int(length), 1), min(most, l.cpu.Registers/2))
	}
	return mostIfSymbolic
}
