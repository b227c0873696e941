package cuda

import (
	"errors"
	"sync"
	"time"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
)

// primaryContext is an open GPU.
type primaryContext struct {
	api     *api
	version int
	handle  uintptr

	mutex   sync.Mutex
	kernels map[gpudevice.KernelHandle]*kernelState
}

var _ interface {
	gpudevice.Capturer
	gpudevice.Awaiter
	gpudevice.TensorMapper
	gpudevice.ParamLister
} = (*primaryContext)(nil)

func (c *primaryContext) Enter() (uintptr, error) { return 0, c.api.pushContext.Call(c.handle) }

func (c *primaryContext) Leave(uintptr) { c.api.popContext.Status(0) }

func (c *primaryContext) Alloc(size int) (address gpudevice.Pointer, err error) {
	err = c.api.alloc.Call(uintptr(unsafe.Pointer(&address)), uintptr(size))
	return address, err
}

func (c *primaryContext) Free(address gpudevice.Pointer) error {
	return c.api.free.Call(uintptr(address))
}

func (c *primaryContext) AllocPinned(size int) (gpudevice.Pinned, error) {
	var host *byte
	if err := c.api.hostAlloc.Call(uintptr(unsafe.Pointer(&host)), uintptr(size), hostAllocPortable|hostAllocMapped); err != nil {
		return gpudevice.Pinned{}, err
	}
	pinned := gpudevice.Pinned{Bytes: unsafe.Slice(host, size)}
	if err := c.api.hostPointer.Call(uintptr(unsafe.Pointer(&pinned.Address)), uintptr(unsafe.Pointer(host)), 0); err != nil {
		return gpudevice.Pinned{}, errors.Join(err, c.FreePinned(pinned))
	}
	return pinned, nil
}

func (c *primaryContext) FreePinned(pinned gpudevice.Pinned) error {
	return c.api.hostFree.Call(uintptr(unsafe.Pointer(&pinned.Bytes[0])))
}

func (c *primaryContext) Upload(dst gpudevice.Pointer, src []byte, stream gpudevice.StreamHandle) error {
	return c.api.upload.Call(uintptr(dst), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src)), uintptr(stream))
}

func (c *primaryContext) Download(dst []byte, src gpudevice.Pointer, stream gpudevice.StreamHandle) error {
	return c.api.download.Call(uintptr(unsafe.Pointer(&dst[0])), uintptr(src), uintptr(len(dst)), uintptr(stream))
}

func (c *primaryContext) Copy(dst, src gpudevice.Pointer, size int, stream gpudevice.StreamHandle) error {
	return c.api.copy.Call(uintptr(dst), uintptr(src), uintptr(size), uintptr(stream))
}

func (c *primaryContext) NewStream() (stream gpudevice.StreamHandle, err error) {
	err = c.api.createStream.Call(uintptr(unsafe.Pointer(&stream)), streamNonBlocking)
	return stream, err
}

func (c *primaryContext) Synchronize(stream gpudevice.StreamHandle) error {
	return c.api.synchronize.Call(uintptr(stream))
}

func (c *primaryContext) DestroyStream(stream gpudevice.StreamHandle) error {
	return c.api.destroyStream.Call(uintptr(stream))
}

func (c *primaryContext) NewEvent() (event gpudevice.EventHandle, err error) {
	err = c.api.createEvent.Call(uintptr(unsafe.Pointer(&event)), 0)
	return event, err
}

func (c *primaryContext) Record(event gpudevice.EventHandle, stream gpudevice.StreamHandle) error {
	return c.api.record.Call(uintptr(event), uintptr(stream))
}

func (c *primaryContext) Await(event gpudevice.EventHandle) error {
	return c.api.awaitEvent.Call(uintptr(event))
}

func (c *primaryContext) Elapsed(start, stop gpudevice.EventHandle) (time.Duration, error) {
	if err := c.Await(stop); err != nil {
		return 0, err
	}
	var milliseconds float32
	err := c.api.elapsed.Call(uintptr(unsafe.Pointer(&milliseconds)), uintptr(start), uintptr(stop))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

func (c *primaryContext) DestroyEvent(event gpudevice.EventHandle) error {
	return c.api.destroyEvent.Call(uintptr(event))
}

func (c *primaryContext) BeginCapture(stream gpudevice.StreamHandle) error {
	return c.api.beginCapture.Call(uintptr(stream), captureThreadLocal)
}

func (c *primaryContext) EndCapture(stream gpudevice.StreamHandle) (executable gpudevice.GraphHandle, err error) {
	var graph uintptr
	if err := c.api.endCapture.Call(uintptr(stream), uintptr(unsafe.Pointer(&graph))); err != nil {
		return 0, err
	}
	defer c.api.destroyGraph.Status(graph)
	err = c.api.instantiate.Call(uintptr(unsafe.Pointer(&executable)), graph, 0)
	return executable, err
}

func (c *primaryContext) LaunchGraph(graph gpudevice.GraphHandle, stream gpudevice.StreamHandle) error {
	return c.api.launchGraph.Call(uintptr(graph), uintptr(stream))
}

func (c *primaryContext) DestroyGraph(graph gpudevice.GraphHandle) error {
	return c.api.destroyExecutable.Call(uintptr(graph))
}
