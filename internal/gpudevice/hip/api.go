package hip

import (
	"fmt"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/cudalike"
)

// Constants of hip_runtime_api.h, the same in HIP 5, 6 and 7.
const (
	attributeMaxGridX   = 29 // then y and z
	attributeProcessors = 63
	attributeMaxShared  = 74

	hostToDevice   = 1
	deviceToHost   = 2
	deviceToDevice = 3

	launchBuffer     = 1
	launchBufferSize = 2
	launchEnd        = 3
)

// propertiesLayout locates what is read from hipDeviceProp_t, which starts with the device's name.
type propertiesLayout struct{ size, memory, arch int }

var (
	propertiesOfHIP5 = propertiesLayout{size: 792, memory: 256, arch: 396}
	propertiesOfHIP6 = propertiesLayout{size: 1472, memory: 288, arch: 1160}
)

// textSize is the size of the name and of the target id.
const textSize = 256

// api is the part of AMD's runtime library that is used.
type api struct {
	errorName, errorString, lastError, runtimeVersion        gpudevice.Entry
	deviceCount, properties, attribute, getDevice, setDevice gpudevice.Entry
	copy, load, unload, function, launch                     gpudevice.Entry

	common cudalike.API
	layout propertiesLayout
}

func bind(library *dl.Library) (*api, error) {
	a := new(api)
	b := gpudevice.Binder{Library: library, Explain: a.explain}
	*a = api{
		errorName:      b.Need("hipGetErrorName"),
		errorString:    b.Need("hipGetErrorString"),
		lastError:      b.Need("hipGetLastError"),
		runtimeVersion: b.Need("hipRuntimeGetVersion"),

		deviceCount: b.Need("hipGetDeviceCount"),
		properties:  b.Want("hipGetDevicePropertiesR0600"),
		layout:      propertiesOfHIP6,
		attribute:   b.Need("hipDeviceGetAttribute"),
		getDevice:   b.Need("hipGetDevice"),
		setDevice:   b.Need("hipSetDevice"),

		copy: b.Need("hipMemcpyAsync"),

		load:     b.Need("hipModuleLoadData"),
		unload:   b.Need("hipModuleUnload"),
		function: b.Need("hipModuleGetFunction"),
		launch:   b.Need("hipModuleLaunchKernel"),

		common: cudalike.API{
			Alloc:       b.Need("hipMalloc"),
			Free:        b.Need("hipFree"),
			HostAlloc:   b.Need("hipHostMalloc"),
			HostPointer: b.Need("hipHostGetDevicePointer"),
			HostFree:    b.Need("hipHostFree"),

			CreateStream:  b.Need("hipStreamCreateWithFlags"),
			Synchronize:   b.Need("hipStreamSynchronize"),
			DestroyStream: b.Need("hipStreamDestroy"),
			CreateEvent:   b.Need("hipEventCreate"),
			Record:        b.Need("hipEventRecord"),
			AwaitEvent:    b.Need("hipEventSynchronize"),
			Elapsed:       b.Need("hipEventElapsedTime"),
			DestroyEvent:  b.Need("hipEventDestroy"),

			BeginCapture:      b.Need("hipStreamBeginCapture"),
			EndCapture:        b.Need("hipStreamEndCapture"),
			Instantiate:       b.Need("hipGraphInstantiate"),
			DestroyGraph:      b.Need("hipGraphDestroy"),
			LaunchGraph:       b.Need("hipGraphLaunch"),
			DestroyExecutable: b.Need("hipGraphExecDestroy"),
		},
	}
	if !a.properties.Found() {
		a.properties, a.layout = b.Need("hipGetDeviceProperties"), propertiesOfHIP5
	}
	if err := b.Err(); err != nil {
		return nil, fmt.Errorf("the HIP runtime is not one of ROCm 5, 6 or 7: %w", err)
	}
	return a, nil
}

func (a *api) explain(status int32) error {
	// HIP 7 keeps a failure until it is read, and another library on this thread would take it for its own.
	a.lastError.Status()
	text := a.errorName.Text(status)
	if sentence := a.errorString.Text(status); sentence != text {
		text += ": " + sentence
	}
	return &gpudevice.StatusError{Status: status, Text: text}
}
