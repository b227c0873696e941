package vulkan

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/testing/cctest"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/vkabi"
	"github.com/trivet/trivet/ndarray"
)

func TestAMissingLoaderOrDriverIsNamed(t *testing.T) {
	testenv.Vulkan(t)
	absent := filepath.Join(t.TempDir(), "absent")
	t.Setenv("VK_DRIVER_FILES", absent+".json")
	t.Setenv("VK_ICD_FILENAMES", absent+".json")
	_, err := new(driver).Devices()
	require.ErrorIs(t, err, errNoDevice)

	t.Setenv(loaderVariable, absent)
	_, err = new(driver).Devices()
	require.ErrorContains(t, err, "no Vulkan loader is installed")
	require.ErrorContains(t, err, absent)
}

func TestWhatADeviceLacksIsNamed(t *testing.T) {
	for message, change := range map[string]func(*adapter){
		"lacks the Vulkan feature shaderInt64":                  func(a *adapter) { a.features.core.features.shaderInt64 = 0 },
		"needs 64 threads in a block, and the device allows 32": func(a *adapter) { a.limits().maxComputeWorkGroupInvocations = 32 },
		"needs subgroups of 8 threads":                          func(a *adapter) { a.v13.minSubgroupSize, a.v13.maxSubgroupSize = 4, 4 },
	} {
		t.Run(message, func(t *testing.T) {
			device := private(t, func(_ *driver, a *adapter) { change(a) })
			require.ErrorContains(t, shiftModule(t, shiftShader()).Node().(launch.Library).Load(device), message)
		})
	}
}

func TestALostDeviceIsAnError(t *testing.T) {
	testenv.Linux(t)
	testenv.Vulkan(t)
	library, err := dl.OpenBytes(cctest.Library(t, `
		int lost(void) { return -4; }
		int past_the_end(void *device, void *semaphore, unsigned long *value) { *value = -1; return 0; }`))
	require.NoError(t, err)
	b := gpudevice.Binder{Library: library, Explain: func(code int32) error { return status(code) }}
	for name, spoil := range map[string]func(*api){
		"at a submission": func(a *api) { a.submit = b.Need("lost") },
		"in a wait":       func(a *api) { a.semaphoreValue = b.Need("lost") },
		"silently":        func(a *api) { a.semaphoreValue = b.Need("past_the_end") },
	} {
		t.Run(name, func(t *testing.T) {
			var calls *api
			device := private(t, func(d *driver, a *adapter) {
				calls, a.core.properties.deviceType = d.api, deviceSoftware // so that the real work ends before its wait fails
			})
			module, values := shiftModule(t, shiftShader()), gputest.Upload(t, device, []int64{0})
			sound := *calls
			defer func() { *calls = sound }()
			spoil(calls)
			for range 2 {
				_, err := gputest.Func(t, module, "shift").Call(values, values, 1, 1, values, 1, 64)
				require.ErrorContains(t, err, "the device was lost")
				_, err = values.To(t.Context(), ndarray.Device{})
				require.ErrorContains(t, err, "the device was lost")
			}
		})
	}
}

func TestTheValidationLayerIsHeard(t *testing.T) {
	if os.Getenv(validateVariable) != "1" {
		testenv.Missing(t, "needs Khronos' validation layer, and %s=1", validateVariable)
	}
	device := private(t, func(*driver, *adapter) {})
	shader := shiftShader()
	at := slices.Index(shader.Words, 2<<lengthShift|opCapability)
	for shader.Words[at+1] != capabilityInt64 {
		at += 2
	}
	shader.Words[at+1] = capabilityShader
	require.ErrorContains(t, shiftModule(t, shader).Node().(launch.Library).Load(device), "validation layer reports")
	_, err := ndarray.NewOn(device, ndarray.Uint8, 1)
	require.ErrorContains(t, err, "validation layer reports")
}

// madeUp returns a sound device with subgroups of the given sizes.
func madeUp(smallest, largest uint32, chosen bool, sharedKiB uint32, matrices ...[3]int) *adapter {
	a := &adapter{matrices: matrices}
	a.features.v12.bufferDeviceAddress, a.features.v12.timelineSemaphore, a.features.v13.subgroupSizeControl = 1, 1, 1
	a.v13.minSubgroupSize, a.v13.maxSubgroupSize, a.v13.maxComputeWorkgroupSubgroups = smallest, largest, 64
	if chosen {
		a.v13.requiredSubgroupSizeStages = shaderCompute
	}
	a.limits().maxComputeSharedMemorySize = sharedKiB << 10
	return a
}

func TestEachDeviceGetsItsBestVariant(t *testing.T) {
	var targets []string
	for _, v := range slices.Backward(vkabi.Defaults) {
		targets = append(targets, v.Target())
	}
	large := [3]int{16, 16, 16}
	for name, c := range map[string]struct {
		device *adapter
		want   string
	}{
		"NVIDIA":                  {madeUp(32, 32, true, 48, [3]int{16, 8, 16}, large), "vulkan:wave32-16x16x16"},
		"RDNA 3":                  {madeUp(32, 64, true, 64, large), "vulkan:wave32-16x16x16"},
		"RDNA 2":                  {madeUp(32, 64, true, 64), "vulkan:wave32"},
		"matrices, but 64 lanes":  {madeUp(64, 64, false, 64, large), "vulkan:wave32"},
		"matrices, but no choice": {madeUp(32, 64, false, 64, large), "vulkan:wave32"},
		"matrices, but 32 KiB":    {madeUp(32, 32, true, 32, large), "vulkan:wave32"},
		"Intel":                   {madeUp(8, 32, true, 64, [3]int{8, 8, 16}), "vulkan:wave32"},
		"any of 8 to 32 lanes":    {madeUp(8, 32, false, 64), "vulkan:wave8"},
		"16 lanes":                {madeUp(16, 16, true, 32), "vulkan:wave8"},
	} {
		require.Equal(t, c.want, targets[pick(c.device.info(), targets)], name)
	}
	require.Negative(t, pick(madeUp(4, 4, true, 32).info(), targets))
	require.Equal(t, 16, must(madeUp(8, 32, true, 64).subgroupFor(vkabi.Variant{Wave: 8}.Flags(), 1024)), "a block has at most 64 subgroups")
}

func TestALavapipeThatCutsLoopsIsRefused(t *testing.T) {
	for release, cuts := range map[string]bool{"Mesa 22.3.6 (LLVM 15.0.6)": true, "Mesa 25.0.7 (LLVM 19.1.7)": false} {
		a := madeUp(8, 8, true, 32)
		copy(a.v12.driverInfo[:], release)
		require.NoError(t, a.check(), "of another driver")
		if a.v12.driverID = driverLavapipe; cuts {
			require.ErrorContains(t, a.check(), "lavapipe of "+release)
		} else {
			require.NoError(t, a.check())
		}
	}
}
