package ndarray

import (
	"math"
	"math/bits"
	"unsafe"

	"github.com/x448/float16"
)

// Cast returns a copy of an array on the CPU with its elements converted to dtype.
//
// To a float, a value rounds once, to the nearest and ties to even. From a float to an integer it drops its
// fraction and stops at the integer's limits, and NaN gives 0. Between integers it wraps, as in Go.
// To bool, everything but zero is true.
func (a *NDArray) Cast(dtype DType) (*NDArray, error) {
	if err := a.Acquire(); err != nil {
		return nil, err
	}
	defer a.Release()
	from, err := a.Bytes()
	if err != nil {
		return nil, err
	}
	out, err := New(dtype, a.shape...)
	if err != nil {
		return nil, err
	}
	// Each family of types passes through its widest member, which holds all its values.
	switch {
	case dtype == a.dtype:
		copy(out.host, from)
	case a.dtype.IsFloat():
		castThrough(out, a, storeFloats)
	case a.dtype.IsUnsigned():
		castThrough(out, a, storeIntegers[uint64])
	default:
		castThrough(out, a, storeIntegers[int64])
	}
	return out, nil
}

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	number interface{ integer | float32 | float64 }
	widest interface{ int64 | uint64 | float64 }
)

func castThrough[W widest](out, a *NDArray, store func(out *NDArray, start int, values []W)) {
	buffer := make([]W, min(a.length, 1024))
	for start := 0; start < a.length; start += len(buffer) {
		values := buffer[:min(len(buffer), a.length-start)]
		load(values, a, start)
		store(out, start, values)
	}
}

// elementsFrom returns the elements of a from start on, as whichever type of their size the caller names.
func elementsFrom[T any](a *NDArray, start int) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(a.host))), a.length)[start:]
}

func convert[To, From number](to []To, from []From) {
	for i := range min(len(to), len(from)) {
		to[i] = To(from[i])
	}
}

func mapInto[To, From any](to []To, from []From, f func(From) To) {
	for i := range min(len(to), len(from)) {
		to[i] = f(from[i])
	}
}

// load fills values with the elements of a from start on.
func load[W widest](values []W, a *NDArray, start int) {
	switch a.dtype {
	case Bool:
		mapInto(values, elementsFrom[uint8](a, start), func(b uint8) W { return W(min(b, 1)) })
	case Int8:
		convert(values, elementsFrom[int8](a, start))
	case Int16:
		convert(values, elementsFrom[int16](a, start))
	case Int32:
		convert(values, elementsFrom[int32](a, start))
	case Int64:
		convert(values, elementsFrom[int64](a, start))
	case Uint8:
		convert(values, elementsFrom[uint8](a, start))
	case Uint16:
		convert(values, elementsFrom[uint16](a, start))
	case Uint32:
		convert(values, elementsFrom[uint32](a, start))
	case Uint64:
		convert(values, elementsFrom[uint64](a, start))
	case Float16:
		mapInto(values, elementsFrom[float16.Float16](a, start), func(h float16.Float16) W { return W(h.Float32()) })
	case BFloat16:
		mapInto(values, elementsFrom[BF16](a, start), func(b BF16) W { return W(b.Float32()) })
	case Float32:
		convert(values, elementsFrom[float32](a, start))
	case Float64:
		convert(values, elementsFrom[float64](a, start))
	}
}

func storeIntegers[W int64 | uint64](out *NDArray, start int, values []W) {
	switch out.dtype {
	case Int8, Uint8:
		convert(elementsFrom[uint8](out, start), values)
	case Int16, Uint16:
		convert(elementsFrom[uint16](out, start), values)
	case Int32, Uint32:
		convert(elementsFrom[uint32](out, start), values)
	case Int64, Uint64:
		convert(elementsFrom[uint64](out, start), values)
	default:
		storeRounded(out, start, values, integerToOdd)
	}
}

func storeFloats(out *NDArray, start int, values []float64) {
	switch out.dtype {
	case Int8:
		saturate(elementsFrom[int8](out, start), values, math.MinInt8, math.MaxInt8)
	case Int16:
		saturate(elementsFrom[int16](out, start), values, math.MinInt16, math.MaxInt16)
	case Int32:
		saturate(elementsFrom[int32](out, start), values, math.MinInt32, math.MaxInt32)
	case Int64:
		saturate(elementsFrom[int64](out, start), values, math.MinInt64, math.MaxInt64)
	case Uint8:
		saturate(elementsFrom[uint8](out, start), values, 0, math.MaxUint8)
	case Uint16:
		saturate(elementsFrom[uint16](out, start), values, 0, math.MaxUint16)
	case Uint32:
		saturate(elementsFrom[uint32](out, start), values, 0, math.MaxUint32)
	case Uint64:
		saturate(elementsFrom[uint64](out, start), values, 0, math.MaxUint64)
	default:
		storeRounded(out, start, values, floatToOdd)
	}
}

func saturate[T integer](to []T, from []float64, lowest, highest T) {
	for i, value := range from {
		switch {
		case value <= float64(lowest):
			to[i] = lowest
		case value >= float64(highest):
			to[i] = highest
		case !math.IsNaN(value):
			to[i] = T(value)
		}
	}
}

// storeRounded stores floats and bools. The way to 16 bits leads through a float32 that toOdd rounds to odd:
// its last bit then records that something was lost, so the second rounding cannot mistake it for a tie.
func storeRounded[W widest](out *NDArray, start int, values []W, toOdd func(W) float32) {
	switch out.dtype {
	case Bool:
		mapInto(elementsFrom[bool](out, start), values, func(v W) bool { return v != 0 })
	case Float16:
		mapInto(elementsFrom[float16.Float16](out, start), values, func(v W) float16.Float16 { return float16.Fromfloat32(toOdd(v)) })
	case BFloat16:
		mapInto(elementsFrom[BF16](out, start), values, func(v W) BF16 { return NewBF16(toOdd(v)) })
	case Float32:
		convert(elementsFrom[float32](out, start), values)
	default:
		convert(elementsFrom[float64](out, start), values)
	}
}

func floatToOdd(value float64) float32 {
	nearest := float32(value)
	if float64(nearest) == value || math.IsNaN(value) {
		return nearest
	}
	truncated := math.Float32bits(nearest)
	if math.Abs(float64(nearest)) > math.Abs(value) {
		truncated--
	}
	return math.Float32frombits(truncated | 1)
}

func integerToOdd[W int64 | uint64](value W) float32 {
	const float32Digits = 24
	magnitude, sign := uint64(value), float32(1)
	if value < 0 {
		magnitude, sign = -magnitude, -1
	}
	lastKept := uint64(1) << max(bits.Len64(magnitude)-float32Digits, 0)
	if lost := magnitude % lastKept; lost != 0 {
		magnitude = (magnitude - lost) | lastKept
	}
	return sign * float32(magnitude)
}
