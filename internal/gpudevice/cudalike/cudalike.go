// Package cudalike is the part of a [gpudevice.Context] in which CUDA and HIP differ only by their functions' names.
package cudalike

import (
	"errors"
	"time"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
)

// Constants that have the same number in both. Each driver's tests compare them with its header.
const (
	HostAllocPortable  = 1
	HostAllocMapped    = 2
	StreamNonBlocking  = 1
	CaptureThreadLocal = 1
)

// API has the functions that take the same arguments in both libraries, or in one of them a few more that are zero.
// A C function ignores those that it does not take.
type API struct {
	Alloc, Free, HostAlloc, HostPointer, HostFree          gpudevice.Entry
	CreateStream, Synchronize, DestroyStream               gpudevice.Entry
	CreateEvent, Record, AwaitEvent, Elapsed, DestroyEvent gpudevice.Entry
	BeginCapture, EndCapture, Instantiate, DestroyGraph    gpudevice.Entry
	LaunchGraph, DestroyExecutable                         gpudevice.Entry
}

// Resources gives a context its memory, streams and events.
type Resources struct{ API *API }

func (c Resources) Alloc(size int) (address gpudevice.Pointer, err error) {
	err = c.API.Alloc.Call(uintptr(unsafe.Pointer(&address)), uintptr(size))
	return address, err
}

func (c Resources) Free(address gpudevice.Pointer) error {
	return c.API.Free.Call(uintptr(address))
}

func (c Resources) AllocPinned(size int) (gpudevice.Pinned, error) {
	var host *byte
	if err := c.API.HostAlloc.Call(uintptr(unsafe.Pointer(&host)), uintptr(size), HostAllocPortable|HostAllocMapped); err != nil {
		return gpudevice.Pinned{}, err
	}
	pinned := gpudevice.Pinned{Bytes: unsafe.Slice(host, size)}
	if err := c.API.HostPointer.Call(uintptr(unsafe.Pointer(&pinned.Address)), uintptr(unsafe.Pointer(host)), 0); err != nil {
		return gpudevice.Pinned{}, errors.Join(err, c.FreePinned(pinned))
	}
	return pinned, nil
}

func (c Resources) FreePinned(pinned gpudevice.Pinned) error {
	return c.API.HostFree.Call(uintptr(unsafe.Pointer(&pinned.Bytes[0])))
}

func (c Resources) NewStream() (stream gpudevice.StreamHandle, err error) {
	err = c.API.CreateStream.Call(uintptr(unsafe.Pointer(&stream)), StreamNonBlocking)
	return stream, err
}

func (c Resources) Synchronize(stream gpudevice.StreamHandle) error {
	return c.API.Synchronize.Call(uintptr(stream))
}

func (c Resources) DestroyStream(stream gpudevice.StreamHandle) error {
	return c.API.DestroyStream.Call(uintptr(stream))
}

func (c Resources) NewEvent() (event gpudevice.EventHandle, err error) {
	err = c.API.CreateEvent.Call(uintptr(unsafe.Pointer(&event)), 0) // only CUDA takes flags
	return event, err
}

func (c Resources) Record(event gpudevice.EventHandle, stream gpudevice.StreamHandle) error {
	return c.API.Record.Call(uintptr(event), uintptr(stream))
}

func (c Resources) Await(event gpudevice.EventHandle) error {
	return c.API.AwaitEvent.Call(uintptr(event))
}

func (c Resources) Elapsed(start, stop gpudevice.EventHandle) (time.Duration, error) {
	if err := c.Await(stop); err != nil {
		return 0, err
	}
	var milliseconds float32
	err := c.API.Elapsed.Call(uintptr(unsafe.Pointer(&milliseconds)), uintptr(start), uintptr(stop))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

func (c Resources) DestroyEvent(event gpudevice.EventHandle) error {
	return c.API.DestroyEvent.Call(uintptr(event))
}

// Graphs makes a context a [gpudevice.Capturer].
type Graphs struct{ API *API }

func (c Graphs) BeginCapture(stream gpudevice.StreamHandle) error {
	return c.API.BeginCapture.Call(uintptr(stream), CaptureThreadLocal)
}

func (c Graphs) EndCapture(stream gpudevice.StreamHandle) (executable gpudevice.GraphHandle, err error) {
	var graph uintptr
	if err := c.API.EndCapture.Call(uintptr(stream), uintptr(unsafe.Pointer(&graph))); err != nil {
		return 0, err
	}
	defer c.API.DestroyGraph.Status(graph)
	err = c.API.Instantiate.Call(uintptr(unsafe.Pointer(&executable)), graph, 0, 0, 0) // no flags for CUDA, and no log for HIP
	return executable, err
}

func (c Graphs) LaunchGraph(graph gpudevice.GraphHandle, stream gpudevice.StreamHandle) error {
	return c.API.LaunchGraph.Call(uintptr(graph), uintptr(stream))
}

func (c Graphs) DestroyGraph(graph gpudevice.GraphHandle) error {
	return c.API.DestroyExecutable.Call(uintptr(graph))
}
