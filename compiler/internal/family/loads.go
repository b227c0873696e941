package family

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// Loads reports whether e loads an element of t.
func Loads(e *ir.Expr, t *ir.Tensor) bool {
	return slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return load.Tensor == t })
}

// Unguarded returns the loads and reductions that may be evaluated whichever way the selects go, outermost first.
func Unguarded(roots ...*ir.Expr) (found []*ir.Expr) {
	seen := map[*ir.Expr]bool{}
	isSafe := safety()
	var walk func(*ir.Expr)
	walk = func(e *ir.Expr) {
		if seen[e] || !e.HasLoad() && !e.HasReduce() {
			return
		}
		if seen[e] = true; e.Op == ir.OpLoad || e.Op == ir.OpReduce {
			found = append(found, e)
		}
		for i, a := range e.Args {
			if e.Op != ir.OpSelect || i == 0 || isSafe(a) {
				walk(a)
			}
		}
	}
	for _, e := range roots {
		walk(e)
	}
	return found
}

// safety returns a test of whether an expression reads in range with no select's help, as masked scores do.
func safety() (isSafe func(*ir.Expr) bool) {
	known := map[*ir.Expr]bool{}
	return func(e *ir.Expr) bool {
		safe, ok := known[e]
		if !ok {
			safe = !e.HasCheck() && e.Op != ir.OpEarlier && !slices.ContainsFunc(e.Args, func(a *ir.Expr) bool { return a.HasLoad() && !isSafe(a) })
			safe = safe && (e.Op != ir.OpLoad || (ir.Facts{}).IsInside(e))
			known[e] = safe
		}
		return safe
	}
}
