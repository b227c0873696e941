package cuda

import (
	"fmt"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/cudalike"
)

// Constants of cuda.h.
const (
	attributeMaxGridX   = 5 // then y and z
	attributeProcessors = 16
	attributeMajor      = 75
	attributeMinor      = 76
	attributeMaxShared  = 97

	jitErrorLog     = 5
	jitErrorLogSize = 6

	functionMaxDynamicShared = 8
	functionLargeClusters    = 14

	requiredBlockDimension = 1

	launchCooperative      = 2
	launchCluster          = 4
	launchOverlap          = 6
	launchPreferredCluster = 11
)

// launchConfig is CUlaunchConfig.
type launchConfig struct {
	grid, block    [3]uint32
	shared         uint32
	stream         gpudevice.StreamHandle
	attributes     *launchAttribute
	attributeCount uint32
}

// launchAttribute is CUlaunchAttribute.
type launchAttribute struct {
	id    uint64
	value [16]uint32
}

// api is the part of NVIDIA's driver library that is used. CUDA 11.4 has all that is not optional.
type api struct {
	errorName, errorString, initialize, driverVersion                       gpudevice.Entry
	deviceCount, device, deviceName, deviceMemory, deviceAttribute          gpudevice.Entry
	retainContext, pushContext, popContext                                  gpudevice.Entry
	upload, download, copy                                                  gpudevice.Entry
	load, unload, function, setAttribute, paramInfo, launch, launchExtended gpudevice.Entry
	encodeTiled, encodeIm2col                                               gpudevice.Entry

	common cudalike.API
}

func bind(library *dl.Library) (*api, error) {
	a := new(api)
	b := gpudevice.Binder{Library: library, Explain: a.explain}
	*a = api{
		errorName:     b.Need("cuGetErrorName"),
		errorString:   b.Need("cuGetErrorString"),
		initialize:    b.Need("cuInit"),
		driverVersion: b.Need("cuDriverGetVersion"),

		deviceCount:     b.Need("cuDeviceGetCount"),
		device:          b.Need("cuDeviceGet"),
		deviceName:      b.Need("cuDeviceGetName"),
		deviceMemory:    b.Need("cuDeviceTotalMem_v2"),
		deviceAttribute: b.Need("cuDeviceGetAttribute"),
		retainContext:   b.Need("cuDevicePrimaryCtxRetain"),
		pushContext:     b.Need("cuCtxPushCurrent_v2"),
		popContext:      b.Need("cuCtxPopCurrent_v2"),

		upload:   b.Need("cuMemcpyHtoDAsync_v2"),
		download: b.Need("cuMemcpyDtoHAsync_v2"),
		copy:     b.Need("cuMemcpyDtoDAsync_v2"),

		load:           b.Need("cuModuleLoadDataEx"),
		unload:         b.Need("cuModuleUnload"),
		function:       b.Need("cuModuleGetFunction"),
		setAttribute:   b.Need("cuFuncSetAttribute"),
		paramInfo:      b.Want("cuFuncGetParamInfo"),
		launch:         b.Need("cuLaunchKernel"),
		launchExtended: b.Want("cuLaunchKernelEx"),

		encodeTiled:  b.Want("cuTensorMapEncodeTiled"),
		encodeIm2col: b.Want("cuTensorMapEncodeIm2col"),

		common: cudalike.API{
			Alloc:       b.Need("cuMemAlloc_v2"),
			Free:        b.Need("cuMemFree_v2"),
			HostAlloc:   b.Need("cuMemHostAlloc"),
			HostPointer: b.Need("cuMemHostGetDevicePointer_v2"),
			HostFree:    b.Need("cuMemFreeHost"),

			CreateStream:  b.Need("cuStreamCreate"),
			Synchronize:   b.Need("cuStreamSynchronize"),
			DestroyStream: b.Need("cuStreamDestroy_v2"),
			CreateEvent:   b.Need("cuEventCreate"),
			Record:        b.Need("cuEventRecord"),
			AwaitEvent:    b.Need("cuEventSynchronize"),
			Elapsed:       b.Need("cuEventElapsedTime"),
			DestroyEvent:  b.Need("cuEventDestroy_v2"),

			BeginCapture:      b.Need("cuStreamBeginCapture_v2"),
			EndCapture:        b.Need("cuStreamEndCapture"),
			Instantiate:       b.Need("cuGraphInstantiateWithFlags"),
			DestroyGraph:      b.Need("cuGraphDestroy"),
			LaunchGraph:       b.Need("cuGraphLaunch"),
			DestroyExecutable: b.Need("cuGraphExecDestroy"),
		},
	}
	if err := b.Err(); err != nil {
		return nil, fmt.Errorf("the NVIDIA driver is too old; install one for CUDA 11.4 or later: %w", err)
	}
	return a, nil
}

func (a *api) explain(status int32) error {
	// These two fail on a status that they do not know, and that failure must not be explained in turn.
	var name, text uintptr
	a.errorName.Status(uintptr(status), uintptr(unsafe.Pointer(&name)))
	a.errorString.Status(uintptr(status), uintptr(unsafe.Pointer(&text)))
	if name == 0 {
		return &gpudevice.StatusError{Status: status, Text: "unknown failure"}
	}
	return &gpudevice.StatusError{Status: status, Text: dl.String(name) + ": " + dl.String(text)}
}
