// Package gpudevice is what CUDA, HIP, Vulkan and the emulator share. Each of them supplies a [Driver]; device
// memory, the module node and the executor of plans are written once, here, on top of that.
package gpudevice

import (
	"context"
	"errors"
	"time"

	"github.com/trivet/trivet/internal/launch"
)

// A driver's handles. They mean nothing to Go, and zero is none.
type (
	// Pointer is an address in device memory.
	Pointer uint64
	// StreamHandle is a queue of work. Only a caller can supply the zero stream, the driver's default.
	StreamHandle uintptr
	// CodeHandle is code that is loaded on a device.
	CodeHandle uintptr
	// KernelHandle is one function of loaded code.
	KernelHandle uintptr
	// EventHandle is a point in a stream.
	EventHandle uintptr
	// GraphHandle is captured work that is ready to launch.
	GraphHandle uintptr
)

// ErrOutOfMemory is wrapped by a driver's error when the device has no room. The device stays usable.
var ErrOutOfMemory = errors.New("out of device memory")

// Driver is one kind of device.
type Driver interface {
	// Devices describes every device, by id, or says why there is none.
	Devices() ([]Info, error)
	// Open prepares a device that Devices listed. Once it has succeeded it is not called again for that id.
	Open(id int) (Context, error)
}

// Info describes a device.
type Info struct {
	Name       string
	Arch       string // "sm_90", or an AMD target id such as "gfx90a:sramecc+:xnack-"
	Memory     int64  // bytes
	Processors int    // multiprocessors, or compute units
	MaxShared  int    // bytes of shared memory that one block may have
	MaxGrid    [3]int // blocks along each axis

	// The rest is for Vulkan only, where no name tells what a device can do.
	Targets  []string // those that it runs, best first
	Fault    string   // why it cannot be opened, if so
	Software bool
}

// Context is an open device. Its methods may be called from many goroutines, each locked to its
// thread and between Enter and Leave. A method that takes a stream may return before its work is done.
type Context interface {
	// Enter makes the device current on this thread, and returns what Leave needs to undo that.
	Enter() (previous uintptr, err error)
	Leave(previous uintptr)

	// Alloc returns size > 0 bytes, aligned to 256.
	Alloc(size int) (Pointer, error)
	Free(Pointer) error
	// AllocPinned returns host memory that kernels reach at the address given with it.
	AllocPinned(size int) (Pinned, error)
	FreePinned(Pinned) error
	// Upload, Download and Copy move at least one byte. Host memory must stay in place until the stream is idle.
	Upload(dst Pointer, src []byte, stream StreamHandle) error
	Download(dst []byte, src Pointer, stream StreamHandle) error
	Copy(dst, src Pointer, size int, stream StreamHandle) error

	NewStream() (StreamHandle, error)
	Synchronize(StreamHandle) error
	DestroyStream(StreamHandle) error

	// Load takes code that is known to be whole and to fit the device: for AMD, one bare code object.
	Load(code []byte) (CodeHandle, error)
	Unload(CodeHandle) error
	Kernel(code CodeHandle, name string) (KernelHandle, error)
	// Launch has copied the arguments by the time it returns.
	Launch(ctx context.Context, launch *Launch, stream StreamHandle) error
}

// Pinned is page-locked host memory.
type Pinned struct {
	Bytes   []byte
	Address Pointer
}

// Launch is one call of a kernel.
type Launch struct {
	Kernel      KernelHandle
	Grid, Block [3]int // in blocks, and in threads; each at least 1
	Shared      int    // bytes of dynamic shared memory
	// Args holds the explicit arguments, each naturally aligned, at Offsets.
	Args    []byte
	Offsets []int

	// The rest is for NVIDIA only.
	Overlap          bool // programmatic dependent launch
	Cooperative      bool
	Cluster          [3]int // zero unless the caller chooses it
	PreferredCluster [3]int
	RequiredBlock    bool // the code fixes Block and Cluster
}

// Capturer is a Context that can record a stream's work and replay it. Without it, kernels are launched one by one.
type Capturer interface {
	BeginCapture(StreamHandle) error
	// EndCapture is called on the thread that began, even if a launch between them failed.
	EndCapture(StreamHandle) (GraphHandle, error)
	LaunchGraph(GraphHandle, StreamHandle) error
	DestroyGraph(GraphHandle) error
}

// Timer is a Context with a clock. Without it, a device gives no timings.
type Timer interface {
	NewEvent() (EventHandle, error)
	Record(EventHandle, StreamHandle) error
	// Elapsed waits for the second event.
	Elapsed(start, stop EventHandle) (time.Duration, error)
	DestroyEvent(EventHandle) error
}

// Awaiter is a Timer whose events many threads can wait for at once. Without it, a download is delivered only as a whole.
type Awaiter interface {
	Timer
	Await(EventHandle) error
}

// TensorMapSize is the bytes in an encoded tensor map.
const TensorMapSize = 128

// TensorMapper is a Context that can encode tensor maps.
type TensorMapper interface {
	EncodeTensorMap(*TensorMap) ([TensorMapSize]byte, error)
}

// TensorMap is a tensor map over one buffer.
type TensorMap struct {
	Address Pointer
	launch.TensorMap
}

// ParamLister is a Context that knows the parameters of kernels whose code does not describe them to us.
type ParamLister interface {
	// ParamSizes returns the bytes in each parameter, or false if the driver cannot tell.
	ParamSizes(KernelHandle) ([]int, bool)
}
