package hip

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"sync"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/cudalike"
	"github.com/trivet/trivet/internal/hostmem"
)

// deviceContext is an open GPU.
type deviceContext struct {
	cudalike.Resources
	api     *api
	id      uintptr
	release string

	mutex sync.Mutex
	// images has the bytes of each loaded module: HIP keeps their address, and may read them later.
	images map[gpudevice.CodeHandle]hostmem.Block
}

var (
	_ gpudevice.Awaiter  = (*deviceContext)(nil)
	_ gpudevice.Capturer = graphContext{}
)

func (c *deviceContext) Enter() (uintptr, error) {
	var previous int32
	if err := c.api.getDevice.Call(uintptr(unsafe.Pointer(&previous))); err != nil || uintptr(previous) == c.id {
		return c.id, err
	}
	return uintptr(previous), c.api.setDevice.Call(c.id)
}

func (c *deviceContext) Leave(previous uintptr) {
	if previous != c.id {
		c.api.setDevice.Status(previous)
	}
}

func (c *deviceContext) Upload(dst gpudevice.Pointer, src []byte, stream gpudevice.StreamHandle) error {
	return c.api.copy.Call(uintptr(dst), uintptr(unsafe.Pointer(&src[0])), uintptr(len(src)), hostToDevice, uintptr(stream))
}

func (c *deviceContext) Download(dst []byte, src gpudevice.Pointer, stream gpudevice.StreamHandle) error {
	return c.api.copy.Call(uintptr(unsafe.Pointer(&dst[0])), uintptr(src), uintptr(len(dst)), deviceToHost, uintptr(stream))
}

func (c *deviceContext) Copy(dst, src gpudevice.Pointer, size int, stream gpudevice.StreamHandle) error {
	return c.api.copy.Call(uintptr(dst), uintptr(src), uintptr(size), deviceToDevice, uintptr(stream))
}

func (c *deviceContext) Load(code []byte) (module gpudevice.CodeHandle, err error) {
	image, err := hostmem.Alloc(len(code))
	if err != nil {
		return 0, err
	}
	copy(image.Bytes, code)
	if err := c.api.load.Call(uintptr(unsafe.Pointer(&module)), image.Address()); err != nil {
		return 0, errors.Join(fmt.Errorf("HIP %s: %w", c.release, err), image.Free())
	}
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.images[module] = image
	return module, nil
}

func (c *deviceContext) Unload(code gpudevice.CodeHandle) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if err := c.api.unload.Call(uintptr(code)); err != nil {
		return err
	}
	defer delete(c.images, code)
	return c.images[code].Free()
}

func (c *deviceContext) Kernel(code gpudevice.CodeHandle, name string) (kernel gpudevice.KernelHandle, err error) {
	symbol := append([]byte(name), 0)
	err = c.api.function.Call(uintptr(unsafe.Pointer(&kernel)), uintptr(code), uintptr(unsafe.Pointer(&symbol[0])))
	return kernel, err
}

// launchExtra is hipModuleLaunchKernel's list of extras, followed by the size that it points to.
type launchExtra struct {
	list [5]uintptr
	size uintptr
}

func (c *deviceContext) Launch(_ context.Context, l *gpudevice.Launch, stream gpudevice.StreamHandle) error {
	for axis, blocks := range l.Grid {
		if blocks*l.Block[axis] > math.MaxUint32 {
			return fmt.Errorf("%d blocks of %d threads along one axis pass HIP's limit of 2^32 threads", blocks, l.Block[axis])
		}
	}
	var extra *launchExtra
	if len(l.Args) > 0 {
		extra = &launchExtra{size: uintptr(len(l.Args))}
		var pinner runtime.Pinner
		pinner.Pin(extra)
		pinner.Pin(&l.Args[0])
		defer pinner.Unpin()
		extra.list = [...]uintptr{
			launchBuffer, uintptr(unsafe.Pointer(&l.Args[0])), launchBufferSize, uintptr(unsafe.Pointer(&extra.size)), launchEnd,
		}
	}
	return c.api.launch.Call(uintptr(l.Kernel),
		uintptr(l.Grid[0]), uintptr(l.Grid[1]), uintptr(l.Grid[2]),
		uintptr(l.Block[0]), uintptr(l.Block[1]), uintptr(l.Block[2]),
		uintptr(l.Shared), uintptr(stream), 0, uintptr(unsafe.Pointer(extra)))
}

// graphContext is an open GPU whose runtime has graphs that can be relied on.
type graphContext struct {
	*deviceContext
	cudalike.Graphs
}
