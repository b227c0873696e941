package compiler

import (
	"github.com/trivet/trivet/compiler/internal/emit"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/runtime"
)

// backend is what differs between the CPU and the GPUs. Each target has one.
type backend interface {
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
