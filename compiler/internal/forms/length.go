package forms

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A form's caches no longer say by their shapes how full they are. A size can, but then each length has a table of kernels
// of its own, and no GPU graph is replayed. So a step takes a size that only bounds the length, and the length as data.

// maskLength returns the symbol for the length of the mask, or nil.
func maskLength(fn *ir.Func) *ir.Expr {
	if mask := named(fn.Inputs, decoder.Mask); mask != nil && len(mask.Shape) == 2 && mask.Shape[1].Op == ir.OpSize {
		return mask.Shape[1]
	}
	return nil
}

// withInput puts one more first, since a seed must stay last.
func withInput(fn *ir.Func, name string, dtype ndarray.DType, shape ...*ir.Expr) *ir.Func {
	result := *fn
	result.Inputs = slices.Concat([]*ir.Tensor{ir.Seal(ir.Tensor{Kind: ir.Input, Name: name, Type: dtype, Shape: shape})}, fn.Inputs)
	return &result
}

// withPastAsSize gives fn an input whose shape is the past's length.
func withPastAsSize(fn *ir.Func, past, tokens *ir.Expr) *ir.Func {
	if whole := maskLength(fn); whole != nil && whole != past && whole != tokens {
		fn = passes.WithSizes(fn, ir.Bindings{whole: ir.Add(past, tokens)})
	}
	return withInput(fn, decoder.PastRoom, ndarray.Bool, past, ir.Int(0))
}

// countsItsMask reports whether fn takes its place in the caches from data already, and no value depends on the lengths of
// the past or the mask. They may limit an index. They may also be compared with the count of new tokens: if that equals a
// bound on all the tokens, it equals them.
func countsItsMask(fn *ir.Func, caches []cache, tokens *ir.Expr) bool {
	past, whole := caches[0].length(), maskLength(fn)
	counts := whole != nil && !slices.ContainsFunc(caches, func(c cache) bool { return !c.start.HasLoad() })
	var visit func(*ir.Expr) bool
	visit = func(e *ir.Expr) bool {
		switch {
		case e.Op == ir.OpCheck:
			ir.Visit(visit, e.Args[0])
			return false
		case e == ir.Eq(tokens, whole):
			return false
		}
		counts = counts && e != past && e != whole
		return e.HasSize()
	}
	for _, t := range ir.Sorted(fn.Outputs...) {
		if counts {
			ir.Visit(visit, t.Exprs()...)
		}
	}
	return counts
}

// takesAnyLength reports whether no guard limits the past, as a table that is read at each key's position does. A bound
// that is rounded up might pass such a limit before the text does.
func takesAnyLength(fn *ir.Func, past *ir.Expr) bool {
	const pastAnyTable = 1 << 24
	checked, err := passes.Check(fn)
	long := ir.Func{Typical: map[string]int64{past.Name: pastAnyTable, capacity.Name: 2 * pastAnyTable}}
	if whole := maskLength(fn); whole != nil {
		long.Typical[whole.Name] = pastAnyTable
	}
	long.Typical[named(fn.Inputs, decoder.IDs).Shape[1].Name] = 1
	return err == nil && !slices.ContainsFunc(checked.Guards, func(g ir.Guard) bool { return long.Estimate(g.Holds) == 0 })
}

// withPastAsData returns a step in which the size past only bounds the tensors, or else the step as it is. The elements beyond
// the true length are still computed, and no reduction takes them in.
func withPastAsData(step *ir.Func, past *ir.Expr) *ir.Func {
	p := padder{past: past, keys: ir.Add(past, ir.Int(1))}
	if slices.ContainsFunc(ir.Sorted(step.Outputs...), p.isUnfit) {
		return step
	}
	step = withInput(step, decoder.PastLength, ndarray.Int64, ir.Int(1))
	p.given = ir.Load(step.Inputs[0], ir.Int(0))
	p.length = ir.Check(p.given, p.keys, "the past is longer than its room")
	return step.Transformed(func(_, t *ir.Tensor) *ir.Tensor {
		if t.Body == nil {
			return t
		}
		padded, rewrite := *t, p.rewriter()
		padded.Body, padded.Destination = rewrite(t.Body), ir.Map(t.Destination, rewrite)
		if p.mayStray(t.Body) {
			padded.Body = ir.Select(p.exists(t.Axes), padded.Body, ir.Number(padded.Body.Type, 0))
		}
		return ir.Seal(padded)
	})
}

