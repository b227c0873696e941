package hip

import (
	"fmt"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
)

// Constants of hip_runtime_api.h, the same in HIP 5, 6 and 7.
const (
	attributeMaxGridX   = 29 // then y and z
	attributeProcessors = 63
	attributeMaxShared  = 74

	hostToDevice   = 1
	deviceToHost   = 2
	deviceToDevice = 3

	hostAllocPortable  = 1
	hostAllocMapped    = 2
	streamNonBlocking  = 1
	captureThreadLocal = 1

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
	alloc, free, hostAlloc, hostPointer, hostFree, copy      gpudevice.Entry
	createStream, synchronize, destroyStream                 gpudevice.Entry
	createEvent, record, awaitEvent, elapsed, destroyEvent   gpudevice.Entry
	load, unload, function, launch                           gpudevice.Entry
	beginCapture, endCapture, instantiate, destroyGraph      gpudevice.Entry
	launchGraph, destroyExecutable                           gpudevice.Entry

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

		alloc:       b.Need("hipMalloc"),
		free:        b.Need("hipFree"),
		hostAlloc:   b.Need("hipHostMalloc"),
		hostPointer: b.Need("hipHostGetDevicePointer"),
		hostFree:    b.Need("hipHostFree"),
		copy:        b.Need("hipMemcpyAsync"),

		createStream:  b.Need("hipStreamCreateWithFlags"),
		synchronize:   b.Need("hipStreamSynchronize"),
		destroyStream: b.Need("hipStreamDestroy"),
		createEvent:   b.Need("hipEventCreate"),
		record:        b.Need("hipEventRecord"),
		awaitEvent:    b.Need("hipEventSynchronize"),
		elapsed:       b.Need("hipEventElapsedTime"),
		destroyEvent:  b.Need("hipEventDestroy"),

		load:     b.Need("hipModuleLoadData"),
		unload:   b.Need("hipModuleUnload"),
		function: b.Need("hipModuleGetFunction"),
		launch:   b.Need("hipModuleLaunchKernel"),

		beginCapture:      b.Need("hipStreamBeginCapture"),
		endCapture:        b.Need("hipStreamEndCapture"),
		instantiate:       b.Need("hipGraphInstantiate"),
		destroyGraph:      b.Need("hipGraphDestroy"),
		launchGraph:       b.Need("hipGraphLaunch"),
		destroyExecutable: b.Need("hipGraphExecDestroy"),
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
