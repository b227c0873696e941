// Package emulator runs AMD GPU machine code on the CPU, so that a module's AMD kernels can be tested where there
// is no GPU. Importing it adds four devices:
//
//	rocm-emu:0, or just rocm-emu   a gfx942 (MI300)
//	rocm-emu:1                     a gfx90a (MI200)
//	rocm-emu:2                     a gfx1100 (Radeon RX 7900)
//	rocm-emu:3                     a gfx1201 (Radeon RX 9070)
//
// They take the same modules and launches as hardware, are never chosen unless named, and give no timings.
// An instruction or modifier that is not known, an access outside a buffer, LDS or scratch memory, and a workgroup
// that never ends are errors that name the kernel and the instruction. Memory that was never written reads as NaN.
//
// So are the hazards that would make a result on hardware depend on timing: a register or a value in LDS that is used
// before its wait counter, a race between waves, and a barrier that not every wave reaches. Setting the variable
// TRIVET_EMULATOR_HAZARDS to "ignore" turns those off.
package emulator

import (
	"os"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
	_ "github.com/trivet/trivet/runtime/rocm" // the loaders of the modules that it runs
)

// models lists the devices, by id. They count their compute units as HIP does those of an MI300X, an MI210, an
// RX 7900 XTX and an RX 9070 XT: on RDNA, in pairs.
var models = []struct {
	processor, features string
	computeUnits        int
}{{"gfx942", ":sramecc+:xnack-", 304}, {"gfx90a", ":sramecc+:xnack-", 104}, {"gfx1100", "", 48}, {"gfx1201", "", 32}}

const hazardsVariable = "TRIVET_EMULATOR_HAZARDS"

func init() { gpudevice.Register(ndarray.ROCmEmulator, driver{}) }

type driver struct{}

func (driver) Devices() ([]gpudevice.Info, error) {
	infos := make([]gpudevice.Info, len(models))
	for id, model := range models {
		infos[id] = gpudevice.Info{
			Name: "emulated on the CPU", Arch: model.processor + model.features, Processors: model.computeUnits,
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
	m.IgnoresHazards = os.Getenv(hazardsVariable) == "ignore"
	return &device{machine: m, modules: map[gpudevice.CodeHandle]*module{}, kernels: map[gpudevice.KernelHandle]*machine.Kernel{}}, nil
}
