package compiler

import (
	"github.com/trivet/trivet/compiler/internal/emit"
	"github.com/trivet/trivet/compiler/internal/gpu"
	"github.com/trivet/trivet/compiler/internal/host"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/compiler/internal/rewrite"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/compiler/internal/toolchain"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/rocm"
	"github.com/trivet/trivet/serialize"
)

type gpuBackend struct {
	target.Target
	text      *emit.Encoder
	precision gpu.Precision
}

func newGPUBackend(t target.Target, o Options) gpuBackend {
	dialect := emit.CUDA(t.GPU)
	if t.Kind == target.ROCm {
		dialect = emit.HIP(t.GPU)
	}
	return gpuBackend{t, emit.NewEncoder(dialect), gpu.Precision{Half: o.half(), TF32: o.Precision == "tf32", Strict: o.Strict}}
}

func (g gpuBackend) passes() []pass {
	list := []pass{infallible("projections", rewrite.Projections)}
	if half := g.precision.Half; half.IsFloat() {
		list = append(list, infallible(half.String(), func(fn *ir.Func) *ir.Func { return passes.Narrow(fn, half) }))
	}
	return append(list, infallible("shrink", passes.Shrink), infallible("limit", gpu.Limit))
}

func (g gpuBackend) lowerer(fn *ir.Func) lowerer { return gpu.NewLowerer(fn, g.GPU, g.precision) }

func (g gpuBackend) encoder() host.Encoder { return g.text }

func (g gpuBackend) units(kernels []host.Kernel) []unit { return divide(g.text, kernels, 128<<10) }

func (g gpuBackend) modules(units []unit, codes []toolchain.Code) ([]*runtime.Module, error) {
	modules := make([]*runtime.Module, len(units))
	for i, u := range units {
		code := serialize.DeviceCode{Format: codes[i].Format, Code: codes[i].Binary, Functions: ir.Map(u.kernels, functionInfo)}
		var err error
		if g.Kind == target.ROCm {
			modules[i], err = rocm.NewModule(code, rocm.Sources{HIP: u.source, LLVM: codes[i].IR, Assembly: codes[i].Assembly})
		} else {
			modules[i], err = cuda.NewModule(code, u.source)
		}
		if err != nil {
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
		info.ArgTypes = append(info.ArgTypes, map[bool]string{true: "handle", false: "int64"}[param.Memory != nil])
		if param.Map != nil {
			if info.ArgExtraTags == nil {
				info.ArgExtraTags = make([]int32, len(k.Params))
			}
			info.ArgExtraTags[i] = serialize.TensorMapTag
		}
	}
	return info
}
