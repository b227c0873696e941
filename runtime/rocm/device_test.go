package rocm_test

import (
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/rocm"
	_ "github.com/trivet/trivet/runtime/rocm/emulator"
	"github.com/trivet/trivet/serialize"
)

// The emulator's devices, and the stand-in's.
var (
	emulated942, emulated90a = ndarray.Device{Kind: ndarray.ROCmEmulator}, ndarray.Device{Kind: ndarray.ROCmEmulator, ID: 1}
	standIn942, standIn90a   = ndarray.Device{Kind: ndarray.ROCm}, ndarray.Device{Kind: ndarray.ROCm, ID: 1}
)

// shiftModule compiles gputest.Shift to a bundle.
func shiftModule(t testing.TB, archs ...string) *runtime.Module {
	command := exec.Command(testenv.Program(t, "clang-19", "amdclang", "/opt/rocm/llvm/bin/clang"),
		"-x", "hip", "-nogpulib", "-nogpuinc", "-O2", "--cuda-device-only", "testdata/shift.hip", "-o", "-")
	for _, arch := range archs {
		command.Args = append(command.Args, "--offload-arch="+arch)
	}
	code, err := command.Output()
	require.NoError(t, err)
	module, err := rocm.NewModule(serialize.DeviceCode{Format: "hsaco", Code: code, Functions: []serialize.FunctionInfo{gputest.Shift}}, rocm.Sources{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, module.Close()) })
	return module
}

// testDevice needs a gfx90a for TVM's kernels, which were compiled for that alone.
func testDevice(t *testing.T, device ndarray.Device, arch string) {
	t.Run("memory", func(t *testing.T) { gputest.Memory(t, device) })
	t.Run("tables", func(t *testing.T) { gputest.Tables(t, device, shiftModule(t, arch)) })
	if arch[:6] == "gfx90a" {
		t.Run("TVM", func(t *testing.T) { gputest.TVMKernels(t, device, "kernels.hsaco") })
	}
}

func TestEmulator(t *testing.T) {
	t.Run("gfx942", func(t *testing.T) { testDevice(t, emulated942, "gfx942") })
	t.Run("gfx90a", func(t *testing.T) { testDevice(t, emulated90a, "gfx90a") })
}

func TestStandIn(t *testing.T) {
	for _, major := range []int{5, 6, 7} {
		t.Run(fmt.Sprint("HIP ", major), func(t *testing.T) {
			standIn := hiptest.Install(t, hiptest.Options{Major: major})
			devices, err := rocm.Devices()
			require.NoError(t, err)
			require.Equal(t, []rocm.DeviceInfo{
				{Device: standIn942, Name: "Stand-in 0", Arch: "gfx942:sramecc+:xnack-", Memory: 8 << 30, ComputeUnits: 100},
				{Device: standIn90a, Name: "Stand-in 1", Arch: "gfx90a:sramecc+:xnack-", Memory: 8 << 30, ComputeUnits: 101},
			}, devices)

			// Every thread starts on device 0, so device 1 is the one to catch a call on the wrong thread.
			t.Run("gfx90a", func(t *testing.T) { testDevice(t, standIn90a, "gfx90a") })
			t.Run("graphs", func(t *testing.T) {
				run := chainOn(t, standIn90a)
				standIn.TakeCalls()
				run(t.Context(), 2)
				require.Equal(t, major >= 6, standIn.TakeCalls()["hipGraphLaunch"] > 0)
			})
			live := standIn.Live()
			require.LessOrEqual(t, live["stream"], 9, "only the device's own are left")
			delete(live, "stream")
			require.Empty(t, live)
		})
	}
}

func realGPUs(t testing.TB) []rocm.DeviceInfo {
	devices, err := rocm.Devices()
	testenv.GPU(t, err)
	return devices
}

func TestGPU(t *testing.T) {
	for _, info := range realGPUs(t) {
		t.Run(info.Name, func(t *testing.T) { testDevice(t, info.Device, info.Arch) })
	}
}

func BenchmarkGPU(b *testing.B) {
	info := realGPUs(b)[0]
	gputest.Launches(b, info.Device, shiftModule(b, info.Arch))
}
