package rocm_test

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/runtime/rocm"
	"github.com/trivet/trivet/serialize"
)

func fixturePath(t testing.TB, name string) string { return testenv.Testdata(t, "amdgpu", name) }

func readFile(t testing.TB, path string) []byte {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestTVMModulesSaveBack(t *testing.T) {
	for _, kind := range []string{"hip", "hsaco"} {
		gputest.SavesBack(t, kind, "kernels.hsaco")
	}
}

func TestLaunchesAreTVMs(t *testing.T) {
	gputest.RecordedLaunches(t, gputest.InstallRecorder(t, ndarray.ROCm, "gfx90a"), "kernels.hsaco")
}

func TestFormatIsKept(t *testing.T) {
	for format, other := range map[string]string{"hsaco": "hip", "hip": "hsaco"} {
		load, err := registry.Get("module.loadfile_" + format)
		require.NoError(t, err)
		loaded, err := load.Call(testenv.Testdata(t, "tvm", "v0.19.0", "kernels.hsaco"), format)
		require.NoError(t, err)
		module := loaded.Any().(*runtime.Module)
		require.Equal(t, "hip", module.Kind())
		folder := t.TempDir()
		require.ErrorContains(t, module.SaveToFile(filepath.Join(folder, "k."+other), ""), "Can only save to format="+format)
		require.NoFileExists(t, filepath.Join(folder, "k.tvm_meta.json"))
	}
}

func TestSources(t *testing.T) {
	code := readFile(t, fixturePath(t, "a-gfx942-v5.hsaco"))
	module, err := rocm.NewModule(serialize.DeviceCode{Format: "hsaco", Code: code}, rocm.Sources{HIP: "source", LLVM: "ir", Assembly: "text"})
	require.NoError(t, err)
	for format, want := range map[string]string{"": "ir", "llvm": "ir", "asm": "text", "hip": "source", "hsaco": string(code), "ptx": ""} {
		text, err := module.Source(format)
		require.NoError(t, err)
		assert.Equal(t, want, text, format)
	}
}

func TestHipccKernelsLaunchByName(t *testing.T) {
	for _, name := range []string{"a-gfx942-v5.hsaco", "a-gfx942-v6.hsaco", "a-gfx942-sramecc_on-xnack_off-v5.hsaco", "ccob2.hipfb", "ccob3.hipfb", "host-plain.so"} {
		runRowsum(t, gputest.LoadFile(t, fixturePath(t, name), "hsaco"), emulated942)
	}
	for _, name := range []string{"a-gfx90a-xnack_off-v4.hsaco", "plain.hipfb", "ccob1-zlib.hipfb", "host-ccob.so"} {
		runRowsum(t, gputest.LoadFile(t, fixturePath(t, name), "hsaco"), emulated90a)
	}

	library := gputest.LoadFile(t, fixturePath(t, "host-ccob.so"), "hsaco")
	require.Equal(t, []string{"vadd", "rowsum", "fill"}, library.FuncNames())
	y := gputest.Upload(t, emulated942, make([]float64, 3))
	gputest.Call(t, library, "fill", -1, y, []byte{10, 0}, 0.5, 3, 1, 1, 1, 64, 1, 1, 0)
	require.Equal(t, []float64{-0.5, 9.5, 19.5}, gputest.Download[float64](t, y))
	_, err := gputest.Func(t, library, "fill").Call(0, gputest.Upload(t, emulated90a, []float64{0}), 0, 0.0, 1, 1, 64)
	require.ErrorContains(t, err, "holds code for [gfx942]", "only the other bundle was built for gfx90a")
}

func runRowsum(t *testing.T, module *runtime.Module, device ndarray.Device) {
	sums := gputest.Upload(t, device, make([]float32, 2))
	gputest.Call(t, module, "rowsum", sums, gputest.Upload(t, device, gputest.Ramp[float32](600, 1)), 300, 2, 256)
	require.Equal(t, []float32{44850, 134850}, gputest.Download[float32](t, sums))
}

func TestFatBinaryInsideAFile(t *testing.T) {
	for _, name := range []string{"ccob3.hipfb", "a-gfx942-v5.hsaco"} {
		code, path := readFile(t, fixturePath(t, name)), filepath.Join(t.TempDir(), "archive")
		require.NoError(t, os.WriteFile(path, slices.Concat([]byte("front"), code, []byte("back")), 0o600))
		module, err := rocm.LoadFatBinaryAt(path, 5)
		require.NoError(t, err)
		require.NoError(t, module.SaveToFile(path+".hsaco", ""))
		require.Equal(t, code, readFile(t, path+".hsaco"))
		runRowsum(t, gputest.LoadFile(t, path+".hsaco", ""), emulated942)

		for offset, want := range map[int64]string{0: "want a code object", -1: "outside", 1 << 40: "outside"} {
			_, err = rocm.LoadFatBinaryAt(path, offset)
			require.ErrorContains(t, err, want)
		}
	}
}

func TestBadCallsAreRefused(t *testing.T) {
	bare := gputest.LoadFile(t, fixturePath(t, "host-plain.so"), "hsaco")
	tvm := gputest.LoadFile(t, testenv.Testdata(t, "tvm", "v0.19.0", "kernels.hsaco"), "")
	x, far := gputest.Upload(t, emulated90a, []float32{0}), gputest.Upload(t, emulated942, []float32{0})
	host, closed := gputest.Upload(t, ndarray.Device{}, []float32{0}), gputest.Upload(t, emulated90a, []float32{0})
	require.NoError(t, closed.Close())
	for _, c := range []struct {
		module *runtime.Module
		kernel string
		args   []any
		want   string
	}{
		{bare, "rowsum", []any{x, x, 1}, "want the kernel's 3 arguments, then the grid and the block"},
		{bare, "rowsum", []any{x, 1.5, 1, 1, 256}, "argument 1: want an array or a device address, got a float"},
		{bare, "rowsum", []any{x, x, x, 1, 256}, "argument 2"},
		{bare, "rowsum", []any{x, x, 1 << 32, 1, 256}, "outside the parameter's range"},
		{bare, "rowsum", []any{x, x, []byte{1}, 1, 256}, "want 4 bytes"},
		{bare, "rowsum", []any{x, x, 1, 1, 512}, "takes 1 to 256"},
		{bare, "rowsum", []any{x, x, 1, 1, 256, 64 << 10}, "needs 1024 bytes of shared memory and 65536 more"},
		{bare, "rowsum", []any{x, x, 1, 1, 1 << 20, 1, 256, 1, 1}, "the grid is"},
		{bare, "rowsum", []any{x, far, 1, 1, 256}, "argument 1 is on rocm-emu, but an earlier one is on rocm-emu:1"},
		{bare, "rowsum", []any{host, host, 1, 1, 256}, "want a rocm device, got cpu"},
		{bare, "rowsum", []any{x, closed, 1, 1, 256}, "array is closed"},
		{bare, "fill", []any{0, far, 1.5, 0.0, 1, 1, 64}, "a float does not fit"},
		{tvm, "vadd", []any{x, x, x, 1}, "launch sizes for [blockIdx.x threadIdx.x]"},
		{tvm, "vadd", []any{x, x, x, 1 << 31, 1, 64}, "-2147483648 to 2147483647"},
		{tvm, "vadd", []any{x, x, x, 1.0, 1, 64}, "argument 3"},
		{tvm, "reverse", []any{x, -1, 1, 4}, "0 to 4294967295"},
	} {
		_, err := gputest.Func(t, c.module, c.kernel).Call(c.args...)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestTableMustMatchTheCode(t *testing.T) {
	x := gputest.Upload(t, emulated942, []float32{0})
	call := func(function serialize.FunctionInfo, args ...any) error {
		code := readFile(t, fixturePath(t, "a-gfx942-v5.hsaco"))
		module, err := rocm.NewModule(serialize.DeviceCode{Code: code, Functions: []serialize.FunctionInfo{function}}, rocm.Sources{})
		if err != nil {
			return err
		}
		f, err := module.Func(function.Name)
		if err == nil {
			_, err = f.Call(args...)
		}
		return err
	}
	types := []string{"handle", "handle", "int32"}
	assert.ErrorContains(t, call(serialize.FunctionInfo{Name: "colsum"}), "no such kernel")
	assert.ErrorContains(t, call(serialize.FunctionInfo{Name: "rowsum", ArgTypes: types[:1]}, x), "takes arguments of [8 8 4] bytes")
	assert.ErrorContains(t, call(serialize.FunctionInfo{Name: "rowsum", ArgTypes: []string{"float16"}}), `type "float16"`)
	assert.ErrorContains(t, call(serialize.FunctionInfo{Name: "rowsum", LaunchTags: []string{"warpIdx.x"}}), "unknown launch tag")
	assert.ErrorContains(t, call(serialize.FunctionInfo{Name: "rowsum", ArgTypes: types, LaunchTags: []string{"clusterCtaIdx.x"}}, x, x, 1, 2), "no cooperative launches or clusters")
}

func TestAnotherFilesTableIsNamed(t *testing.T) {
	folder := t.TempDir()
	bundle, table := filepath.Join(folder, "kernels.hipfb"), filepath.Join(folder, "kernels.tvm_meta.json")
	require.NoError(t, os.WriteFile(bundle, readFile(t, fixturePath(t, "plain.hipfb")), 0o600))
	require.NoError(t, os.WriteFile(table, readFile(t, testenv.Testdata(t, "tvm", "v0.19.0", "kernels.tvm_meta.json")), 0o600))
	_, err := runtime.LoadFile(bundle, "")
	require.ErrorContains(t, err, table)
}

func TestCutCodeIsRefusedOnLoad(t *testing.T) {
	code, path := readFile(t, fixturePath(t, "a-gfx942-v5.hsaco")), filepath.Join(t.TempDir(), "k.hsaco")
	require.NoError(t, os.WriteFile(path, code[:len(code)-1], 0o600))
	_, err := runtime.LoadFile(path, "")
	require.ErrorContains(t, err, "cut short")
}

func FuzzLoadBinary(f *testing.F) {
	for _, release := range gputest.Releases {
		f.Add(readFile(f, testenv.Testdata(f, "tvm", release, "kernels.bin")))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		module, err := runtime.LoadBinary("hip", bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, name := range module.FuncNames() {
			if kernel, err := module.Func(name); err == nil {
				require.NotNil(t, kernel)
			}
		}
		var saved bytes.Buffer
		require.NoError(t, module.SaveToBinary(&saved))
		require.True(t, bytes.HasPrefix(data, saved.Bytes()))
		require.NoError(t, module.Close())
	})
}

func BenchmarkLoadBinary(b *testing.B) {
	stream := readFile(b, testenv.Testdata(b, "tvm", "v0.26.0", "kernels.bin"))
	for b.Loop() {
		if _, err := runtime.LoadBinary("hip", bytes.NewReader(stream)); err != nil {
			b.Fatal(err)
		}
	}
}
