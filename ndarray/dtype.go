package ndarray

import (
	"fmt"
	"strings"
)

// DType is the type of an array's elements. The zero value is no type.
type DType uint8

// The element types. Their numbers are stored in module files and never change.
const (
	Bool DType = iota + 1
	Int8
	Int16
	Int32
	Int64
	Uint8
	Uint16
	Uint32
	Uint64
	Float16
	BFloat16
	Float32
	Float64
)

var dtypeNames = [...]string{
	Bool: "bool", Int8: "int8", Int16: "int16", Int32: "int32", Int64: "int64",
	Uint8: "uint8", Uint16: "uint16", Uint32: "uint32", Uint64: "uint64",
	Float16: "float16", BFloat16: "bfloat16", Float32: "float32", Float64: "float64",
}

// ParseDType returns the type that String spells as name.
func ParseDType(name string) (DType, error) {
	for t := Bool; t <= Float64; t++ {
		if dtypeNames[t] == name {
			return t, nil
		}
	}
	return 0, fmt.Errorf("unknown dtype %q: want one of %s", name, strings.Join(dtypeNames[Bool:], ", "))
}

// String returns the type's name as NumPy and TVM spell it, such as "float32".
func (t DType) String() string {
	if t.Size() == 0 {
		return fmt.Sprintf("dtype(%d)", uint8(t))
	}
	return dtypeNames[t]
}

// Size returns the bytes in one element, or 0 if t is not one of the element types.
func (t DType) Size() int {
	switch t {
	case Bool, Int8, Uint8:
		return 1
	case Int16, Uint16, Float16, BFloat16:
		return 2
	case Int32, Uint32, Float32:
		return 4
	case Int64, Uint64, Float64:
		return 8
	}
	return 0
}

// IsFloat reports whether t is a floating-point type.
func (t DType) IsFloat() bool { return t >= Float16 && t <= Float64 }

// IsInt reports whether t is an integer type, signed or unsigned.
func (t DType) IsInt() bool { return t >= Int8 && t <= Uint64 }

// IsUnsigned reports whether t is an unsigned integer type.
func (t DType) IsUnsigned() bool { return t >= Uint8 && t <= Uint64 }
