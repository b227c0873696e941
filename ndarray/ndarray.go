package ndarray

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/internal/hostmem"
)

// Limits on every array.
const (
	MaxRank  = 32
	maxBytes = 1 << 48
)

// hostAlignment suits the widest vectors, and code that TVM compiled.
const hostAlignment = 128

// ErrClosed is the error of using an array after Close.
var ErrClosed = errors.New("array is closed")

var errNil = errors.New("array is nil")

// NDArray is an n-dimensional array on a device.
type NDArray struct {
	dtype   DType
	device  Device
	shape   []int
	length  int
	host    []byte  // the elements, on the CPU
	address uintptr // the first element, on other devices
	owner   *owner  // nil if the garbage collector owns the memory
}

// ByteSize returns the bytes in an array of the given type and shape, or why there can be no such array.
func ByteSize(dtype DType, shape ...int) (int, error) {
	if dtype.Size() == 0 {
		return 0, fmt.Errorf("%v is not an element type", dtype)
	}
	if len(shape) > MaxRank {
		return 0, fmt.Errorf("shape has %d axes: the limit is %d", len(shape), MaxRank)
	}
	// Empty axes count as one, so that no stride overflows either.
	bytes := uint64(dtype.Size())
	for _, extent := range shape {
		if extent < 0 {
			return 0, fmt.Errorf("shape %v has a negative extent", slices.Clone(shape))
		}
		high, low := bits.Mul64(bytes, uint64(max(extent, 1)))
		if high != 0 || low > maxBytes {
			return 0, fmt.Errorf("shape %v is too large: the limit is 2^48 bytes", slices.Clone(shape))
		}
		bytes = low
	}
	if slices.Contains(shape, 0) {
		return 0, nil
	}
	return int(bytes), nil
}

// describe returns an array that lacks only its memory.
func describe(device Device, dtype DType, shape []int) (*NDArray, error) {
	bytes, err := ByteSize(dtype, shape...)
	if err != nil {
		return nil, err
	}
	return &NDArray{dtype: dtype, device: device, shape: append([]int{}, shape...), length: bytes / dtype.Size()}, nil
}

// New returns an array of zeros on the CPU.
func New(dtype DType, shape ...int) (*NDArray, error) {
	a, err := describe(Device{}, dtype, shape)
	if err != nil {
		return nil, err
	}
	size := a.ByteSize()
	padded, err := hostmem.Make(size + hostAlignment)
	if err != nil {
		return nil, fmt.Errorf("allocate %v%v: %w", dtype, a.shape, err)
	}
	start := int(-addressOf(padded) % hostAlignment)
	a.host = padded[start : start+size : start+size]
	hostmem.AdviseHugePages(a.host)
	return a, nil
}

// FromSlice returns an array on the CPU that shares data's memory. With no shape it has no axes, so data
// must hold one element.
func FromSlice[T Element](data []T, shape ...int) (*NDArray, error) {
	a, err := describe(Device{}, DTypeOf[T](), shape)
	if err != nil {
		return nil, err
	}
	if len(data) != a.length {
		return nil, fmt.Errorf("shape %v holds %d elements, but the slice has %d", a.shape, a.length, len(data))
	}
	a.host = unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(data))), a.ByteSize())
	return a, nil
}

// FromBytes returns an array on the CPU whose elements are data, in the machine's byte order. It shares
// data's memory if that is aligned for dtype, and copies it otherwise.
func FromBytes(dtype DType, data []byte, shape ...int) (*NDArray, error) {
	a, err := describe(Device{}, dtype, shape)
	if err != nil {
		return nil, err
	}
	if len(data) != a.ByteSize() {
		return nil, fmt.Errorf("%v%v takes %d bytes, but %d were given", dtype, a.shape, a.ByteSize(), len(data))
	}
	if addressOf(data)%uintptr(dtype.Size()) == 0 {
		a.host = slices.Clip(data)
		return a, nil
	}
	if a, err = New(dtype, shape...); err == nil {
		copy(a.host, data)
	}
	return a, err
}

// Data returns the elements of an array on the CPU, without a copy.
func Data[T Element](a *NDArray) ([]T, error) {
	data, err := a.Bytes()
	if err != nil {
		return nil, err
	}
	if want := DTypeOf[T](); a.dtype != want {
		return nil, fmt.Errorf("array holds %v, not %v", a.dtype, want)
	}
	if a.length == 0 {
		return []T{}, nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), a.length), nil
}

// Bytes returns the memory of an array on the CPU, without a copy.
func (a *NDArray) Bytes() ([]byte, error) {
	switch {
	case a == nil:
		return nil, errNil
	case a.device.Kind != CPU:
		return nil, fmt.Errorf("array is on %v: copy it to the CPU with To first", a.device)
	case a.owner != nil && a.owner.guard.Closed():
		return nil, ErrClosed
	}
	return a.host, nil
}

// DType returns the type of the elements.
func (a *NDArray) DType() DType { return a.dtype }

// Device returns where the elements are.
func (a *NDArray) Device() Device { return a.device }

// Shape returns a copy of the extents.
func (a *NDArray) Shape() []int { return slices.Clone(a.shape) }

// Rank returns the number of axes.
func (a *NDArray) Rank() int { return len(a.shape) }

// Dim returns the extent of an axis, which must be in [0, Rank()).
func (a *NDArray) Dim(axis int) int { return a.shape[axis] }

// Len returns the number of elements.
func (a *NDArray) Len() int { return a.length }

// ByteSize returns the bytes that the elements take.
func (a *NDArray) ByteSize() int { return a.length * a.dtype.Size() }

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }
