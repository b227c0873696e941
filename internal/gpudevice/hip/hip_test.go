package hip

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/cudalike"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestRealLibrary(t *testing.T) {
	testenv.Library(t, "libamdhip64.so")
	var driver Driver
	require.NoError(t, driver.load(), "every symbol resolves")
	require.Contains(t, driver.api.explain(gpudevice.StatusNoDevice).Error(), "hipErrorNoDevice")

	devices, err := driver.Devices()
	if _, missing := os.Stat("/dev/kfd"); missing != nil {
		require.ErrorContains(t, err, "finds no AMD GPU: /dev/kfd is missing")
	} else if err == nil {
		require.Contains(t, devices[0].Arch, "gfx")
	}
}

func TestMissingOrWrongLibrary(t *testing.T) {
	testenv.Library(t, "libm.so.6")
	_, err := (&Driver{Library: filepath.Join(t.TempDir(), "libamdhip64.so")}).Devices()
	require.ErrorContains(t, err, "no HIP runtime is installed")
	_, err = (&Driver{Library: "libm.so.6"}).Devices()
	require.ErrorContains(t, err, "hipModuleLaunchKernel")
}

func TestROCmPathComesFirst(t *testing.T) {
	root := t.TempDir()
	library := filepath.Join(root, "lib", "libamdhip64.so.6")
	require.NoError(t, os.Mkdir(filepath.Dir(library), 0o700))
	require.NoError(t, os.WriteFile(library, nil, 0o600))
	t.Setenv("ROCM_PATH", root)
	require.Equal(t, []string{library, "libamdhip64.so.7", "libamdhip64.so.6"}, installationOn("linux").candidates()[:3])
}

func TestHiddenDevicesAreExplained(t *testing.T) {
	kfd := filepath.Join(t.TempDir(), "kfd")
	require.NoError(t, os.WriteFile(kfd, nil, 0o600))
	t.Setenv("HIP_VISIBLE_DEVICES", "7")
	require.Equal(t, `HIP_VISIBLE_DEVICES="7" may hide it`, whyNoDevice(kfd))
}

func TestConstantsAreAMDs(t *testing.T) {
	values := map[string]uintptr{
		"hipDeviceAttributeMaxGridDimX":             attributeMaxGridX,
		"hipDeviceAttributeMaxGridDimZ":             attributeMaxGridX + 2,
		"hipDeviceAttributeMultiprocessorCount":     attributeProcessors,
		"hipDeviceAttributeMaxSharedMemoryPerBlock": attributeMaxShared,
		"hipMemcpyHostToDevice":                     hostToDevice,
		"hipMemcpyDeviceToHost":                     deviceToHost,
		"hipMemcpyDeviceToDevice":                   deviceToDevice,
		"hipHostMallocPortable":                     cudalike.HostAllocPortable,
		"hipHostMallocMapped":                       cudalike.HostAllocMapped,
		"hipStreamNonBlocking":                      cudalike.StreamNonBlocking,
		"hipStreamCaptureModeThreadLocal":           cudalike.CaptureThreadLocal,
		"HIP_LAUNCH_PARAM_BUFFER_POINTER":           launchBuffer,
		"HIP_LAUNCH_PARAM_BUFFER_SIZE":              launchBufferSize,
		"HIP_LAUNCH_PARAM_END":                      launchEnd,
		"hipErrorOutOfMemory":                       gpudevice.StatusOutOfMemory,
		"hipErrorNoDevice":                          gpudevice.StatusNoDevice,

		"offsetof(hipDeviceProp_t, name)":             0,
		"sizeof(((hipDeviceProp_t *)0)->name)":        textSize,
		"sizeof(((hipDeviceProp_t *)0)->gcnArchName)": textSize,
	}
	for expression, byRelease := range map[string][2]int{
		"sizeof(hipDeviceProp_t)":                   {propertiesOfHIP5.size, propertiesOfHIP6.size},
		"offsetof(hipDeviceProp_t, totalGlobalMem)": {propertiesOfHIP5.memory, propertiesOfHIP6.memory},
		"offsetof(hipDeviceProp_t, gcnArchName)":    {propertiesOfHIP5.arch, propertiesOfHIP6.arch},
	} {
		values[fmt.Sprintf("%s == (HIP_VERSION_MAJOR < 6 ? %d : %d)", expression, byRelease[0], byRelease[1])] = 1
	}
	gputest.CheckHeader(t, gputest.HIPHeader, gputest.HIPFlags(t), values)
}
