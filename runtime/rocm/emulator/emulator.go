// Package emulator runs AMD GPU machine code on the CPU, so that a module's AMD kernels can be tested where there
// is no GPU. Importing it adds two devices:
//
//	rocm-emu:0, or just rocm-emu   a gfx942 (MI300)
//	rocm-emu:1                     a gfx90a (MI200)
//
// They take the same modules and launches as hardware, are never chosen unless named, and give no timings.
// An instruction or modifier that is not known, an access outside a buffer, LDS or scratch memory, and a workgroup
// that never ends are errors that name the kernel and the instruction. Memory that was never written reads as NaN.
package emulator

import (
	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
	_ "github.com/trivet/trivet/runtime/rocm" // the loaders of the modules that it runs
)

// models lists the devices, by id. The compute units are those of an MI300X and an MI210.
var models = []struct {
	processor    string
	computeUnits int
}{{"gfx942", 304}, {"gfx90a", 104}}

func init() { gpudevice.Register(ndarray.ROCmEmulator, driver{}) }

type driver struct{}

func (driver) Devices() ([]gpudevice.Info, error) {
	infos := make([]gpudevice.Info, len(models))
	for id, model := range models {
		infos[id] = gpudevice.Info{
			Name: "emulated on the CPU", Arch: model.processor + ":sramecc+:xnack-", Processors: model.computeUnits,
			Memory: machine.MemorySize, MaxShared: machine.MaxLDS, MaxGrid: machine.MaxGrid,
		}
	}
	return infos, nil
}

func (driver) Open(id int) (gpudevice.Context, error) {
	m, err := machine.New(models[id].processor)
	if err != nil {
		return nil, err
	}
	return &device{machine: m, modules: map[gpudevice.CodeHandle]*module{}, kernels: map[gpudevice.KernelHandle]*machine.Kernel{}}, nil
}
