package passes

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
)

// FixSizes makes a constant of each size that a guard allows only one value, as the weights do an image's channels.
// It changes the function's signature to match, and so comes before all else.
func FixSizes(fn *ir.Func) *ir.Func {
	fixed, symbols := ir.Bindings{}, fn.Symbols()
	for _, t := range ir.SortedBy(fn.Outputs, (*ir.Tensor).Prerequisites) {
		for _, g := range t.Guards {
			for _, condition := range ir.Conjuncts(g.Holds) {
				symbol, value := onlySolution(condition)
				if known := fixed[symbol]; known != nil && known != value { // for the guards to report
					return fn
				} else if slices.Contains(symbols, symbol) {
					fixed[symbol] = value
				}
			}
		}
	}
	if len(fixed) == 0 {
		return fn
	}
	return WithSizes(fn, fixed)
}

// WithSizes returns fn with other values for some of its sizes, in its signature too.
func WithSizes(fn *ir.Func, sizes ir.Bindings) *ir.Func {
	all := ir.Transform(slices.Concat(fn.Inputs, fn.Outputs), sizes, func(_, t *ir.Tensor) *ir.Tensor { return t })
	result := *fn
	result.Inputs, result.Outputs = slices.Clip(all[:len(fn.Inputs)]), all[len(fn.Inputs):]
	return &result
}

// onlySolution returns the size and its value if the condition equates one with a constant, and otherwise nil.
func onlySolution(condition *ir.Expr) (symbol, value *ir.Expr) {
	if condition.Op != ir.OpEq || condition.Args[0].Op != ir.OpSize || condition.Args[1].Op != ir.OpConst {
		return nil, nil
	}
	return condition.Args[0], condition.Args[1]
}
