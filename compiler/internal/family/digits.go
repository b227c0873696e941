package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Divisions returns the quotients and remainders in some expressions that depend on any of the axes.
func Divisions(axes []*ir.Expr, roots ...*ir.Expr) []*ir.Expr {
	all := slices.Concat(ir.Find(ir.OpMod, roots...), ir.Find(ir.OpFloorDiv, roots...))
	return slices.DeleteFunc(all, func(e *ir.Expr) bool { return !e.Uses(axes...) })
}

// InDigits undoes reshapes. It splits each axis that the roots divide by a size that suits into a quotient and a remainder,
// for as long as that leaves fewer divisions. It returns the new axes, and the old ones in terms of them.
func InDigits(axes, roots []*ir.Expr, suits func(division, axis *ir.Expr) bool) (digits []*ir.Expr, old ir.Bindings) {
	digits, values := slices.Clone(axes), axes
	split := func(at int, divisor *ir.Expr) bool {
		axis := digits[at]
		parts := ir.NewAxes(axis.Name, []*ir.Expr{ir.FloorDiv(axis.Extent, divisor), divisor})
		rewrite := ir.Bindings{axis: RowMajor(parts)}.Rewriter()
		rewritten := ir.Map(roots, rewrite)
		if len(Divisions(parts, rewritten...)) >= len(Divisions(digits[at:at+1], roots...)) {
			return false
		}
		digits, roots, values = slices.Replace(digits, at, at+1, parts...), rewritten, ir.Map(values, rewrite)
		return true
	}
	for at := 0; at < len(digits); {
		axis := digits[at]
		if !slices.ContainsFunc(Divisions(digits[at:at+1], roots...), func(division *ir.Expr) bool {
			d := division.Args[1]
			return d.IsIndex() && d.IsSize() && d.Min >= 0 && d != axis.Extent && ir.Mod(axis.Extent, d).Is(0) && suits(division, axis) && split(at, d)
		}) {
			at++
		}
	}
	return digits, ir.Bind(axes, values)
}
