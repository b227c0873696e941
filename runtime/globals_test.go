package runtime_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	_ "github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
)

func callGlobal[T any](t *testing.T, name string, args ...any) T {
	t.Helper()
	f, err := registry.Get(name)
	require.NoError(t, err)
	result, err := f.Call(args...)
	require.NoError(t, err, name)
	value, err := packed.As[T](result)
	require.NoError(t, err, name)
	return value
}

func TestModuleGlobalsOfEveryEra(t *testing.T) {
	path := testenv.Testdata(t, "tvm", "v0.19.0", "kernels_cuda.ptx")
	ptx, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, era := range []struct{ load, save, source, kind, enabled string }{
		{"module._LoadFromFile", "module._SaveToFile", "module._GetSource", "module._GetTypeKey", "module._Enabled"},
		{"runtime.ModuleLoadFromFile", "runtime.ModuleSaveToFile", "runtime.ModuleGetSource", "runtime.ModuleGetTypeKey", "runtime.RuntimeEnabled"},
		{"ffi.ModuleLoadFromFile", "ffi.ModuleWriteToFile", "ffi.ModuleInspectSource", "ffi.ModuleGetKind", "runtime.RuntimeEnabled"},
	} {
		copied := filepath.Join(t.TempDir(), "copy.code")
		callGlobal[any](t, era.save, callGlobal[*runtime.Module](t, era.load, path), copied, "ptx")
		module := callGlobal[*runtime.Module](t, era.load, copied, "ptx")
		assert.Equal(t, "cuda", callGlobal[string](t, era.kind, module))
		assert.Equal(t, string(ptx), callGlobal[string](t, era.source, module))
		assert.True(t, callGlobal[bool](t, era.enabled, "llvm -mcpu=skylake"))
		assert.True(t, callGlobal[bool](t, era.enabled, "cuda"))
		assert.False(t, callGlobal[bool](t, era.enabled, "metal"))
	}
}

func TestParameterGlobals(t *testing.T) {
	type params = map[string]*ndarray.NDArray
	file, err := os.ReadFile(testenv.Testdata(t, "tvm", "v0.26.0", "model.params"))
	require.NoError(t, err)
	loaded := callGlobal[params](t, "runtime.LoadParams", file, "v0.26.0")
	assert.Equal(t, "bool[5] [false false true true true]", loaded["mask"].String())
	assert.Equal(t, loaded, callGlobal[params](t, "runtime.LoadParams", callGlobal[[]byte](t, "runtime.SaveParams", loaded, "v0.19.0")))

	pairs := callGlobal[[]byte](t, "tvm.relay._save_param_dict", "ids", loaded["ids"])
	assert.Equal(t, params{"ids": loaded["ids"]}, callGlobal[params](t, "tvm.relay._load_param_dict", pairs))
}
