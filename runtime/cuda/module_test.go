package cuda_test

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/serialize"
)

func TestTVMModulesSaveBack(t *testing.T) { gputest.SavesBack(t, "cuda", "kernels_cuda.ptx") }

func TestLaunchesAreTVMs(t *testing.T) {
	gputest.RecordedLaunches(t, gputest.InstallRecorder(t, ndarray.CUDA, "sm_90"), "kernels_cuda.ptx")
}

func TestSourcesAndFormats(t *testing.T) {
	const ptx = ".version 6.0\n.target sm_70\n"
	path := filepath.Join(t.TempDir(), "k.cu")
	for source, wantDefault := range map[string]string{"": ptx, "source": "source"} {
		module, err := cuda.NewModule(serialize.DeviceCode{Format: "ptx", Code: []byte(ptx)}, source)
		require.NoError(t, err)
		for format, want := range map[string]string{"": wantDefault, "ptx": ptx} {
			text, err := module.Source(format)
			require.NoError(t, err)
			assert.Equal(t, want, text)
		}
		assert.ErrorContains(t, module.SaveToFile(path, "cubin"), "Can only save to format=ptx")
		assert.Equal(t, source != "", module.SaveToFile(path, "") == nil)
	}
	saved, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "source", string(saved))
}

func TestCodeNeedsItsSidecar(t *testing.T) {
	_, err := runtime.LoadFile("testdata/shift.ptx", "")
	require.ErrorContains(t, err, "shift.tvm_meta.json")
}

// cubin compiles an empty kernel f with NVRTC.
func cubin(t *testing.T, arch string) []byte {
	return cubinOf(t, arch, `extern "C" __global__ void f() {}`)
}

func cubinOf(t *testing.T, arch, source string) []byte {
	const script = `
import ctypes as c, sys
nvrtc, program, size = c.CDLL(sys.argv[1]), c.c_void_p(), c.c_size_t()
assert not nvrtc.nvrtcCreateProgram(c.byref(program), sys.argv[3].encode(), None, 0, None, None)
assert not nvrtc.nvrtcCompileProgram(program, 1, (c.c_char_p * 1)(b"-arch=" + sys.argv[2].encode()))
nvrtc.nvrtcGetCUBINSize(program, c.byref(size))
code = c.create_string_buffer(size.value)
nvrtc.nvrtcGetCUBIN(program, code)
sys.stdout.buffer.write(code.raw)`
	code, err := exec.Command(testenv.Python(t), "-c", script, testenv.NVRTC(t), arch, source).Output()
	require.NoError(t, err)
	return code
}

func TestCodeIsCheckedBeforeTheDriverSeesIt(t *testing.T) {
	gputest.InstallRecorder(t, ndarray.CUDA, "sm_86")
	fits := cubin(t, "sm_80")
	hsaco, err := os.ReadFile(testenv.Testdata(t, "amdgpu", "a-gfx942-v5.hsaco"))
	require.NoError(t, err)
	for _, c := range []struct{ format, code, want string }{
		{"cubin", string(fits), ""},
		{"ptx", "\ufeff.version 6.0\r\n.target sm_70, debug\r\n", ""},
		{"cubin", string(cubin(t, "sm_90a")), "holds code for [sm_90], and none of it runs on cuda:0 (Recorder, sm_86): compile it with --target cuda:sm_86"},
		{"cubin", string(cubin(t, "sm_75")), "[sm_75]"},
		{"ptx", ".target sm_89", "[sm_89]"},
		{"cubin", string(fits[:len(fits)-1]), "cut short"},
		{"cubin", string(hsaco), "not for an NVIDIA GPU"},
		{"cubin", "\x50\xed\x55\xba\x01\x00\x10\x00\x01\x00\x00\x00\x00\x00\x00\x00", "cut short"},
		{"ptx", ".target sm_70\n.entry f() {\n", "cut short"},
		{"ptx", "hello", "not a cubin"},
		{"cuda", "__global__ void f() {}", "holds CUDA source"},
	} {
		module, err := cuda.NewModule(serialize.DeviceCode{Format: c.format, Code: []byte(c.code), Functions: []serialize.FunctionInfo{{Name: "f"}}}, "")
		if err == nil {
			_, err = gputest.Func(t, module, "f").Call()
		}
		if c.want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, c.want)
		}
	}
}

