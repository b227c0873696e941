// Package dltensor holds DLPack's type codes and the memory layout of its tensor, which TVM's files,
// TVM's libraries and DLPack's exchange all use.
package dltensor

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/ndarray"
)

// DType is a DLDataType.
type DType struct {
	Code, Bits uint8
	Lanes      uint16
}

// The type codes. Before TVM v0.21, CodeBool was an 8-bit float.
const (
	CodeInt    = 0
	CodeUint   = 1
	CodeFloat  = 2
	CodeBFloat = 4
	CodeBool   = 6
)

// OldBool is bool in TVM before v0.23. It takes a byte too.
var OldBool = DType{CodeUint, 1, 1}

// DTypeOf returns DLPack's name for t.
func DTypeOf(t ndarray.DType) DType {
	code := uint8(CodeInt)
	switch {
	case t == ndarray.Bool:
		code = CodeBool
	case t == ndarray.BFloat16:
		code = CodeBFloat
	case t.IsFloat():
		code = CodeFloat
	case t.IsUnsigned():
		code = CodeUint
	}
	return DType{Code: code, Bits: uint8(8 * t.Size()), Lanes: 1}
}

// Element returns the type of an array whose elements are ts.
func (t DType) Element() (ndarray.DType, error) {
	if t == OldBool {
		return ndarray.Bool, nil
	}
	for dtype := ndarray.Bool; dtype <= ndarray.Float64; dtype++ {
		if DTypeOf(dtype) == t {
			return dtype, nil
		}
	}
	return 0, fmt.Errorf("dtype %v is not supported", t)
}

// String spells t as TVM does, if its code has always meant the same.
func (t DType) String() string {
	base, ok := map[uint8]string{CodeInt: "int", CodeUint: "uint", CodeFloat: "float", CodeBFloat: "bfloat"}[t.Code]
	if !ok {
		base = fmt.Sprintf("code%d_", t.Code)
	}
	if t.Lanes != 1 {
		return fmt.Sprintf("%s%dx%d", base, t.Bits, t.Lanes)
	}
	return fmt.Sprintf("%s%d", base, t.Bits)
}

// Device is a DLDevice.
type Device struct{ Type, ID int32 }

// The device types. Pinned host memory is the CPU's.
const (
	CPU      = 1
	CUDA     = 2
	CUDAHost = 3
	Vulkan   = 7
	ROCm     = 10
	ROCmHost = 11
)

// DeviceOf returns DLPack's name for d. The emulator passes for a ROCm device.
func DeviceOf(d ndarray.Device) Device {
	switch d.Kind {
	case ndarray.CPU:
		return Device{Type: CPU}
	case ndarray.CUDA:
		return Device{CUDA, int32(d.ID)}
	case ndarray.Vulkan:
		return Device{Vulkan, int32(d.ID)}
	}
	return Device{ROCm, int32(d.ID)}
}

// Device returns the device that d names.
func (d Device) Device() (ndarray.Device, error) {
	switch d.Type {
	case CPU, CUDAHost, ROCmHost:
		return ndarray.Device{}, nil
	case CUDA:
		return ndarray.Device{Kind: ndarray.CUDA, ID: int(d.ID)}, nil
	case Vulkan:
		return ndarray.Device{Kind: ndarray.Vulkan, ID: int(d.ID)}, nil
	case ROCm:
		return ndarray.Device{Kind: ndarray.ROCm, ID: int(d.ID)}, nil
	}
	return ndarray.Device{}, fmt.Errorf("DLPack device type %d is not supported: want the CPU, CUDA, ROCm or Vulkan", d.Type)
}

// Tensor is a DLTensor.
type Tensor struct {
	Data       uintptr
	Device     Device
	Rank       int32
	DType      DType
	Shape      *int64
	Strides    *int64 // in elements; nil means row-major
	ByteOffset uint64
}

// Describe returns the tensor that a is. Its shape and strides are kept in axes, which has room for both.
func Describe(a *ndarray.NDArray, axes []int64) Tensor {
	rank := a.Rank()
	shape, strides := axes[:rank], axes[rank:2*rank]
	stride := int64(1)
	for axis := rank - 1; axis >= 0; axis-- {
		shape[axis], strides[axis] = int64(a.Dim(axis)), stride
		stride *= shape[axis]
	}
	return Tensor{
		Data: a.Address(), Device: DeviceOf(a.Device()), Rank: int32(rank), DType: DTypeOf(a.DType()),
		Shape: unsafe.SliceData(shape), Strides: unsafe.SliceData(strides),
	}
}

// Array returns an array over t's memory, which is on device. Closing it calls release, which may be nil.
func (t *Tensor) Array(device ndarray.Device, release func() error) (*ndarray.NDArray, error) {
	dtype, err := t.DType.Element()
	if err != nil {
		return nil, err
	}
	if t.Rank < 0 || t.Rank > ndarray.MaxRank || t.Rank > 0 && t.Shape == nil {
		return nil, fmt.Errorf("the tensor has no shape, or its %d axes are over the limit of %d", t.Rank, ndarray.MaxRank)
	}
	shape := make([]int, t.Rank)
	for axis, extent := range unsafe.Slice(t.Shape, t.Rank) {
		shape[axis] = int(extent)
	}
	if t.Strides != nil && !slices.Contains(shape, 0) {
		strides, want := unsafe.Slice(t.Strides, t.Rank), int64(1)
		for axis, extent := range slices.Backward(shape) {
			if extent != 1 && strides[axis] != want {
				return nil, fmt.Errorf("shape %v with strides %v is not row-major: make the tensor contiguous first", shape, strides)
			}
			want *= int64(extent)
		}
	}
	return ndarray.FromAddress(device, t.Data+uintptr(t.ByteOffset), release, dtype, shape...)
}
