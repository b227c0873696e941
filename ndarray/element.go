package ndarray

import (
	"math"

	"github.com/x448/float16"
)

// Element is the set of Go types that hold one element of an array.
type Element interface {
	bool | int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 |
		float16.Float16 | BF16 | float32 | float64
}

// BF16 is a bfloat16 number: the upper half of a float32's bits.
type BF16 uint16

// NewBF16 rounds f to the nearest bfloat16, and ties to even.
func NewBF16(f float32) BF16 {
	bits := math.Float32bits(f)
	if math.IsNaN(float64(f)) {
		return BF16(bits>>16 | 0x40) // rounding could carry a NaN into an infinity
	}
	return BF16((bits + 0x7fff + bits>>16&1) >> 16)
}

// Float32 returns b's exact value.
func (b BF16) Float32() float32 { return math.Float32frombits(uint32(b) << 16) }

// DTypeOf returns the type of an array whose elements are Ts.
func DTypeOf[T Element]() DType {
	switch any((*T)(nil)).(type) {
	case *bool:
		return Bool
	case *int8:
		return Int8
	case *int16:
		return Int16
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *uint8:
		return Uint8
	case *uint16:
		return Uint16
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	case *float16.Float16:
		return Float16
	case *BF16:
		return BFloat16
	case *float32:
		return Float32
	}
	return Float64
}