func TestRequiredBlockTag(t *testing.T) {
	recorder := gputest.InstallRecorder(t, ndarray.CUDA, "sm_90")
	f := serialize.FunctionInfo{Name: "f", LaunchTags: []string{"blockIdx.x", "tirx.use_required_block_dimension", "threadIdx.x"}}
	module, err := cuda.NewModule(serialize.DeviceCode{Format: "ptx", Code: []byte(".target sm_90"), Functions: []serialize.FunctionInfo{f}}, "")
	require.NoError(t, err)
	gputest.Call(t, module, "f", 4, 64)
	assert.True(t, recorder.Last.RequiredBlock)
	assert.Equal(t, [3]int{64, 1, 1}, recorder.Last.Block)
}

func TestPick(t *testing.T) {
	targets := []string{"cuda:sm_80", "cuda:sm_89", "cuda:sm_86", "cuda:sm_90a"}
	for arch, want := range map[string]int{"sm_80": 0, "sm_87": -1, "sm_89": 1, "sm_90": 3, "sm_75": -1, "sm_100": -1} {
		gputest.InstallRecorder(t, ndarray.CUDA, arch)
		driver, err := launch.DriverFor(ndarray.CUDA)
		require.NoError(t, err)
		best, err := driver.Pick(0, targets)
		if want < 0 {
			assert.ErrorContains(t, err, "--target cuda:"+arch)
		} else {
			assert.NoError(t, err)
			assert.Equal(t, want, best, arch)
		}
	}
}

func TestPTXServesOnlyGPUsThatHaveNoMachineCode(t *testing.T) {
	targets := []string{"cuda:compute_75", "cuda:compute_89", "cuda:sm_90a", "cuda:sm_80"}
	for arch, want := range map[string]int{"sm_75": 0, "sm_87": 0, "sm_89": 3, "sm_90": 2, "sm_130": 1} {
		gputest.InstallRecorder(t, ndarray.CUDA, arch)
		driver, err := launch.DriverFor(ndarray.CUDA)
		require.NoError(t, err)
		best, err := driver.Pick(0, targets)
		require.NoError(t, err)
		assert.Equal(t, want, best, arch)
	}
}

func TestOrinSharesNoMachineCode(t *testing.T) {
	for arch, fits := range map[string]bool{"sm_87": true, "sm_89": false} {
		gputest.InstallRecorder(t, ndarray.CUDA, arch)
		driver, err := launch.DriverFor(ndarray.CUDA)
		require.NoError(t, err)
		_, err = driver.Pick(0, []string{"cuda:sm_87"})
		assert.Equal(t, fits, err == nil, arch)
	}
}

func TestUnknownGPUsGetOnlyTargetsThatCompile(t *testing.T) {
	for arch, want := range map[string]string{"sm_107": "--target cuda:sm_103", "sm_130": "--target cuda:compute_89", "sm_37": "cannot compile for sm_37"} {
		gputest.InstallRecorder(t, ndarray.CUDA, arch)
		driver, err := launch.DriverFor(ndarray.CUDA)
		require.NoError(t, err)
		_, err = driver.Pick(0, []string{"cuda:sm_90"})
		assert.ErrorContains(t, err, want)
	}
}

func TestTooMuchSharedMemoryNamesTheTarget(t *testing.T) {
	gputest.InstallRecorder(t, ndarray.CUDA, "sm_86")
	module, err := cuda.NewModule(serialize.DeviceCode{Format: "ptx", Code: []byte(".target sm_80"), Functions: []serialize.FunctionInfo{{Name: "f"}}}, "")
	require.NoError(t, err)
	one := launch.Launch{Kernel: "f", Grid: [3]int64{1, 1, 1}, Block: [3]int{1, 1, 1}, Local: 160 << 10}
	_, err = module.Node().(launch.Library).NewTable(ndarray.Device{Kind: ndarray.CUDA}, []launch.Launch{one})
	assert.ErrorContains(t, err, "for a block: compile it with --target cuda:sm_86")
}

func FuzzLoadBinary(f *testing.F) {
	stream, err := os.ReadFile(testenv.Testdata(f, "tvm", "v0.26.0", "kernels_cuda.bin"))
	require.NoError(f, err)
	f.Add(stream)
	f.Fuzz(func(t *testing.T, data []byte) {
		if module, err := runtime.LoadBinary("cuda", bytes.NewReader(data)); err == nil {
			var saved bytes.Buffer
			require.NoError(t, module.SaveToBinary(&saved))
			require.True(t, bytes.HasPrefix(data, saved.Bytes()))
		}
	})
}
