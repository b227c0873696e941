package compiler

import (
	"context"
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler/internal/cpu"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// targets returns those that the options ask for, before their variants are settled.
func (o Options) targets(ctx context.Context) ([]target.Target, error) {
	targets, err := target.Parse(o.Targets, buildableGPUs(ctx))
	if err != nil {
		return nil, err
	}
	if err := o.checkExterns(targets); err != nil {
		return nil, err
	}
	if o.PTX {
		targets = target.WithPTX(targets)
	}
	return targets, nil
}

// checkExterns refuses a library that would silently go unused.
func (o Options) checkExterns(targets []target.Target) error {
	for _, library := range o.Externs {
		if !slices.ContainsFunc(targets, func(t target.Target) bool { return t.Kind == library.Device }) {
			return fmt.Errorf("the extern library %s runs on %v, and no target does: add one, or leave the library out", library.Name, library.Device)
		}
	}
	return nil
}

// settleVariants applies CPUPrecision, and replaces each optional CPU variant whose instructions no kernel would use
// with the one that it extends. It drops an optional GPU variant whose matrices would be idle.
func (b *build) settleVariants(ctx context.Context, targets []target.Target) (settled []target.Target, err error) {
	for _, t := range targets {
		if t.Optional && t.GPU != nil && !b.multipliesFloat16() {
			continue
		}
		if t, err = b.settleVariant(ctx, t); err != nil {
			return nil, fmt.Errorf("compile for %s: %w", t.Name, err)
		}
		if !slices.ContainsFunc(settled, func(other target.Target) bool { return other.Name == t.Name }) {
			settled = append(settled, t)
		}
	}
	if b.CPUPrecision == "bf16" && !slices.ContainsFunc(targets, func(t target.Target) bool { return t.CPU != nil && t.CPU.BFloat16 }) {
		b.warnf("Options.CPUPrecision changes nothing: no target has bfloat16 instructions, as cpu:amx has")
	}
	return settled, nil
}

func (b *build) settleVariant(ctx context.Context, t target.Target) (target.Target, error) {
	if t.CPU != nil && b.CPUPrecision == "bf16" {
		t.CPU.AllowBFloat16()
	}
	if !t.Optional || t.CPU == nil {
		return t, nil
	}
	for _, fn := range b.plainFuncs() {
		transformed, err := b.transform(ctx, t, fn, false)
		if err != nil {
			return t, fmt.Errorf("function %q: %w", fn.Name, err)
		}
		if cpu.NewLowerer(transformed, t.CPU, &b.copies).UsesExtension() {
			return t, nil
		}
	}
	return b.settleVariant(ctx, t.Base())
}

func (b *build) multipliesFloat16() bool {
	isFloat16 := func(t *ir.Tensor) bool { return t.Type == ndarray.Float16 }
	hasFloat16 := func(fn *ir.Func) bool { return slices.ContainsFunc(ir.Sorted(fn.Outputs...), isFloat16) }
	return b.half() == ndarray.Float16 || slices.ContainsFunc(b.plainFuncs(), hasFloat16)
}