type padder struct {
	past, keys *ir.Expr // sizes: the room for the past, and for it and the new token
	// length is the true past. given is the same with no check, which would keep a softmax from being one kernel.
	length, given *ir.Expr
}

func (p padder) isPadded(axis *ir.Expr) bool { return axis.Extent == p.keys }

// isUnfit reports whether t has another extent that depends on the past, or is of a kind that cannot be padded.
func (p padder) isUnfit(t *ir.Tensor) bool {
	hasPast := func(size *ir.Expr) bool { return slices.Contains(ir.Find(ir.OpSize, size), p.past) }
	extents := slices.Concat(t.Shape, ir.Extents(t.Axes))
	switch {
	case t.Kind == ir.Input:
		return false
	case t.Body == nil || len(t.Schedules) > 0:
		return slices.ContainsFunc(t.Sizes(), hasPast)
	case t.Kind != ir.Compute && slices.ContainsFunc(extents, hasPast):
		return true
	}
	for _, reduce := range ir.Find(ir.OpReduce, t.Exprs()...) {
		extents = append(extents, ir.Extents(reduce.Args[1:])...)
	}
	return slices.ContainsFunc(extents, func(extent *ir.Expr) bool { return extent != p.keys && hasPast(extent) })
}

// mayStray reports whether e computes an index from a padded axis, and so might be out of range beyond the true length.
func (p padder) mayStray(e *ir.Expr) (strays bool) {
	isComputed := func(index *ir.Expr) bool {
		return index.Op != ir.OpVar && slices.ContainsFunc(index.Free(), p.isPadded)
	}
	ir.Visit(func(e *ir.Expr) bool {
		strays = strays || e.Op == ir.OpLoad && slices.ContainsFunc(e.Args, isComputed) || e.Op == ir.OpCheck && isComputed(e)
		return !strays
	}, e)
	return strays
}

func (p padder) rewriter() func(*ir.Expr) *ir.Expr {
	return ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
		switch {
		case e == p.past:
			return p.length
		case e.Op != ir.OpReduce || !slices.ContainsFunc(e.Args[1:], p.isPadded):
			return nil
		}
		term, axes := rewrite(e.Args[0]), e.Args[1:]
		if weighted := p.weightedCache(term, axes); weighted != nil && e.Reducer() == ir.Sum && !p.mayStray(term) {
			return ir.Reduce(ir.Sum, weighted, axes...)
		}
		return ir.Reduce(e.Reducer(), ir.Select(p.exists(axes), term, e.Reducer().Identity(term.Type)), axes...)
	})
}

// exists tells the points of some axes that are within the true length.
func (p padder) exists(axes []*ir.Expr) *ir.Expr {
	holds := ir.Bool(true)
	for _, axis := range axes {
		if p.isPadded(axis) {
			holds = ir.And(holds, ir.Le(axis, p.given))
		}
	}
	return holds
}

// weightedCache returns a product of weights and a cache with the weights zero beyond the true length, or nil for any other
// term. A cache is finite there, so the sum needs no guard, and stays a contraction.
func (p padder) weightedCache(term *ir.Expr, axes []*ir.Expr) *ir.Expr {
	for i := 0; term.Op == ir.OpMul && len(axes) == 1 && i < 2; i++ {
		weight, value := uncast(term.Args[i]), uncast(term.Args[1-i])
		along := slices.Index(weight.Args, axes[0])
		if weight.Op != ir.OpLoad || along < 0 || weight.Tensor.Shape[along] != p.keys || !readsCache(value) {
			continue
		}
		zeroed := ir.NewCompute(weight.Tensor.Name, weight.Tensor.Shape, func(index []*ir.Expr) *ir.Expr {
			return ir.Select(p.exists(index[along:along+1]), ir.Load(weight.Tensor, index...), ir.Number(weight.Type, 0))
		})
		return ir.Substitute(term, ir.Bindings{weight: ir.Load(zeroed, weight.Args...)})
	}
	return nil
}

func uncast(e *ir.Expr) *ir.Expr {
	for e.Op == ir.OpCast && e.Type.IsFloat() && e.Args[0].Type.IsFloat() {
		e = e.Args[0]
	}
	return e
}

// readsCache reports whether e is an element of a cache, through any number of views.
func readsCache(e *ir.Expr) bool {
	for e.Op == ir.OpLoad && e.Tensor.Kind == ir.Compute {
		e = uncast(e.Tensor.Body)
	}
	return e.Op == ir.OpLoad && isCache(e.Tensor)
}
