package host

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
)

// launch appends the step of a kernel, which does some work.
func (f *function) launch(k *loop.Kernel, does ...work) {
	t, symbol := does[0].tensor, f.symbolOf(k)
	if !f.symbols[symbol] {
		if err := k.Verify(); err != nil {
			panic(fmt.Sprintf("the kernel of %q is malformed: %v", t.Name, err))
		}
		f.symbols[symbol], f.Kernels = true, append(f.Kernels, Kernel{k, symbol})
	}
	step := program.Step{Name: symbol, When: f.sizes.of(k.When), Block: k.Block, Local: f.sizes.of(cmp.Or(k.Local, ir.Int(0))), Overlap: k.Overlap}
	for axis, blocks := range k.Grid {
		step.Grid[axis] = f.sizes.of(blocks)
	}
	if k.Overwrites != nil {
		f.places[t] = f.buffer(k.Overwrites)
	}
	step.Args = ir.Map(k.Params, f.argument)
	var computed []*ir.Tensor
	for _, w := range does {
		computed = append(append(computed, w.kernel.Absorbed...), w.tensor)
	}
	f.describe(&step, computed, tensorsOf(k))
	if !does[0].isCredited {
		step.Flops = f.sizes.constant(0)
	}
	u := use{when: cmp.Or(k.When, ir.Bool(true))}
	for _, w := range does {
		u.variant = either(u.variant, w.variant)
	}
	for i, p := range k.Params {
		u.add(step.Args[i], p.Memory != nil && p.Memory.Written)
	}
	f.Steps, f.uses = append(f.Steps, step), append(f.uses, u)
}

func (a *Assembly) symbolOf(k *loop.Kernel) string {
	if k.Template == nil {
		return a.encoder.Encode(k)
	}
	if a.templates[k.Template] == "" {
		a.templates[k.Template] = a.encoder.Encode(k.Template)
	}
	return a.templates[k.Template]
}

func (f *function) argument(p loop.Param) program.Arg {
	switch {
	case p.Map != nil:
		m := p.Map
		return program.Arg{Kind: program.ArgTensorMap, Map: &program.TensorMap{
			Buffer: f.buffer(p.Tensor), Offset: f.sizes.of(cmp.Or(m.Offset, ir.Int(0))), DType: p.Tensor.Type,
			Dims: ir.Map(m.Dims, f.sizes.of), Strides: ir.Map(m.Strides, f.sizes.of),
			Box: m.Box, Steps: m.Steps, Swizzle: m.Swizzle, Lower: m.Lower, Upper: m.Upper,
		}}
	case p.Tensor != nil:
		return f.buffer(p.Tensor)
	case p.Size != nil:
		return f.size(p.Size)
	case p.Status:
		return program.Arg{Kind: program.ArgStatus}
	}
	if !slices.Contains(f.Faults, p.Fault) {
		f.Faults = append(f.Faults, p.Fault)
	}
	return f.size(ir.Int(slices.Index(f.Faults, p.Fault) + 1))
}

func (f *function) size(e *ir.Expr) program.Arg {
	return program.Arg{Kind: program.ArgSize, Index: int(f.sizes.of(e))}
}

func (f *function) call(t *ir.Tensor) {
	array := func(t *ir.Tensor) program.Arg {
		arg := f.buffer(t)
		arg.DType, arg.Shape = t.Type, ir.Map(t.Shape, f.sizes.of)
		return arg
	}
	step := program.Step{Name: t.Function, Extern: true, Local: f.sizes.constant(0)}
	step.Args = ir.Map(t.Args, func(arg ir.ExternArg) program.Arg {
		switch arg.Kind {
		case ir.ArgOperand:
			return array(t.Operands[arg.Operand])
		case ir.ArgResult:
			return array(t)
		case ir.ArgText:
			return program.Arg{Kind: program.ArgString, Text: arg.Text}
		}
		if x, isFloat := arg.Scalar.Float(); isFloat {
			return program.Arg{Kind: program.ArgFloat, Float: x}
		}
		return f.size(arg.Scalar)
	})
	f.describe(&step, []*ir.Tensor{t}, append(slices.Clone(t.Operands), t))
	u := use{variant: ir.Bool(true), isEssential: true}
	for _, arg := range step.Args {
		u.add(arg, true)
	}
	f.Steps, f.uses = append(f.Steps, step), append(f.uses, u)
}

// describe fills in what a profile shows.
func (f *function) describe(step *program.Step, computed, touched []*ir.Tensor) {
	operations, bytes := ir.Int(0), ir.Int(0)
	for _, t := range computed {
		step.Sources = append(append(step.Sources, t.Fused...), t.Name)
		operations = ir.Add(operations, flops(t))
	}
	for _, t := range touched {
		bytes = ir.Add(bytes, traffic(t, computed))
	}
	step.Sources = slices.Compact(step.Sources)
	step.Flops, step.Bytes = f.sizes.of(operations), f.sizes.of(bytes)
}
