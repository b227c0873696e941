package ir

import (
	"errors"
	"slices"
)

var (
	errNoFunc   = errors.New("the function is nil: make one with te.NewFunc")
	errNoTensor = errors.New("a tensor is nil: make one with te.Placeholder, te.Constant or te.Compute")
)

// Func is a computation from inputs to outputs.
type Func struct {
	Name    string
	Inputs  []*Tensor
	Outputs []*Tensor
	// Guards holds the conditions that passes have gathered from tensors, which may then disappear.
	Guards  []Guard
	Typical map[string]int64 // by size name
	// Given are the sizes that a part of a function with control flow is told, whatever its inputs' shapes.
	Given []*Expr
	// MayNotRun marks such a part that is in a branch or a loop, where reading an empty tensor is no fault until it happens.
	MayNotRun bool
	Metadata  map[string]string
}

// DefaultTypical guides the schedules of a size with no typical value of its own.
const DefaultTypical = 128

// Symbols returns the sizes that are given or that the inputs decide, in order of appearance.
func (f *Func) Symbols() []*Expr {
	symbols := slices.Clone(f.Given)
	for _, in := range f.Inputs {
		for _, dim := range in.Shape {
			if dim.Op == OpSize && !slices.Contains(symbols, dim) {
				symbols = append(symbols, dim)
			}
		}
	}
	return symbols
}

// Estimate returns the value of a size when every symbol has its typical value.
func (f *Func) Estimate(size *Expr) int64 {
	if size.Op == OpConst {
		return size.Min
	}
	return Rewriter(func(e *Expr, _ func(*Expr) *Expr) *Expr {
		if e.Op != OpSize {
			return nil
		}
		if typical, ok := f.Typical[e.Name]; ok {
			return Int(typical)
		}
		return Int(DefaultTypical)
	})(size).Min
}

// Readers returns the tensors that read each tensor. An output also has nil among them.
func (f *Func) Readers() map[*Tensor][]*Tensor {
	readers := map[*Tensor][]*Tensor{}
	for _, t := range Sorted(f.Outputs...) {
		for _, read := range t.Reads() {
			readers[read] = append(readers[read], t)
		}
	}
	for _, out := range f.Outputs {
		readers[out] = append(readers[out], nil)
	}
	return readers
}

// Transform rebuilds the graph behind the roots. Each tensor first has the bindings substituted and its reads
// redirected to the tensors already rebuilt; step then receives the original and that result, and returns the final one.
func Transform(roots []*Tensor, sizes Bindings, step func(original, current *Tensor) *Tensor) []*Tensor {
	rebuilt := map[*Tensor]*Tensor{}
	lookup := func(t *Tensor) *Tensor { return rebuilt[t] }
	redirect := Redirector(lookup, sizes)
	for _, t := range Sorted(roots...) {
		current := t.Rewritten(redirect, lookup)
		if t.Kind == Trip { // or two copies of a loop would share their carried values
			current = NewTrip(t.Name)
		}
		rebuilt[t] = step(t, current)
	}
	return Map(roots, lookup)
}

// Redirector returns a rewriter that substitutes the bindings, and makes loads and other sizes refer to other tensors.
func Redirector(to func(*Tensor) *Tensor, sizes Bindings) func(*Expr) *Expr {
	return Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
		switch {
		case !e.HasLoad() && !e.HasDataSize() && (len(sizes) == 0 || !e.HasSize()):
			return e
		case e.Op == OpSize && e.Tensor != nil && sizes[e] == nil:
			position, axis := e.Place()
			return DataSize(to(e.Tensor), position, axis)
		case e.Op == OpSize:
			return sizes[e]
		case e.Op == OpVar && rewrite(e.Extent) != e.Extent:
			return NewAxis(e.Name, rewrite(e.Extent))
		case e.Op == OpLoad:
			return Load(to(e.Tensor), Map(e.Args, rewrite)...)
		}
		return nil
	})
}

// Transformed returns f with Transform applied to its outputs.
func (f *Func) Transformed(step func(original, current *Tensor) *Tensor) *Func {
	g := *f
	g.Outputs = Transform(f.Outputs, nil, step)
	return &g
}

// Handle is the underlying type of te.Func. Converting between the two lets the compiler reach a function's nodes,
// while te exports none of them.
type Handle struct {
	fn  *Func
	err error
}

// NewHandle wraps a function, or the error that kept it from being built.
func NewHandle(fn *Func, err error) *Handle { return &Handle{fn, err} }

// Func returns what NewHandle was given.
func (h *Handle) Func() (*Func, error) {
	if h == nil || h.fn == nil && h.err == nil {
		return nil, errNoFunc
	}
	return h.fn, h.err
}

// TensorHandle is to te.Tensor what Handle is to te.Func.
type TensorHandle struct {
	tensor *Tensor
	err    error
}

// NewTensorHandle wraps a tensor, or the error that kept it from being built.
func NewTensorHandle(t *Tensor, err error) *TensorHandle { return &TensorHandle{t, err} }

// Tensor returns what NewTensorHandle was given.
func (h *TensorHandle) Tensor() (*Tensor, error) {
	if h == nil || h.tensor == nil && h.err == nil {
		return nil, errNoTensor
	}
	return h.tensor, h.err
}
