package passes

import "github.com/trivet/trivet/internal/ir"

// Widen keeps the intermediates of a float16 or bfloat16 function in float32, for a target that computes in float32
// anyway. Whether one overflows then does not depend on where fusion ends.
func Widen(fn *ir.Func) *ir.Func {
	wide := *fn
	wide.Outputs = ir.Widened(fn.Outputs)
	return &wide
}
