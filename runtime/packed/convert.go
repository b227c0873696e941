package packed

import (
	"fmt"
	"math"
	"reflect"

	"github.com/trivet/trivet/ndarray"
)

// Of returns the Value for any Go value. Numbers widen to int64 or float64, a typed function is wrapped,
// and what has no kind of its own travels as an opaque value.
func Of(x any) (Value, error) {
	switch x := x.(type) {
	case nil:
		return Value{}, nil
	case Value:
		return x, nil
	case []byte:
		return Bytes(x), nil
	case ndarray.DType:
		return DType(x), nil
	case ndarray.Device:
		return Device(x), nil
	case *ndarray.NDArray:
		return Array(x), nil
	case Func:
		return Function(x), nil
	}
	switch r := reflect.ValueOf(x); {
	case r.CanInt():
		return Int(r.Int()), nil
	case r.CanUint():
		if r.Uint() > math.MaxInt64 {
			return Value{}, fmt.Errorf("%d does not fit in a signed 64-bit integer", r.Uint())
		}
		return Int(int64(r.Uint())), nil
	case r.CanFloat():
		return Float(r.Float()), nil
	case r.Kind() == reflect.Bool:
		return Bool(r.Bool()), nil
	case r.Kind() == reflect.String:
		return String(r.String()), nil
	case r.Kind() == reflect.Func:
		f, err := Wrap(r.Type().String(), x)
		return Function(f), err
	case r.Kind() == reflect.Pointer && r.IsNil():
		return Value{}, nil
	}
	return Opaque(x), nil
}

// As returns what v holds as a T. An integer converts to any number type that holds it, and 0 or 1 to a bool;
// a string converts to bytes, and to the dtype or device that it names. Nothing else converts.
// Reading an int, int64, float64, string or array does not allocate.
func As[T any](v Value) (T, error) {
	var out T
	switch p := any(&out).(type) {
	case *int64:
		if v.kind == KindInt {
			*p = int64(v.bits)
			return out, nil
		}
	case *int:
		if v.kind == KindInt {
			*p = int(v.bits)
			return out, nil
		}
	case *float64:
		if v.kind == KindFloat {
			*p = v.float()
			return out, nil
		}
	case *string:
		if v.kind == KindString {
			*p = v.text()
			return out, nil
		}
	case **ndarray.NDArray:
		if v.kind == KindArray {
			*p, _ = v.ref.(*ndarray.NDArray)
			return out, nil
		}
	}
	converted, err := convert(v, reflect.TypeFor[T]())
	if err == nil {
		out, _ = reflect.TypeAssert[T](converted)
	}
	return out, err
}

// Arg returns args[index] as a T, as [As] does. Its error names the function and the position.
func Arg[T any](function string, args []Value, index int) (T, error) {
	if index >= len(args) {
		var zero T
		return zero, fmt.Errorf("call %s: want at least %d arguments, got %d", function, index+1, len(args))
	}
	out, err := As[T](args[index])
	if err != nil {
		err = argumentError(function, index, err)
	}
	return out, err
}

// CheckCount returns an error that names the function unless there are exactly want arguments.
func CheckCount(function string, args []Value, want int) error {
	if len(args) != want {
		return fmt.Errorf("call %s: want %d arguments, got %d", function, want, len(args))
	}
	return nil
}

func argumentError(function string, index int, err error) error {
	return fmt.Errorf("call %s: argument %d: %w", function, index, err)
}

func convert(v Value, t reflect.Type) (reflect.Value, error) {
	if t == reflect.TypeFor[Value]() {
		return reflect.ValueOf(v), nil
	}
	out, held := reflect.New(t).Elem(), v.Any()
	switch want, integer := kindOf(t), int64(v.bits); {
	case held == nil && t == reflect.TypeFor[any]():
	case held != nil && reflect.TypeOf(held).AssignableTo(t):
		out.Set(reflect.ValueOf(held))
	case want == KindInt && v.kind == KindInt:
		if out.CanInt() && out.OverflowInt(integer) || out.CanUint() && (integer < 0 || out.OverflowUint(v.bits)) {
			return out, fmt.Errorf("want an integer that fits in %v, got %d", t, integer)
		}
		out.Set(reflect.ValueOf(held).Convert(t))
	case want == KindBool && (v.kind == KindBool || v.kind == KindInt) && v.bits <= 1:
		out.SetBool(v.bits == 1)
	case want == KindFloat && (v.kind == KindFloat || v.kind == KindInt),
		(want == KindString || want == KindBytes) && v.kind == KindString:
		out.Set(reflect.ValueOf(held).Convert(t))
	case want == KindDType && v.kind == KindString:
		dtype, err := ndarray.ParseDType(v.text())
		return reflect.ValueOf(dtype), err
	case want == KindDevice && v.kind == KindString:
		device, err := ndarray.ParseDevice(v.text())
		return reflect.ValueOf(device), err
	default:
		return out, mismatch(want, t, v)
	}
	return out, nil
}

func mismatch(want Kind, t reflect.Type, got Value) error {
	wanted := want.String()
	if want == KindOpaque {
		wanted = t.String()
	}
	if got.kind == KindNone || got.kind == KindFunc {
		return fmt.Errorf("want %s, got %v", wanted, got.kind)
	}
	return fmt.Errorf("want %s, got %v (%v)", wanted, got.kind, got)
}

// kindOf returns the kind of Value that carries a t.
func kindOf(t reflect.Type) Kind {
	switch t {
	case reflect.TypeFor[[]byte]():
		return KindBytes
	case reflect.TypeFor[ndarray.DType]():
		return KindDType
	case reflect.TypeFor[ndarray.Device]():
		return KindDevice
	case reflect.TypeFor[*ndarray.NDArray]():
		return KindArray
	case reflect.TypeFor[Func]():
		return KindFunc
	}
	switch zero := reflect.Zero(t); {
	case zero.CanInt(), zero.CanUint():
		return KindInt
	case zero.CanFloat():
		return KindFloat
	case t.Kind() == reflect.Bool:
		return KindBool
	case t.Kind() == reflect.String:
		return KindString
	}
	return KindOpaque
}
