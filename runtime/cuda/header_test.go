package cuda

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/cudalike"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

// headerFolder finds cuda.h in NVIDIA's Python package.
func headerFolder(t *testing.T) string {
	folders, err := exec.Command(testenv.Python(t, "nvidia"), "-c", `import nvidia; print(*nvidia.__path__, sep="\n")`).Output()
	require.NoError(t, err)
	for folder := range strings.Lines(string(folders)) {
		if found, _ := filepath.Glob(filepath.Join(strings.TrimSpace(folder), "*", "include", "cuda.h")); len(found) > 0 {
			return filepath.Dir(found[0])
		}
	}
	testenv.Missing(t, "needs cuda.h: pip install nvidia-cuda-runtime")
	return ""
}

func TestConstantsAreNVIDIAs(t *testing.T) {
	var config launchConfig
	var attribute launchAttribute
	values := map[string]uintptr{
		"CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X":                    attributeMaxGridX,
		"CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z":                    attributeMaxGridX + 2,
		"CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT":              attributeProcessors,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR":          attributeMajor,
		"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR":          attributeMinor,
		"CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": attributeMaxShared,
		"CU_MEMHOSTALLOC_PORTABLE":                              cudalike.HostAllocPortable,
		"CU_MEMHOSTALLOC_DEVICEMAP":                             cudalike.HostAllocMapped,
		"CU_STREAM_NON_BLOCKING":                                cudalike.StreamNonBlocking,
		"CU_STREAM_CAPTURE_MODE_THREAD_LOCAL":                   cudalike.CaptureThreadLocal,
		"CU_JIT_ERROR_LOG_BUFFER":                               jitErrorLog,
		"CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES":                    jitErrorLogSize,
		"CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES":       functionMaxDynamicShared,
		"CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED":   functionLargeClusters,
		"CU_LAUNCH_KERNEL_REQUIRED_BLOCK_DIM":                   requiredBlockDimension,
		"CU_LAUNCH_ATTRIBUTE_COOPERATIVE":                       launchCooperative,
		"CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION":                 launchCluster,
		"CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION": launchOverlap,
		"CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION":       launchPreferredCluster,
		"CU_TENSOR_MAP_INTERLEAVE_NONE":                         interleaveNone,
		"CU_TENSOR_MAP_L2_PROMOTION_L2_128B":                    promoteL2To128,
		"CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE":                     fillWithZeros,
		"CUDA_ERROR_INVALID_VALUE":                              gpudevice.StatusInvalidValue,
		"CUDA_ERROR_OUT_OF_MEMORY":                              gpudevice.StatusOutOfMemory,
		"CUDA_ERROR_NO_DEVICE":                                  gpudevice.StatusNoDevice,

		"sizeof(CUtensorMap)":                      gpudevice.TensorMapSize,
		"sizeof(CUlaunchAttribute)":                unsafe.Sizeof(attribute),
		"offsetof(CUlaunchAttribute, value)":       unsafe.Offsetof(attribute.value),
		"sizeof(CUlaunchConfig)":                   unsafe.Sizeof(config),
		"offsetof(CUlaunchConfig, blockDimX)":      unsafe.Offsetof(config.block),
		"offsetof(CUlaunchConfig, sharedMemBytes)": unsafe.Offsetof(config.shared),
		"offsetof(CUlaunchConfig, hStream)":        unsafe.Offsetof(config.stream),
		"offsetof(CUlaunchConfig, attrs)":          unsafe.Offsetof(config.attributes),
		"offsetof(CUlaunchConfig, numAttrs)":       unsafe.Offsetof(config.attributeCount),
	}
	for code, width := range swizzles[1:] {
		values[fmt.Sprintf("CU_TENSOR_MAP_SWIZZLE_%dB", width)] = uintptr(code + 1)
	}
	for dtype, code := range tensorMapTypes {
		if dtype != ndarray.Bool && dtype != ndarray.Int8 && dtype != ndarray.Int16 {
			values["CU_TENSOR_MAP_DATA_TYPE_"+strings.ToUpper(dtype.String())] = code
		}
	}
	gputest.CheckHeader(t, "cuda.h", []string{"-I" + headerFolder(t)}, values)
}
