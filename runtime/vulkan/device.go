package vulkan

import (
	"fmt"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
)

// device is an open GPU. Its streams share one queue.
type device struct {
	*adapter
	api    *api
	driver *driver
	handle uintptr

	queueMutex sync.Mutex
	queue      uintptr

	// local holds arrays, pinned what is copied to and from them, and arguments what launches cannot push.
	local, pinned, arguments heap
	copier                   func() (*pipeline, error)

	streams   handles[gpudevice.StreamHandle, stream]
	programs  handles[gpudevice.CodeHandle, program]
	pipelines handles[gpudevice.KernelHandle, pipeline]
	graphs    handles[gpudevice.GraphHandle, recording]
	events    handles[gpudevice.EventHandle, event]
}

var _ interface {
	gpudevice.Context
	gpudevice.Capturer
	gpudevice.Timer
} = (*device)(nil)

func (d *driver) open(a *adapter) (gpudevice.Context, error) {
	priority := float32(1)
	info := deviceCreateInfo{
		sType: typeDevice, pNext: unsafe.Pointer(a.features.wanted().chain(a.extensions)), queueCreateInfoCount: 1,
		pQueueCreateInfos: &deviceQueueCreateInfo{sType: typeDeviceQueue, queueFamilyIndex: a.family, queueCount: 1, pQueuePriorities: &priority},
	}
	info.enabledExtensionCount, info.ppEnabledExtensionNames = cStrings(a.extensions...)
	c := &device{adapter: a, api: d.api, driver: d}
	if err := d.api.createDevice.Call(a.handle, uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&c.handle))); err != nil {
		return nil, d.validated(err)
	}
	d.api.deviceQueue.Status(c.handle, uintptr(a.family), 0, uintptr(unsafe.Pointer(&c.queue)))
	const mapped = memoryVisible | memoryCoherent
	c.local.init(c, arrayBlock, memoryLocal)
	c.pinned.init(c, pinnedBlock, mapped|memoryCached, mapped)
	c.arguments.init(c, argumentBlock, mapped|memoryLocal, mapped)
	c.copier = sync.OnceValues(c.newCopier)
	return c, nil
}

// Enter has nothing to make current: Vulkan ties nothing to a thread.
func (d *device) Enter() (uintptr, error) { return 0, d.driver.validated(nil) }

func (d *device) Leave(uintptr) {}

// create calls a function of the form vkCreateThing(device, info, allocator, &thing).
func create[Info any](d *device, entry *gpudevice.Entry, info *Info) (uintptr, error) {
	var thing uintptr
	if err := entry.Call(d.handle, uintptr(unsafe.Pointer(info)), 0, uintptr(unsafe.Pointer(&thing))); err != nil {
		return 0, err
	}
	return thing, nil
}

// destroy is the reverse of create. The thing may be zero.
func (d *device) destroy(entry *gpudevice.Entry, thing uintptr) { entry.Status(d.handle, thing, 0) }

// finish waits for the work of every stream, so that what it uses can be freed. A fault is left for the stream's owner to see.
func (d *device) finish() {
	for _, value := range d.streams.values.Range {
		s, _ := value.(*stream)
		s.mutex.Lock()
		s.drain()
		s.mutex.Unlock()
	}
}

// handles numbers the objects that package gpudevice refers to.
type handles[Handle ~uintptr, T any] struct {
	last   atomic.Uintptr
	values sync.Map
}

func (h *handles[Handle, T]) add(value *T) Handle {
	handle := Handle(h.last.Add(1))
	h.values.Store(handle, value)
	return handle
}

func (h *handles[Handle, T]) get(handle Handle) (*T, error) {
	found, _ := h.values.Load(handle)
	if value, ok := found.(*T); ok {
		return value, nil
	}
	// Of all handles, only a stream's can come from outside.
	return nil, fmt.Errorf("unknown handle %#x: a Vulkan device takes only streams that vulkan.NewStream made", uintptr(handle))
}

func (h *handles[Handle, T]) remove(handle Handle) (*T, error) {
	defer h.values.Delete(handle)
	return h.get(handle)
}
