package forms

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/ir"
)

// scaled is a view of a cache, times a number.
type scaled struct {
	view   *ir.Tensor
	factor *ir.Expr // nil for 1
}

// withScalesOutside moves a number that multiplies a whole cache to the sums that read it. PyTorch exports attention with
// its scale on the keys, which would copy them all at each step.
func withScalesOutside(fn *ir.Func) *ir.Func {
	known := map[*ir.Tensor]scaled{}
	return fn.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		switch {
		case isCache(t):
			known[t] = scaled{view: t}
		case t.Kind != ir.Compute || len(t.Schedules) > 0:
		case t.Body.HasReduce():
			return passes.WithBody(t, outside(t.Body, known))
		default:
			load, factor := asScaledLoad(t.Body)
			if load == nil || known[load.Tensor].view == nil || factor != nil && known[load.Tensor].factor != nil {
				break
			}
			source := known[load.Tensor]
			if factor == nil {
				factor = source.factor
			}
			known[t] = scaled{passes.WithBody(t, ir.Load(source.view, load.Args...)), factor}
		}
		return t
	})
}

// asScaledLoad takes e apart if it is a load, or a load times what is the same for all elements.
func asScaledLoad(e *ir.Expr) (load, factor *ir.Expr) {
	if e.Op == ir.OpLoad {
		return e, nil
	}
	for i := 0; e.Op == ir.OpMul && i < 2; i++ {
		if load, factor = e.Args[i], e.Args[1-i]; load.Op == ir.OpLoad && len(load.Free()) > 0 && len(factor.Free()) == 0 {
			return load, factor
		}
	}
	return nil, nil
}

func outside(body *ir.Expr, known map[*ir.Tensor]scaled) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		a, b, isProduct := family.Factors(e)
		if !isProduct {
			return nil
		}
		for _, operand := range []*ir.Expr{a, b} {
			operand = uncast(operand)
			if source := known[operand.Tensor]; operand.Op == ir.OpLoad && source.factor != nil && operand.Type.IsFloat() && !readsBoth(a, b, operand) {
				unscaled := ir.Substitute(e, ir.Bindings{operand: ir.Load(source.view, operand.Args...)})
				return ir.Mul(unscaled, ir.Cast(e.Type, source.factor))
			}
		}
		return nil
	})(body)
}

func readsBoth(a, b, load *ir.Expr) bool {
	return slices.Contains(ir.Find(ir.OpLoad, a), load) && slices.Contains(ir.Find(ir.OpLoad, b), load)
}
