package passes

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// WithBody returns t with another body of the same type, or t itself if that is its own.
func WithBody(t *ir.Tensor, body *ir.Expr) *ir.Tensor {
	if body == t.Body {
		return t
	}
	changed := *t
	changed.Body = body
	return ir.Seal(changed)
}

// replacing returns t with one part of its body replaced.
func replacing(t *ir.Tensor, part, with *ir.Expr) *ir.Tensor {
	return WithBody(t, ir.Substitute(t.Body, ir.Bindings{part: with}))
}

// rewritten returns t with its expressions rewritten, and the operands that it had.
func rewritten(t *ir.Tensor, rewrite func(*ir.Expr) *ir.Expr) *ir.Tensor {
	return t.Rewritten(rewrite, func(operand *ir.Tensor) *ir.Tensor { return operand })
}

// replaceLoads returns a rewriter that puts with(load, its rewritten index) in the place of each load.
func replaceLoads(with func(load *ir.Expr, index []*ir.Expr) *ir.Expr) func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case !e.HasLoad():
			return e
		case e.Op == ir.OpLoad:
			return with(e, ir.Map(e.Args, rewrite))
		}
		return nil
	})
}

// stored returns the load of a new tensor that holds a value at each point of some axes.
func stored(name string, axes []*ir.Expr, value *ir.Expr) *ir.Expr {
	return ir.Load(ir.ComputeOver(name, axes, value), axes...)
}

// hoisted is stored for the axes that e uses, unless e is a constant or a load already.
func hoisted(name string, e *ir.Expr) *ir.Expr {
	if e.Op == ir.OpConst || e.Op == ir.OpLoad {
		return e
	}
	return stored(name, slices.Clone(e.Free()), e)
}

// folded is hoisted for an expression that can be computed at compile time, and leaves any other as it is.
func folded(name string, e *ir.Expr) *ir.Expr {
	if !family.IsConstant(e) || slices.ContainsFunc(ir.Find(ir.OpLoad, e), func(load *ir.Expr) bool { return !isInRange(load) }) {
		return e
	}
	return hoisted(name, e)
}

// isInRange reports whether a load is inside its tensor, at an index that does not come from data.
func isInRange(load *ir.Expr) bool {
	return !slices.ContainsFunc(load.Args, (*ir.Expr).HasLoad) && (ir.Facts{}).IsInside(load)
}

// isInternal reports whether only generated loads see how t is stored. A schedule written by hand counts on its layout.
func isInternal(t *ir.Tensor, readers []*ir.Tensor) bool {
	return t.Kind == ir.Compute && !t.IsConstant() &&
		!slices.ContainsFunc(readers, func(r *ir.Tensor) bool { return r == nil || r.Kind == ir.Scheduled || slices.Contains(r.Operands, t) })
}

// elementAt returns the element that a tensor had at an index, from wherever it is stored now.
type elementAt = func(index []*ir.Expr) *ir.Expr

// restore rebuilds fn with each internal tensor stored as change says. change receives the tensor as it was and
// with its reads already redirected, and returns the new one and how to read the old one's elements from it.
func restore(fn *ir.Func, change func(original, current *ir.Tensor, readers []*ir.Tensor) (*ir.Tensor, elementAt)) *ir.Func {
	readers := fn.Readers()
	rebuilt, read := map[*ir.Tensor]*ir.Tensor{}, map[*ir.Tensor]elementAt{}
	lookup := func(t *ir.Tensor) *ir.Tensor { return rebuilt[t] }
	for _, t := range ir.Sorted(fn.Outputs...) {
		rebuilt[t] = t.Rewritten(replaceLoads(func(load *ir.Expr, index []*ir.Expr) *ir.Expr {
			if at := read[load.Tensor]; at != nil {
				return at(index)
			}
			return ir.Load(rebuilt[load.Tensor], index...)
		}), lookup)
		if isInternal(t, readers[t]) {
			rebuilt[t], read[t] = change(t, rebuilt[t], readers[t])
		}
	}
	result := *fn
	result.Outputs = ir.Map(fn.Outputs, lookup)
	return &result
}

// permuted returns t stored with its axes in another order.
func permuted(t *ir.Tensor, order []int) (*ir.Tensor, elementAt) {
	changed := *t
	changed.Shape, changed.Axes = ir.Permute(t.Shape, order), ir.Permute(t.Axes, order)
	stored := ir.Seal(changed)
	return stored, func(index []*ir.Expr) *ir.Expr { return ir.Load(stored, ir.Permute(index, order)...) }
}
