package cuda

import (
	"errors"
	"sync"
	"time"
	"unsafe"

	"github.com/trivet/trivet/internal/gpu"
)

// primaryContext is an open GPU.
type primaryContext struct {
	api     *api
	version int
	handle  uintptr

	mutex   sync.Mutex
	kernels map[gpu.KernelHandle]*kernelState
}

var _ interface {
	gpu.Capturer
	gpu.Timer
	gpu.TensorMapper
	gpu.ParamLister
} = (*primaryContext)(nil)

func (c *primaryContext) Enter() (uintptr, error) { return 0, c.api.pushContext.Call(c.handle) }

func (c *primaryContext) Leave(uintptr) { c.api.popContext.Status(0) }

func (c *primaryContext) Alloc(size int) (address gpu.Pointer, err error) {
	err = c.api.alloc.Call(uintptr(unsafe.Pointer(&address)), uintptr(size))
	return address, err
}

func (c *primaryContext) Free(address gpu.Pointer) error { return c.api.free.Call(uintptr(address)) }

func (c *primaryContext) AllocPinned(size int) (gpu.Pinned, error) {
	var host *byte
	if err := c.api.hostAlloc.Call(uintptr(unsafe.Pointer(&host)), uintptr(size), hostAllocPortable|hostAllocMapped); err != nil {
		return gpu.Pinned{}, err
	}
	pinned := gpu.Pinned{Bytes: unsafe.Slice(host, size)}
	if err := c.api.hostPointer.Call(uintptr(unsafe.Pointer(&pinned.Address)), uintptr(unsafe.Pointer(host)), 0); err != nil {
		return gpu.Pinned{}, errors.Join(err, c.FreePinned(pinned))
	}
	return pinned, nil
}

func (c *primaryContext) FreePinned(pinned gpu.Pinned) error {
	return c.api.hostFree.Call(uintptr(unsafe.Pointer(&pinned.Bytes[0])))
}

func (c *primaryContext) Upload(dst gpu.Pointer, src []byte, stream gpu.StreamHandle) error {
	return c.api.upload.Call(uintptr(dst), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src)), uintptr(stream))
}

func (c *primaryContext) Download(dst []byte, src gpu.Pointer, stream gpu.StreamHandle) error {
	return c.api.download.Call(uintptr(unsafe.Pointer(&dst[0])), uintptr(src), uintptr(len(dst)), uintptr(stream))
}

func (c *primaryContext) Copy(dst, src gpu.Pointer, size int, stream gpu.StreamHandle) error {
	return c.api.copy.Call(uintptr(dst), uintptr(src), uintptr(size), uintptr(stream))
}

func (c *primaryContext) Zero(dst gpu.Pointer, size int, stream gpu.StreamHandle) error {
	return c.api.fill.Call(uintptr(dst), 0, uintptr(size), uintptr(stream))
}

func (c *primaryContext) NewStream() (stream gpu.StreamHandle, err error) {
	err = c.api.createStream.Call(uintptr(unsafe.Pointer(&stream)), streamNonBlocking)
	return stream, err
}

func (c *primaryContext) Synchronize(stream gpu.StreamHandle) error {
	return c.api.synchronize.Call(uintptr(stream))
}

func (c *primaryContext) DestroyStream(stream gpu.StreamHandle) error {
	return c.api.destroyStream.Call(uintptr(stream))
}

func (c *primaryContext) NewEvent() (event gpu.EventHandle, err error) {
	err = c.api.createEvent.Call(uintptr(unsafe.Pointer(&event)), 0)
	return event, err
}

func (c *primaryContext) Record(event gpu.EventHandle, stream gpu.StreamHandle) error {
	return c.api.record.Call(uintptr(event), uintptr(stream))
}

func (c *primaryContext) Elapsed(start, stop gpu.EventHandle) (time.Duration, error) {
	if err := c.api.awaitEvent.Call(uintptr(stop)); err != nil {
		return 0, err
	}
	var milliseconds float32
	err := c.api.elapsed.Call(uintptr(unsafe.Pointer(&milliseconds)), uintptr(start), uintptr(stop))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

func (c *primaryContext) DestroyEvent(event gpu.EventHandle) error {
	return c.api.destroyEvent.Call(uintptr(event))
}

func (c *primaryContext) BeginCapture(stream gpu.StreamHandle) error {
	return c.api.beginCapture.Call(uintptr(stream), captureThreadLocal)
}

func (c *primaryContext) EndCapture(stream gpu.StreamHandle) (executable gpu.GraphHandle, err error) {
	var graph uintptr
	if err := c.api.endCapture.Call(uintptr(stream), uintptr(unsafe.Pointer(&graph))); err != nil {
		return 0, err
	}
	defer c.api.destroyGraph.Status(graph)
	err = c.api.instantiate.Call(uintptr(unsafe.Pointer(&executable)), graph, 0)
	return executable, err
}

func (c *primaryContext) LaunchGraph(graph gpu.GraphHandle, stream gpu.StreamHandle) error {
	return c.api.launchGraph.Call(uintptr(graph), uintptr(stream))
}

func (c *primaryContext) DestroyGraph(graph gpu.GraphHandle) error {
	return c.api.destroyExecutable.Call(uintptr(graph))
}
