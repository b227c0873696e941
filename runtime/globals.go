package runtime

import (
	"bytes"
	"context"
	"fmt"
	"strings"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/serialize"
)

type params = map[string]*ndarray.NDArray

// TVM's global functions, under the names of v0.6, of the classic releases, and of tvm-ffi.
// Their last argument, a format or a TVM release, may be left out.
func init() {
	registerGlobal(LoadFile, 2, "module._LoadFromFile", "runtime.ModuleLoadFromFile", "ffi.ModuleLoadFromFile")
	registerGlobal((*Module).SaveToFile, 3, "module._SaveToFile", "runtime.ModuleSaveToFile", "ffi.ModuleWriteToFile")
	registerGlobal((*Module).Source, 2, "module._GetSource", "runtime.ModuleGetSource", "ffi.ModuleInspectSource")
	registerGlobal(saveParams, 2, "runtime.SaveParams")
	registerGlobal(loadParams, 2, "runtime.LoadParams", "tvm.relay._load_param_dict")

	for _, name := range []string{"module._GetTypeKey", "runtime.ModuleGetTypeKey", "ffi.ModuleGetKind"} {
		registry.MustRegister(name, (*Module).Kind)
	}
	registry.MustRegister("module._Enabled", enabled)
	registry.MustRegister("runtime.RuntimeEnabled", enabled)
	registry.MustRegister(saveParamPairsName, saveParamPairs)
}

// registerGlobal registers a function of count parameters, of which the last is a string that defaults to "".
func registerGlobal(function any, count int, names ...string) {
	for _, name := range names {
		f, err := packed.Wrap(name, function)
		if err != nil {
			panic(err)
		}
		registry.MustRegister(name, func(ctx context.Context, args []packed.Value) (packed.Value, error) {
			if len(args) == count-1 {
				args = append(args[:len(args):len(args)], packed.String(""))
			}
			return f(ctx, args)
		})
	}
}

// enabled reports, as in TVM, whether a backend is built into the program; not whether its device is present.
func enabled(target string) bool {
	backend, _, _ := strings.Cut(target, " ")
	kind := ndarray.CUDA
	switch backend {
	case "cpu", "llvm":
		return true
	case "cuda", "gpu", "nvptx":
	case "rocm":
		kind = ndarray.ROCm
	case "vulkan":
		kind = ndarray.Vulkan
	default:
		return false
	}
	_, err := launch.DriverFor(kind)
	return err == nil
}

func saveParams(arrays params, release string) ([]byte, error) {
	var file bytes.Buffer
	err := serialize.WriteArrays(&file, serialize.TVMParams, arrays, serialize.WithTVMRelease(release))
	return file.Bytes(), err
}

func loadParams(data []byte, release string) (params, error) {
	file, err := serialize.OpenArrays(bytes.NewReader(data), int64(len(data)), serialize.WithTVMRelease(release))
	if err != nil {
		return nil, err
	}
	if file.Format() != serialize.TVMParams {
		return nil, fmt.Errorf("the bytes are a .%s file, not TVM's parameters: read them with serialize.OpenArrays", file.Format())
	}
	return file.ReadAll()
}

const saveParamPairsName = "tvm.relay._save_param_dict"

// saveParamPairs takes a name, an array, a name, an array and so on, as v0.6 does.
func saveParamPairs(args ...packed.Value) ([]byte, error) {
	arrays := params{}
	for i := 0; i < len(args); i += 2 {
		name, err := packed.Arg[string](saveParamPairsName, args, i)
		if err != nil {
			return nil, err
		}
		if arrays[name] != nil {
			return nil, fmt.Errorf("call %s: two arrays are named %q", saveParamPairsName, name)
		}
		if arrays[name], err = packed.Arg[*ndarray.NDArray](saveParamPairsName, args, i+1); err != nil {
			return nil, err
		}
	}
	return saveParams(arrays, "")
}
