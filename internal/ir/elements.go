package ir

import "github.com/trivet/trivet/ndarray"

// MaxElements is the length of the longest tensor whose elements are worked out as expressions.
const MaxElements = 4096

// Elements returns the values of a small tensor as expressions of sizes, or nil if they are not.
func (t *Tensor) Elements() []*Expr {
	t.known.once.Do(func() {
		count, ok := t.Len().Int()
		if !ok || count > MaxElements || !t.IsStatic() || t.Kind != Compute && t.Kind != Constant {
			return
		}
		elements := make([]*Expr, count)
		for i := range elements {
			index := Unflatten(Int(i), t.Shape)
			if t.Kind == Constant {
				elements[i] = Load(t, index...)
			} else if elements[i] = resolve(t.At(index)); !elements[i].IsSize() {
				return
			}
			if t.Type != Arithmetic(t.Type) {
				elements[i] = Cast(t.Type, Cast(Arithmetic(t.Type), elements[i]))
			}
		}
		t.known.elements = elements
	})
	return t.known.elements
}

// resolve replaces each load at a known position with the element there.
func resolve(e *Expr) *Expr {
	return Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
		switch e.Op {
		case OpReduce:
			if n, ok := Product(Extents(e.Args[1:])).Int(); ok && n <= 64 && !e.Reducer().CarriesIndex() {
				return rewrite(Unroll(e))
			}
			return e
		case OpLoad:
			load := e.With(Map(e.Args, rewrite))
			if load.Op == OpLoad && allConstant(load.Args) {
				if at, ok := e.Tensor.position(load.Args); ok && e.Tensor.Elements() != nil {
					return e.Tensor.Elements()[at]
				}
			}
			return load
		}
		return rewriteLazily(e, rewrite)
	})(e)
}

// Terms returns the values of a small tensor as expressions of sizes and of loads, or nil if it is not small.
func (t *Tensor) Terms() []*Expr {
	const maxInlined = 64 // for each element; keeps the cost from growing with the graph
	count, ok := t.Len().Int()
	if !ok || count > MaxElements {
		return nil
	}
	terms := make([]*Expr, count)
	for i := range terms {
		inlined := 0
		terms[i] = Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
			if e.Op != OpLoad {
				return rewriteLazily(e, rewrite)
			}
			source, index := e.Tensor, Map(e.Args, rewrite)
			if !allConstant(index) {
				return Load(source, index...)
			}
			at, inside := source.position(index)
			switch {
			case inside && source.Elements() != nil:
				return source.Elements()[at]
			case inside && source.isTransparent() && inlined < maxInlined:
				inlined++
				return rewrite(source.At(index))
			}
			return Load(source, index...)
		})(Load(t, Unflatten(Int(i), t.Shape)...))
	}
	return terms
}

// isTransparent reports whether a load of t may give way to its body, with no rounding or condition lost, and no sum repeated.
func (t *Tensor) isTransparent() bool {
	return t.Kind == Compute && t.Type == Arithmetic(t.Type) && !t.Body.HasReduce() && len(t.Guards) == 0
}

// Greatest returns the largest element of a tensor that is not empty, or nil unless they are linear in its axes.
func (t *Tensor) Greatest() *Expr {
	const maxInlined = 64 // keeps the cost from growing with the graph
	if !t.IsStatic() || t.Kind != Compute {
		return nil
	}
	inlined := 0
	element := Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
		if e.Op == OpLoad && e.Tensor.Kind == Compute && inlined < maxInlined {
			inlined++
			return rewrite(e.Tensor.At(e.Args))
		}
		return nil
	})(t.Body)
	if element.Op == OpCast && element.Type == ndarray.Int32 { // as some exporters hold positions
		element = element.Args[0]
	}
	_, greatest, _ := Extremes(element)
	return greatest
}
