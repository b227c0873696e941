package gpudevice

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/trivet/trivet/ndarray"
)

// memory holds a device's arrays.
type memory struct{ *Device }

func (d *Device) alloc(size int) (Pointer, error) {
	address, err := create(d, func() (Pointer, error) { return d.context.Alloc(size) })
	if errors.Is(err, ErrOutOfMemory) {
		return 0, fmt.Errorf("%v has no room for %d more bytes, of %d in all: %w", d.id, size, d.Memory, err)
	}
	return address, err
}

func (d *Device) free(address Pointer) error {
	return d.Alone(func() error { return d.context.Free(address) })
}

func (m memory) Alloc(size int) (uintptr, error) {
	address, err := m.alloc(size)
	return uintptr(address), err
}

func (m memory) Free(address uintptr) error { return m.free(Pointer(address)) }

func (m memory) Upload(ctx context.Context, dst uintptr, src []byte) error {
	return m.Queue(ctx, func(s *Stream) error {
		return s.direct(src, func() error { return m.context.Upload(Pointer(dst), src, s.handle) })
	})
}

func (m memory) Download(ctx context.Context, dst []byte, src uintptr) error {
	return m.Queue(ctx, func(s *Stream) error {
		return s.direct(dst, func() error { return m.context.Download(dst, Pointer(src), s.handle) })
	})
}

func (m memory) Copy(ctx context.Context, dst, src uintptr, size int) error {
	return m.queue(ctx, true, func(s *Stream) error { return m.context.Copy(Pointer(dst), Pointer(src), size, s.handle) })
}

func (d *Device) allocPinned(size int) (Pinned, error) {
	pinned, err := create(d, func() (Pinned, error) { return d.context.AllocPinned(size) })
	if err != nil {
		return Pinned{}, fmt.Errorf("pin %d bytes of host memory for %v: %w", size, d.id, err)
	}
	return pinned, nil
}

func (d *Device) freePinned(pinned Pinned) error {
	return d.Alone(func() error { return d.context.FreePinned(pinned) })
}

// NewPinned returns an array of zeros on the CPU that the device copies directly, with no staging. It must be closed.
func (d *Device) NewPinned(dtype ndarray.DType, shape ...int) (*ndarray.NDArray, error) {
	size, err := ndarray.ByteSize(dtype, shape...)
	if err != nil {
		return nil, err
	}
	pinned, err := d.allocPinned(max(size, 1))
	if err != nil {
		return nil, err
	}
	clear(pinned.Bytes)
	start := hostAddress(pinned.Bytes)
	d.pinned.sizes.Store(start, size)
	return ndarray.FromAddress(ndarray.Device{}, start, func() error {
		d.pinned.sizes.Delete(start)
		return d.freePinned(pinned)
	}, dtype, shape...)
}

// pinnedArrays lists the memory of NewPinned's arrays. There are few of them.
type pinnedArrays struct {
	sizes sync.Map // by address
}

func (p *pinnedArrays) hold(data []byte) bool {
	address := hostAddress(data)
	for key, value := range p.sizes.Range {
		start, _ := key.(uintptr)
		size, _ := value.(int)
		if start <= address && address+uintptr(len(data)) <= start+uintptr(size) {
			return true
		}
	}
	return false
}

func hostAddress(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }
