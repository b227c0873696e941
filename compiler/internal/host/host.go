// Package host assembles a plan: it puts kernels in order, and gives each tensor a place in memory.
//
// It works back from the outputs, and lowers a tensor when a kernel turns out to read it. So a backend fuses tensors
// by never reading one, and adds a step, such as a padded copy, by reading a tensor of its own making.
package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
)

// Assembly gathers the functions of one target.
type Assembly struct {
	Plan program.Plan
	// Constants are the tensors whose bytes the plan needs, in its order.
	Constants []*ir.Tensor
	// Kernels are the distinct kernels, in order of first use.
	Kernels []Kernel

	encoder   Encoder
	constants map[*ir.Tensor]int
	twins     ir.Twins // functions over the same weights each rearrange them, and would otherwise store them once each
	symbols   map[string]bool
	templates map[*loop.Kernel]string // the symbol of each
}

// Kernel is a kernel, and the name of its code.
type Kernel struct {
	*loop.Kernel
	Symbol string
}

// Encoder makes code of kernels, and keeps it.
type Encoder interface {
	// Encode returns the symbol of a kernel's code. Kernels that do the same work have the same one.
	Encode(k *loop.Kernel) (symbol string)
}

// New starts the assembly for a target.
func New(target string, encoder Encoder) *Assembly {
	return &Assembly{
		Plan: program.Plan{Target: target}, encoder: encoder,
		constants: map[*ir.Tensor]int{}, twins: ir.NewTwins(), symbols: map[string]bool{}, templates: map[*loop.Kernel]string{},
	}
}

// Lower returns the kernels that write a tensor, in order.
type Lower func(*ir.Tensor) ([]*loop.Kernel, error)

// Add appends a function.
func (a *Assembly) Add(ctx context.Context, fn *ir.Func, lower Lower) error {
	code, err := a.assemble(ctx, fn, lower)
	a.Plan.Functions = append(a.Plan.Functions, code)
	return err
}

// AddForm gives the function that was added last a form.
func (a *Assembly) AddForm(ctx context.Context, name string, fn *ir.Func, lower Lower) error {
	code, err := a.assemble(ctx, fn, lower)
	owner := &a.Plan.Functions[len(a.Plan.Functions)-1]
	code.Name = name
	owner.Forms = append(owner.Forms, code)
	return err
}

func (a *Assembly) assemble(ctx context.Context, fn *ir.Func, lower Lower) (program.Function, error) {
	f := a.declare(fn)
	err := f.define(ctx, fn, lower)
	f.Updates = f.updates(fn)
	return f.Function, err
}

// declare begins a function with its symbols and parameters.
func (a *Assembly) declare(fn *ir.Func) *function {
	f := &function{Assembly: a, sizes: newSizes(fn.Symbols()), places: map[*ir.Tensor]program.Arg{}, begun: map[*ir.Tensor]bool{}}
	f.Name, f.Seeded = fn.Name, slices.Contains(fn.Inputs, ir.Seed)
	for _, key := range slices.Sorted(maps.Keys(fn.Metadata)) {
		f.Metadata = append(f.Metadata, program.Property{Key: key, Value: fn.Metadata[key]})
	}
	for _, symbol := range fn.Symbols() {
		f.Symbols = append(f.Symbols, program.Symbol{Name: symbol.Name, Typical: fn.Estimate(symbol)})
	}
	f.Inputs, f.Outputs = f.params(program.ArgInput, fn.Inputs), f.params(program.ArgOutput, fn.Outputs)
	return f
}

// define adds the guards and the steps.
func (f *function) define(ctx context.Context, fn *ir.Func, lower Lower) error {
	f.lower = lower
	for _, g := range fn.Guards {
		f.Guards = append(f.Guards, program.Guard{Holds: f.sizes.of(g.Holds), Message: g.Message})
	}
	for _, out := range fn.Outputs {
		if err := f.compute(ctx, out); err != nil {
			return err
		}
	}
	f.flush()
	f.skipNeedless()
	f.Sizes = f.sizes.ops
	return f.sizes.err
}

type function struct {
	*Assembly
	program.Function
	lower   Lower
	sizes   *sizes
	places  map[*ir.Tensor]program.Arg
	begun   map[*ir.Tensor]bool
	waiting []work

	uses         []use      // by step
	scratchBytes []*ir.Expr // by buffer
}

func (f *function) params(kind program.ArgKind, tensors []*ir.Tensor) []program.Param {
	params := make([]program.Param, len(tensors))
	for i, t := range tensors {
		params[i] = program.Param{Name: t.Name, DType: t.Type, Shape: ir.Map(t.Shape, f.sizes.of)}
		f.places[t] = program.Arg{Kind: kind, Index: i}
	}
	return params
}

// compute appends the steps that write t, after those of what they read.
func (f *function) compute(ctx context.Context, t *ir.Tensor) error {
	isOutput := f.places[t].Kind == program.ArgOutput
	if f.begun[t] || t.Kind == ir.Input || t.IsConstant() && !isOutput || t.Len().Is(0) {
		return nil
	}
	f.begun[t] = true
	if err := ctx.Err(); err != nil {
		return err
	}
	var kernels []*loop.Kernel
	var reads []*ir.Tensor
	if t.Kind != ir.Scheduled { // which may compute its operands as it stages them
		reads = slices.Clone(t.Operands)
	}
	if t.Kind != ir.Extern {
		var err error
		if kernels, err = f.lower(t); err != nil {
			return fmt.Errorf("lower %q: %w", t.Name, err)
		}
	}
	for _, k := range kernels {
		reads = append(reads, tensorsOf(k)...)
	}
	for _, read := range reads {
		if err := f.compute(ctx, read); err != nil {
			return err
		}
	}
	if t.Kind == ir.Extern {
		f.flush()
		f.call(t)
	}
	for i, k := range kernels {
		variant := cmp.Or(k.When, ir.Bool(true))
		k.When = ir.And(ir.Lt(ir.Int(0), t.Len()), variant)
		f.queue(work{tensor: t, kernel: k, variant: variant, isCredited: i == 0 || k.Variant})
	}
	return nil
}

func tensorsOf(k *loop.Kernel) (tensors []*ir.Tensor) {
	for _, p := range k.Params {
		if p.Tensor != nil && !slices.Contains(tensors, p.Tensor) {
			tensors = append(tensors, p.Tensor)
		}
	}
	if k.Overwrites != nil {
		tensors = append(tensors, k.Overwrites)
	}
	return tensors
}

// buffer returns where t is, and keeps it there until the step being added.
func (f *function) buffer(t *ir.Tensor) program.Arg {
	place, known := f.places[t]
	switch {
	case known:
	case t.IsConstant():
		original := f.twins.First(t)
		if _, stored := f.constants[original]; !stored {
			f.constants[original], f.Constants = len(f.Constants), append(f.Constants, original)
		}
		place = program.Arg{Kind: program.ArgConstant, Index: f.constants[original]}
	default:
		place = program.Arg{Kind: program.ArgScratch, Index: len(f.Scratch)}
		f.Scratch = append(f.Scratch, program.Scratch{Bytes: f.sizes.of(bytesOf(t)), First: len(f.Steps)})
		f.scratchBytes = append(f.scratchBytes, bytesOf(t))
	}
	if f.places[t] = place; place.Kind == program.ArgScratch {
		f.Scratch[place.Index].Last = len(f.Steps)
	}
	return place
}
