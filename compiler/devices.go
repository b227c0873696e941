package compiler

import (
	"github.com/trivet/trivet/compiler/internal/emit"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/rocm"
	"github.com/trivet/trivet/serialize"
)

// generators has the compiler's part of each kind of hardware in launch.Kinds.
var generators = map[target.Kind]struct {
	extension string // of a source file
	backend   func(*build, target.Target) backend
}{
	target.CPU:    {"c", newCPUBackend},
	target.ROCm:   {"hip", gpuVendor{emit.HIP, rocmModule}.newBackend},
	target.Vulkan: {"spv", newVulkanBackend},
	target.CUDA:   {"cu", gpuVendor{emit.CUDA, cudaModule}.newBackend},
}

func rocmModule(code serialize.DeviceCode, source string, compiled toolchain.Code) (*runtime.Module, error) {
	return rocm.NewModule(code, rocm.Sources{HIP: source, LLVM: compiled.IR, Assembly: compiled.Assembly})
}

func cudaModule(code serialize.DeviceCode, source string, _ toolchain.Code) (*runtime.Module, error) {
	return cuda.NewModule(code, source)
}
