package ndarray

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/lifetime"
)

// owner is the life of memory that the garbage collector does not manage. An array's views share it.
type owner struct {
	*allocation
	guard   lifetime.Guard
	cleanup runtime.Cleanup
}

// allocation is the memory itself, which Share gives more than one owner.
type allocation struct {
	memory  Memory       // nil on the CPU
	release func() error // may be nil
	holders atomic.Int64
}

func (m *allocation) drop() error {
	if m.holders.Add(-1) > 0 || m.release == nil {
		return nil
	}
	return m.release()
}

// NewOn returns an array on device. On the CPU it holds zeros; elsewhere it holds anything until it is
// written, and should be closed.
func NewOn(device Device, dtype DType, shape ...int) (*NDArray, error) {
	if device == (Device{}) {
		return New(dtype, shape...)
	}
	a, err := describe(device, dtype, shape)
	if err != nil {
		return nil, err
	}
	memory, err := device.memory()
	if err != nil {
		return nil, err
	}
	address, err := memory.Alloc(max(a.ByteSize(), 1)) // an empty array has an address too
	if err != nil {
		return nil, fmt.Errorf("allocate %v%v on %v: %w", dtype, a.shape, device, err)
	}
	a.own(memory, address, func() error { return memory.Free(address) })
	return a, nil
}

// FromAddress returns an array over memory that something other than Go allocated. Close calls release,
// which may be nil. On a GPU so does dropping the array and its views; on the CPU it does not, because a
// slice from [Data] may still be in use.
func FromAddress(device Device, address uintptr, release func() error, dtype DType, shape ...int) (*NDArray, error) {
	a, err := describe(device, dtype, shape)
	if err != nil {
		return nil, err
	}
	if a.length > 0 && (address == 0 || address%uintptr(dtype.Size()) != 0) {
		return nil, fmt.Errorf("address %#x is null or not aligned for %v", address, dtype)
	}
	if device == (Device{}) {
		a.host = unsafe.Slice((*byte)(hostmem.Pointer(address)), a.ByteSize())
		a.own(nil, 0, release)
		return a, nil
	}
	memory, err := device.memory()
	if err != nil {
		return nil, err
	}
	a.own(memory, address, release)
	return a, nil
}

func (a *NDArray) own(memory Memory, address uintptr, release func() error) {
	a.address = address
	a.owner = &owner{allocation: &allocation{memory: memory, release: release}}
	a.owner.holders.Store(1)
	a.releaseWhenDropped()
}

func (a *NDArray) releaseWhenDropped() {
	if a.device.Kind != CPU && a.owner.release != nil {
		a.owner.cleanup = runtime.AddCleanup(a.owner, func(m *allocation) { _ = m.drop() }, a.owner.allocation)
	}
}

// Share returns an array over the same memory that has a Close of its own, unlike a view.
// The memory is freed when the last of them is closed.
func (a *NDArray) Share() (*NDArray, error) {
	if err := a.Acquire(); err != nil {
		return nil, err
	}
	defer a.Release()
	shared := *a
	if a.owner != nil {
		a.owner.holders.Add(1)
		shared.owner = &owner{allocation: a.owner.allocation}
		shared.releaseWhenDropped()
	}
	return &shared, nil
}

// Address returns where the first element is on the array's device. Use it between Acquire and Release.
// Go memory must also be pinned, through [NDArray.Bytes], while native code holds its address.
func (a *NDArray) Address() uintptr {
	if a.device.Kind == CPU {
		return addressOf(a.host)
	}
	return a.address
}

// Acquire keeps the array's memory from being freed until Release.
func (a *NDArray) Acquire() error {
	if a == nil {
		return errNil
	}
	if a.owner != nil && !a.owner.guard.Enter() {
		return ErrClosed
	}
	return nil
}

// Release ends a successful Acquire.
func (a *NDArray) Release() {
	if a.owner != nil {
		a.owner.guard.Leave()
	}
}

// Close waits for the calls that use the array, and frees the memory that it shares with its views.
// It does nothing to an array in Go's memory, or a second time.
func (a *NDArray) Close() error {
	if a == nil || a.owner == nil {
		return nil
	}
	return a.owner.guard.Close(func() error {
		a.owner.cleanup.Stop()
		return a.owner.drop()
	})
}

// To returns a copy of the array on device.
func (a *NDArray) To(ctx context.Context, device Device) (*NDArray, error) {
	if a == nil {
		return nil, errNil
	}
	dst, err := NewOn(device, a.dtype, a.shape...)
	if err != nil {
		return nil, err
	}
	if err := Copy(ctx, dst, a); err != nil {
		_ = dst.Close() // the copy's error is the one to report
		return nil, err
	}
	return dst, nil
}

// Copy sets dst's elements to src's, and returns when that is done. They have the same type and shape, and
// may be on any devices.
func Copy(ctx context.Context, dst, src *NDArray) error {
	if err := dst.Acquire(); err != nil {
		return fmt.Errorf("copy: destination: %w", err)
	}
	defer dst.Release()
	if err := src.Acquire(); err != nil {
		return fmt.Errorf("copy: source: %w", err)
	}
	defer src.Release()

	switch {
	case dst.dtype != src.dtype || !slices.Equal(dst.shape, src.shape):
		return fmt.Errorf("cannot copy %v%v to %v%v", src.dtype, src.shape, dst.dtype, dst.shape)
	case src.length == 0:
		return nil
	case dst.device.Kind == CPU && src.device.Kind == CPU:
		copy(dst.host, src.host)
		return nil
	case src.device.Kind == CPU:
		return dst.owner.memory.Upload(ctx, dst.address, src.host)
	case dst.device.Kind == CPU:
		return src.owner.memory.Download(ctx, dst.host, src.address)
	case dst.device == src.device && !dst.Overlaps(src):
		return dst.owner.memory.Copy(ctx, dst.address, src.address, src.ByteSize())
	}
	staged, err := src.To(ctx, Device{})
	if err != nil {
		return err
	}
	return dst.owner.memory.Upload(ctx, dst.address, staged.host)
}

// Overlaps reports whether the two arrays share any memory.
func (a *NDArray) Overlaps(b *NDArray) bool {
	return a.device == b.device && a.length > 0 && b.length > 0 &&
		a.Address() < b.Address()+uintptr(b.ByteSize()) && b.Address() < a.Address()+uintptr(a.ByteSize())
}
