package cuda

import (
	"sync"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/cudalike"
)

// primaryContext is an open GPU.
type primaryContext struct {
	cudalike.Resources
	cudalike.Graphs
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

func (c *primaryContext) Upload(dst gpudevice.Pointer, src []byte, stream gpudevice.StreamHandle) error {
	return c.api.upload.Call(uintptr(dst), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src)), uintptr(stream))
}

func (c *primaryContext) Download(dst []byte, src gpudevice.Pointer, stream gpudevice.StreamHandle) error {
	return c.api.download.Call(uintptr(unsafe.Pointer(&dst[0])), uintptr(src), uintptr(len(dst)), uintptr(stream))
}

func (c *primaryContext) Copy(dst, src gpudevice.Pointer, size int, stream gpudevice.StreamHandle) error {
	return c.api.copy.Call(uintptr(dst), uintptr(src), uintptr(size), uintptr(stream))
}
