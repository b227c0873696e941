package compiler

import (
	"github.com/trivet/trivet/compiler/internal/emit"
	"github.com/trivet/trivet/compiler/internal/gpu"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/serialize"
)

// gpuVendor is what differs between the GPUs that are compiled for from source text.
type gpuVendor struct {
	dialect func(*target.GPU) emit.Dialect
	module  func(code serialize.DeviceCode, source string, compiled toolchain.Code) (*runtime.Module, error)
}

type gpuBackend struct {
	vendor    gpuVendor
	gpu       *target.GPU
	text      *emit.Encoder
	precision gpu.Precision
}

func (v gpuVendor) newBackend(b *build, t target.Target) backend {
	return gpuBackend{v, t.GPU, emit.NewEncoder(v.dialect(t.GPU)), b.gpuPrecision()}
}

func (b *build) gpuPrecision() gpu.Precision {
	return gpu.Precision{Half: b.half(), TF32: b.Precision == "tf32", Strict: b.Strict}
}

func (g gpuBackend) lowerer(fn *ir.Func) lowerer { return gpu.NewLowerer(fn, g.gpu, g.precision) }

func (g gpuBackend) encoder() host.Encoder { return g.text }

func (g gpuBackend) units(kernels []host.Kernel) []unit {
	const unitBytes = 128 << 10
	return divide(g.text, kernels, unitBytes)
}

func (g gpuBackend) modules(units []unit, codes []toolchain.Code) ([]*runtime.Module, error) {
	modules := make([]*runtime.Module, len(units))
	for i, u := range units {
		code := serialize.DeviceCode{Format: codes[i].Format, Code: codes[i].Binary, Functions: ir.Map(u.kernels, functionInfo)}
		var err error
		if modules[i], err = g.vendor.module(code, u.source, codes[i]); err != nil {
			return nil, err
		}
	}
	return modules, nil
}

// functionInfo returns a kernel's entry in a function table of TVM's form.
func functionInfo(k host.Kernel) serialize.FunctionInfo {
	info := serialize.FunctionInfo{Name: k.Symbol, LaunchTags: []string{"blockIdx.x", "threadIdx.x"}}
	if k.Local != nil {
		info.LaunchTags = append(info.LaunchTags, "tir.use_dyn_shared_memory")
	}
	for i, param := range k.Params {
		argType := "int64"
		if param.Memory != nil {
			argType = "handle"
		}
		info.ArgTypes = append(info.ArgTypes, argType)
		if param.Map != nil {
			if info.ArgExtraTags == nil {
				info.ArgExtraTags = make([]int32, len(k.Params))
			}
			info.ArgExtraTags[i] = serialize.TensorMapTag
		}
	}
	return info
}
