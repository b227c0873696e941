package compiler

import (
	"github.com/trivet/trivet/compiler/internal/emit"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/runtime"
)

// backend is what differs between the CPU and the GPUs. Each target has one.
type backend interface {
	// passes lists the target's own passes, which follow the shared ones.
	passes() []pass
	// lowerer returns what makes the kernels of a function that has been through every pass.
	lowerer(fn *ir.Func) lowerer
	encoder() host.Encoder
	// units divides kernels into translation units.
	units(kernels []host.Kernel) []unit
	// modules wraps what the toolchain made of the units.
	modules(units []unit, codes []toolchain.Code) ([]*runtime.Module, error)
}

type lowerer interface {
	// Schedules lists the valid ways to compute t, the cost model's choice first.
	Schedules(t *ir.Tensor) []schedule.Schedule
	// Lower returns the kernels that write t, in order. Whatever they read is lowered in its turn, or folded.
	Lower(t *ir.Tensor, s schedule.Schedule) []*loop.Kernel
}

// pass is a named step from one function to another with the same results. Targets whose passes have the same
// names so far share the outcome, and so their constants.
type pass struct {
	name string
	run  func(*ir.Func) (*ir.Func, error)
}

// infallible makes a pass of a function that cannot fail.
func infallible(name string, run func(*ir.Func) *ir.Func) pass {
	return pass{name, func(fn *ir.Func) (*ir.Func, error) { return run(fn), nil }}
}

// unit is one source file.
type unit struct {
	kernels []host.Kernel
	source  string
}

// divide groups kernels into units of about the given bytes of text. That does not depend on this machine's cores,
// so neither does the module.
func divide(text *emit.Encoder, kernels []host.Kernel, bytes int) (units []unit) {
	for len(kernels) > 0 {
		n, length := 0, 0
		for ; n < len(kernels) && length < bytes; n++ {
			length += text.Len(kernels[n].Symbol)
		}
		units, kernels = append(units, unit{kernels[:n], text.Unit(symbolsOf(kernels[:n]))}), kernels[n:]
	}
	return units
}

func symbolsOf(kernels []host.Kernel) []string {
	return ir.Map(kernels, func(k host.Kernel) string { return k.Symbol })
}

func (b *build) backendFor(t target.Target) (backend, error) {
	if t.Kind == target.CPU {
		return cpuBackend{t, emit.NewEncoder(emit.C(t.CPU)), &b.copies, b.Strict}, nil
	}
	return newGPUBackend(t, b.Options), nil
}
