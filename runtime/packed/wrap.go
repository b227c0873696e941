package packed

import (
	"context"
	"fmt"
	"reflect"

	"github.com/trivet/trivet/ndarray"
)

// Wrap turns a Go function into a packed one. The function may take a context.Context first, may be variadic,
// and returns nothing, a value, an error, or a value and an error. Arguments convert as in [As], and the result
// as in [Of]. Name appears in the errors of wrong calls, which count arguments from 0.
//
// Calls go through reflection, except for a Func itself and a few common signatures, which do not allocate:
// two int, int64 or float64 to one of the same; and a context with two or three arrays to an error.
func Wrap(name string, function any) (Func, error) {
	r := reflect.ValueOf(function)
	if r.Kind() != reflect.Func || r.IsNil() {
		return nil, fmt.Errorf("wrap %s: want a function that is not nil, got %T", name, function)
	}
	type array = *ndarray.NDArray
	switch f := function.(type) {
	case Func:
		return f, nil
	case func(context.Context, []Value) (Value, error):
		return f, nil
	case func(int, int) int:
		return wrapIntegers(name, f, r)
	case func(int64, int64) int64:
		return wrapIntegers(name, f, r)
	case func(float64, float64) float64:
		return wrapFloats(name, f, r)
	case func(context.Context, array, array) error:
		return wrapArrays(name, 2, func(ctx context.Context, a [3]array) error { return f(ctx, a[0], a[1]) }), nil
	case func(context.Context, array, array, array) error:
		return wrapArrays(name, 3, func(ctx context.Context, a [3]array) error { return f(ctx, a[0], a[1], a[2]) }), nil
	}
	return wrapReflected(name, r)
}

func wrapIntegers[T int | int64](name string, f func(T, T) T, r reflect.Value) (Func, error) {
	general, err := wrapReflected(name, r)
	return func(ctx context.Context, args []Value) (Value, error) {
		if len(args) == 2 && args[0].kind == KindInt && args[1].kind == KindInt {
			return Int(int64(f(T(args[0].bits), T(args[1].bits)))), nil
		}
		return general(ctx, args)
	}, err
}

func wrapFloats(name string, f func(float64, float64) float64, r reflect.Value) (Func, error) {
	general, err := wrapReflected(name, r)
	return func(ctx context.Context, args []Value) (Value, error) {
		if len(args) == 2 && args[0].kind == KindFloat && args[1].kind == KindFloat {
			return Float(f(args[0].float(), args[1].float())), nil
		}
		return general(ctx, args)
	}, err
}

func wrapArrays(name string, count int, f func(context.Context, [3]*ndarray.NDArray) error) Func {
	return func(ctx context.Context, args []Value) (Value, error) {
		err := CheckCount(name, args, count)
		var arrays [3]*ndarray.NDArray
		for i := 0; i < count && err == nil; i++ {
			arrays[i], err = Arg[*ndarray.NDArray](name, args, i)
		}
		if err == nil {
			err = f(ctx, arrays)
		}
		return Value{}, err
	}
}

// reflected is a Go function of any signature.
type reflected struct {
	name         string
	function     reflect.Value
	takesContext bool
	params       []reflect.Type // without the context and the variadic one
	variadic     reflect.Type   // the type of each further argument, or nil
	returnsError bool
}

func wrapReflected(name string, function reflect.Value) (Func, error) {
	t := function.Type()
	r := &reflected{name: name, function: function}
	for i := range t.NumIn() {
		switch {
		case i == 0 && t.In(i) == reflect.TypeFor[context.Context]():
			r.takesContext = true
		case i == t.NumIn()-1 && t.IsVariadic():
			r.variadic = t.In(i).Elem()
		default:
			r.params = append(r.params, t.In(i))
		}
	}
	r.returnsError = t.NumOut() > 0 && t.Out(t.NumOut()-1) == reflect.TypeFor[error]()
	if t.NumOut() > 2 || t.NumOut() == 2 && !r.returnsError {
		return nil, fmt.Errorf("wrap %s: %v returns more than a value and an error", name, t)
	}
	return r.call, nil
}

func (r *reflected) call(ctx context.Context, args []Value) (Value, error) {
	if r.variadic == nil {
		if err := CheckCount(r.name, args, len(r.params)); err != nil {
			return Value{}, err
		}
	} else if len(args) < len(r.params) {
		return Value{}, fmt.Errorf("call %s: want at least %d arguments, got %d", r.name, len(r.params), len(args))
	}
	in := make([]reflect.Value, 0, len(args)+1)
	if r.takesContext {
		in = append(in, reflect.ValueOf(&ctx).Elem())
	}
	for i, arg := range args {
		t := r.variadic
		if i < len(r.params) {
			t = r.params[i]
		}
		converted, err := convert(arg, t)
		if err != nil {
			return Value{}, argumentError(r.name, i, err)
		}
		in = append(in, converted)
	}

	out := r.function.Call(in)
	if r.returnsError {
		if err, failed := reflect.TypeAssert[error](out[len(out)-1]); failed {
			return Value{}, err
		}
		out = out[:len(out)-1]
	}
	if len(out) == 0 {
		return Value{}, nil
	}
	result, err := Of(out[0].Interface())
	if err != nil {
		err = fmt.Errorf("call %s: result: %w", r.name, err)
	}
	return result, err
}
