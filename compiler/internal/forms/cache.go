package forms

import (
	"slices"

	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/internal/ir"
)

// capacity is the number of tokens that a form's caches have room for.
var capacity = ir.Size("cache_capacity")

// cache is an input, and the tensor that has its rows and then the new tokens', along the last axis but one.
type cache struct {
	past, joined *ir.Tensor
	output       int
	axis         int
	start        *ir.Expr // where the new rows begin
	token, fresh *ir.Expr // an axis over them, and their elements in terms of it and joined's other axes
}

func (c cache) length() *ir.Expr { return c.past.Shape[c.axis] }

// cachesOf returns nil unless fn only appends to each of its caches, which are of one length, and reads them in no other way.
func cachesOf(fn *ir.Func, tokens *ir.Expr) (caches []cache) {
	for _, past := range fn.Inputs {
		name, isCache := decoder.PresentOf(past.Name)
		if !isCache {
			continue
		}
		present := named(fn.Outputs, name)
		if present == nil {
			return nil
		}
		c := cache{past: past, joined: withoutAliases(present), output: slices.Index(fn.Outputs, present), axis: len(past.Shape) - 2}
		if !c.findNewRows(tokens) || len(caches) > 0 && c.length() != caches[0].length() {
			return nil
		}
		caches = append(caches, c)
	}
	if caches == nil || readsPastElsewhere(fn, caches) {
		return nil
	}
	return caches
}

func withoutAliases(t *ir.Tensor) *ir.Tensor {
	for t.Aliased() != nil {
		t = t.Aliased()
	}
	return t
}

// findNewRows knows a concatenation, and rows that are written at a position from data with zeros after them.
func (c *cache) findNewRows(tokens *ir.Expr) bool {
	t := c.joined
	if c.axis < 0 || c.length().Op != ir.OpSize || t.Kind != ir.Compute || t.Type != c.past.Type || len(t.Shape) != len(c.past.Shape) ||
		t.Body.Op != ir.OpSelect || t.Body.Args[0].Op != ir.OpLt || !c.isPast(t.Body.Args[1]) {
		return false
	}
	for axis, extent := range c.past.Shape {
		if axis != c.axis && (extent.Op != ir.OpConst || extent != t.Shape[axis]) {
			return false
		}
	}
	position, offset, limit, later := t.Axes[c.axis], t.Body.Args[0].Args[0], t.Body.Args[0].Args[1], t.Body.Args[2]
	c.token = ir.NewAxis("token", tokens)
	switch {
	case offset == position && limit == c.length() && t.Shape[c.axis] == ir.Add(limit, tokens):
		c.start, c.fresh = limit, ir.Substitute(later, ir.Bindings{position: ir.Add(limit, c.token)})
	case limit.Is(0) && later.Op == ir.OpSelect && later.Args[0] == ir.Lt(offset, tokens) && later.Args[2].Is(0):
		c.start = ir.Sub(position, offset)
		c.fresh = ir.Substitute(later.Args[1], ir.Bindings{offset: c.token})
	default:
		return false
	}
	return len(c.start.Free()) == 0 && !c.fresh.Uses(position)
}

// isPast reports whether e is the element of past at joined's own index, perhaps with zeros beyond its end.
func (c *cache) isPast(e *ir.Expr) bool {
	if e.Op == ir.OpSelect && e.Args[0] == ir.Lt(c.joined.Axes[c.axis], c.length()) && e.Args[2].Is(0) {
		e = e.Args[1]
	}
	return e.Op == ir.OpLoad && withoutAliases(e.Tensor) == c.past && slices.Equal(e.Args, ir.Map(c.joined.Axes, (*ir.Expr).Settled))
}

func readsPastElsewhere(fn *ir.Func, caches []cache) bool {
	needed, isPast := map[*ir.Tensor][]*ir.Expr{}, map[*ir.Tensor]bool{} // by each joined tensor, once it is a scatter
	for _, c := range caches {
		needed[c.joined], isPast[c.past] = ir.Find(ir.OpLoad, c.start, c.fresh), true
	}
	needs := func(t *ir.Tensor) []*ir.Tensor {
		if loads, isJoined := needed[t]; isJoined {
			return ir.Map(loads, func(load *ir.Expr) *ir.Tensor { return load.Tensor })
		}
		return t.Needs()
	}
	return len(needed) < len(caches) || slices.ContainsFunc(ir.SortedBy(fn.Outputs, needs), func(t *ir.Tensor) bool { return isPast[t] })
}

// inPlace gives each cache a capacity. The new rows are scattered into it, and what read the joined tensor reads its first rows.
func inPlace(fn *ir.Func, caches []cache) *ir.Func {
	result := *fn
	result.Inputs = slices.Clone(fn.Inputs)
	byJoined, rebuilt, updated := map[*ir.Tensor]cache{}, map[*ir.Tensor]*ir.Tensor{}, map[int]*ir.Tensor{}
	for _, c := range caches {
		byJoined[c.joined] = c
	}
	redirect := ir.Redirector(func(t *ir.Tensor) *ir.Tensor { return rebuilt[t] }, nil)
	result.Outputs = ir.Transform(fn.Outputs, nil, func(original, t *ir.Tensor) *ir.Tensor {
		if c, isJoined := byJoined[original]; isJoined {
			roomy := ir.Seal(ir.Tensor{Kind: ir.Input, Name: c.past.Name, Type: t.Type, Shape: replaced(t.Shape, c.axis, capacity)})
			result.Inputs[slices.Index(fn.Inputs, c.past)] = roomy
			updated[c.output] = c.scatter(fn.Outputs[c.output].Name, roomy, redirect)
			first := *ir.NewCompute(t.Name, t.Shape, func(index []*ir.Expr) *ir.Expr { return ir.Load(updated[c.output], index...) })
			first.Guards = t.Guards
			t = ir.Seal(first)
		}
		rebuilt[original] = t
		return t
	})
	for output, t := range updated {
		result.Outputs[output] = t
	}
	return &result
}

func (c cache) scatter(name string, base *ir.Tensor, redirect func(*ir.Expr) *ir.Expr) *ir.Tensor {
	axes := replaced(c.joined.Axes, c.axis, c.token)
	destination := replaced(ir.Map(axes, (*ir.Expr).Settled), c.axis, ir.Add(redirect(c.start), c.token))
	return ir.Seal(ir.Tensor{
		Kind: ir.Scatter, Name: name, Type: base.Type, Shape: base.Shape, Operands: []*ir.Tensor{base},
		Axes: axes, Destination: destination, Body: redirect(c.fresh),
	})
}

// isCache reports whether t is what inPlace made of one.
func isCache(t *ir.Tensor) bool { return t.Kind == ir.Scatter && slices.Contains(t.Shape, capacity) }
