package cuda

import (
	"fmt"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
)

// Constants of cuda.h.
const (
	interleaveNone = 0
	promoteL2To128 = 2
	fillWithZeros  = 0
)

// tensorMapTypes holds CUtensorMapDataType. Copies only move bits, so a type with no code takes that of its width.
var tensorMapTypes = map[ndarray.DType]uintptr{
	ndarray.Bool: 0, ndarray.Int8: 0, ndarray.Uint8: 0, ndarray.Int16: 1, ndarray.Uint16: 1,
	ndarray.Uint32: 2, ndarray.Int32: 3, ndarray.Uint64: 4, ndarray.Int64: 5,
	ndarray.Float16: 6, ndarray.Float32: 7, ndarray.Float64: 8, ndarray.BFloat16: 9,
}

// swizzles lists the widths in the order of CUtensorMapSwizzle.
var swizzles = []int{0, 32, 64, 128}

const maxTensorMapRank = 5

// encodedMap is CUtensorMap. Go aligns a heap object of this size to its size, as the driver demands.
type encodedMap = [gpudevice.TensorMapSize]byte

func (c *primaryContext) EncodeTensorMap(m *gpudevice.TensorMap) (encodedMap, error) {
	dtype, known := tensorMapTypes[m.DType]
	rank, swizzle := len(m.Dims), slices.Index(swizzles, m.Swizzle)
	if !known || swizzle < 0 || !wellFormed(m) {
		return encodedMap{}, fmt.Errorf("the tensor map %+v is malformed", *m)
	}
	var dims, strides [maxTensorMapRank]int64
	copy(dims[:], m.Dims)
	copy(strides[:], m.Strides)
	box, steps := int32s(m.Box, 0), int32s(m.Steps, 1)

	encoded := new(encodedMap)
	var err error
	if len(m.Lower) == 0 {
		err = c.api.encodeTiled.Call(uintptr(unsafe.Pointer(encoded)), dtype, uintptr(rank), uintptr(m.Address),
			uintptr(unsafe.Pointer(&dims)), uintptr(unsafe.Pointer(&strides)),
			uintptr(unsafe.Pointer(box)), uintptr(unsafe.Pointer(steps)),
			interleaveNone, uintptr(swizzle), promoteL2To128, fillWithZeros)
	} else {
		lower, upper := int32s(m.Lower, 0), int32s(m.Upper, 0)
		err = c.api.encodeIm2col.Call(uintptr(unsafe.Pointer(encoded)), dtype, uintptr(rank), uintptr(m.Address),
			uintptr(unsafe.Pointer(&dims)), uintptr(unsafe.Pointer(&strides)),
			uintptr(unsafe.Pointer(lower)), uintptr(unsafe.Pointer(upper)),
			uintptr(m.Box[0]), uintptr(m.Box[1]), uintptr(unsafe.Pointer(steps)),
			interleaveNone, uintptr(swizzle), promoteL2To128, fillWithZeros)
	}
	if err != nil {
		return encodedMap{}, fmt.Errorf("tensor map %+v: %w", *m, err)
	}
	// Drivers up to CUDA 13.1 can set bit 85 for a tensor under 128 KiB, and copies from it may then
	// fault. NVIDIA's CUTLASS clears it in the same way.
	const lastFaultyDriver, faultyBit, smallTensor = 13010, 85, 128 << 10
	if c.version <= lastFaultyDriver && span(m) < smallTensor {
		encoded[faultyBit/8] &^= 1 << (faultyBit % 8)
	}
	return *encoded, nil
}

// span returns the bytes from the tensor's start to the end of its last element.
func span(m *gpudevice.TensorMap) int64 {
	bytes := m.Dims[0] * int64(m.DType.Size())
	for axis, stride := range m.Strides {
		bytes += (m.Dims[axis+1] - 1) * stride
	}
	return bytes
}

func wellFormed(m *gpudevice.TensorMap) bool {
	rank := len(m.Dims)
	if rank < 1 || rank > maxTensorMapRank || len(m.Strides) != rank-1 || len(m.Steps) != 0 && len(m.Steps) != rank {
		return false
	}
	if len(m.Lower) == 0 {
		return len(m.Box) == rank
	}
	return len(m.Box) == 2 && len(m.Lower) == rank-2 && len(m.Upper) == rank-2
}

func int32s(values []int, rest int32) *[maxTensorMapRank]int32 {
	array := &[maxTensorMapRank]int32{rest, rest, rest, rest, rest}
	for i, value := range values {
		array[i] = int32(value)
	}
	return array
}
