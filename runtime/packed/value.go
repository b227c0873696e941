package packed

import (
	"fmt"
	"math"
	"unsafe"

	"github.com/trivet/trivet/ndarray"
)

// Kind says what a Value holds.
type Kind uint8

// The kinds of value.
const (
	KindNone Kind = iota
	KindBool
	KindInt
	KindFloat
	KindString
	KindBytes
	KindDType
	KindDevice
	KindArray
	KindFunc
	KindOpaque // any other Go value, such as a module, a stream or an io.Reader
)

var kindNames = [...]string{
	KindNone: "nothing", KindBool: "a bool", KindInt: "an integer", KindFloat: "a float", KindString: "a string",
	KindBytes: "bytes", KindDType: "a dtype", KindDevice: "a device", KindArray: "an array",
	KindFunc: "a function", KindOpaque: "an opaque value",
}

// String describes the kind as messages do, such as "an integer".
func (k Kind) String() string {
	if int(k) >= len(kindNames) {
		return fmt.Sprintf("kind(%d)", uint8(k))
	}
	return kindNames[k]
}

// Value is an argument or a result. Its zero value holds nothing. Making one does not allocate;
// read one with [As].
type Value struct {
	kind Kind
	bits uint64 // a scalar, or the length of a string or bytes
	ref  any
}

// Bool returns a Value that holds b.
func Bool(b bool) Value {
	if b {
		return Value{kind: KindBool, bits: 1}
	}
	return Value{kind: KindBool}
}

// Int returns a Value that holds i. Raw addresses travel as integers too.
func Int(i int64) Value { return Value{kind: KindInt, bits: uint64(i)} }

// Float returns a Value that holds f.
func Float(f float64) Value { return Value{kind: KindFloat, bits: math.Float64bits(f)} }

// String returns a Value that holds s.
func String(s string) Value {
	return Value{kind: KindString, bits: uint64(len(s)), ref: unsafe.StringData(s)}
}

// Bytes returns a Value that shares b.
func Bytes(b []byte) Value {
	return Value{kind: KindBytes, bits: uint64(len(b)), ref: unsafe.SliceData(b)}
}

// DType returns a Value that holds t.
func DType(t ndarray.DType) Value { return Value{kind: KindDType, bits: uint64(t)} }

// Device returns a Value that holds d.
func Device(d ndarray.Device) Value {
	return Value{kind: KindDevice, bits: uint64(d.ID)<<8 | uint64(d.Kind)}
}

// Array returns a Value that holds a, or nothing if a is nil.
func Array(a *ndarray.NDArray) Value {
	if a == nil {
		return Value{}
	}
	return Value{kind: KindArray, ref: a}
}

// Function returns a Value that holds f, or nothing if f is nil.
func Function(f Func) Value {
	if f == nil {
		return Value{}
	}
	return Value{kind: KindFunc, ref: f}
}

// Opaque returns a Value that carries x unchanged, or nothing if x is nil.
func Opaque(x any) Value {
	if x == nil {
		return Value{}
	}
	return Value{kind: KindOpaque, ref: x}
}

// Kind returns what v holds.
func (v Value) Kind() Kind { return v.kind }

// Any returns what v holds: nil, a bool, int64, float64, string, []byte, ndarray.DType, ndarray.Device,
// *ndarray.NDArray or Func, or the opaque value.
func (v Value) Any() any {
	switch v.kind {
	case KindBool:
		return v.bits != 0
	case KindInt:
		return int64(v.bits)
	case KindFloat:
		return v.float()
	case KindString:
		return v.text()
	case KindBytes:
		data, _ := v.ref.(*byte)
		return unsafe.Slice(data, v.bits)
	case KindDType:
		return ndarray.DType(v.bits)
	case KindDevice:
		return ndarray.Device{Kind: ndarray.DeviceKind(v.bits), ID: int(int64(v.bits) >> 8)}
	default:
		return v.ref
	}
}

func (v Value) float() float64 { return math.Float64frombits(v.bits) }

func (v Value) text() string {
	data, _ := v.ref.(*byte)
	return unsafe.String(data, v.bits)
}

// String describes v for people. To read a string that v holds, use As[string].
func (v Value) String() string {
	switch held := v.Any().(type) {
	case nil, Func:
		return v.kind.String()
	case string:
		return fmt.Sprintf("%.60q", held)
	case []byte:
		return fmt.Sprintf("%d bytes", len(held))
	case *ndarray.NDArray:
		return fmt.Sprintf("%v%v on %v", held.DType(), held.Shape(), held.Device())
	default:
		if v.kind == KindOpaque {
			return fmt.Sprintf("%T", held)
		}
		return fmt.Sprint(held)
	}
}
