package compiler

import (
	"strings"

	"github.com/trivet/trivet/compiler/internal/cpu"
	"github.com/trivet/trivet/compiler/internal/emit"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/taskloop"
	"github.com/trivet/trivet/runtime"
	cpumodule "github.com/trivet/trivet/runtime/cpu"
)

type cpuBackend struct {
	target target.Target
	text   *emit.Encoder
	copies *cpu.Copies
}

func newCPUBackend(b *build, t target.Target) backend {
	return cpuBackend{t, emit.NewEncoder(emit.C(t.CPU)), &b.copies}
}

func (c cpuBackend) lowerer(fn *ir.Func) lowerer { return cpu.NewLowerer(fn, c.target.CPU, c.copies) }

func (c cpuBackend) encoder() host.Encoder { return c.text }

func (c cpuBackend) units(kernels []host.Kernel) []unit {
	const unitBytes = 48 << 10
	return append(divide(c.text, kernels, unitBytes), unit{source: taskloop.Source})
}

func (c cpuBackend) modules(units []unit, codes []toolchain.Code) ([]*runtime.Module, error) {
	code := cpumodule.Code{Target: c.target.Name, Arch: c.target.CPU.Arch, Library: codes[0].Binary, AnySystem: true}
	for _, u := range units {
		code.Kernels = append(code.Kernels, symbolsOf(u.kernels)...)
	}
	code.Source = strings.Join([]string{c.text.Unit(code.Kernels), taskloop.Source}, "\n")
	module, err := cpumodule.NewModule(code)
	return []*runtime.Module{module}, err
}
