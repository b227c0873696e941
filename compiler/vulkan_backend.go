package compiler

import (
	"github.com/trivet/trivet/compiler/internal/gpu"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/spirv"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/vkabi"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/vulkan"
	"github.com/trivet/trivet/serialize"
)

// vulkanBackend lowers as the other GPUs do. Each of its units is one finished shader.
type vulkanBackend struct {
	target    target.Target
	shaders   *spirv.Encoder
	precision gpu.Precision
}

func newVulkanBackend(b *build, t target.Target) backend {
	return vulkanBackend{t, spirv.NewEncoder(t.GPU), b.gpuPrecision()}
}

func (v vulkanBackend) lowerer(fn *ir.Func) lowerer {
	return gpu.NewLowerer(fn, v.target.GPU, v.precision)
}

func (v vulkanBackend) encoder() host.Encoder { return v.shaders }

func (v vulkanBackend) units(kernels []host.Kernel) []unit {
	return ir.Map(kernels, func(k host.Kernel) unit {
		return unit{[]host.Kernel{k}, string(spirv.Bytes(v.shaders.Shader(k.Symbol)))}
	})
}

func (v vulkanBackend) modules(units []unit, _ []toolchain.Code) ([]*runtime.Module, error) {
	variant, err := vkabi.Parse(v.target.Name)
	if err != nil || len(units) == 0 {
		return nil, err
	}
	var functions []serialize.FunctionInfo
	var shaders []vulkan.Shader
	for _, u := range units {
		k := u.kernels[0]
		functions = append(functions, functionInfo(k))
		shaders = append(shaders, vulkan.Shader{Name: k.Symbol, Flags: uint32(variant.Flags()), Words: v.shaders.Shader(k.Symbol)})
	}
	module, err := vulkan.NewModule(functions, shaders)
	return []*runtime.Module{module}, err
}
