// Package packed is Trivet's one calling convention: a function takes a list of values and returns one.
// Compiled functions, module loaders, vendor libraries and Go closures all have the type [Func].
package packed

import (
	"context"
	"errors"
	"fmt"
)

// Func is a packed function. It must neither change args nor keep the slice after it returns.
// Its context carries cancellation and, on a GPU, the stream to work on.
type Func func(ctx context.Context, args []Value) (Value, error)

var errNilFunc = errors.New("call of a nil packed function")

// Invoke calls f. It allocates nothing, so a caller that reuses args pays only for what f does.
func (f Func) Invoke(ctx context.Context, args []Value) (Value, error) {
	if f == nil {
		return Value{}, errNilFunc
	}
	return f(ctx, args)
}

// Call calls f with Go values, converted by [Of]. A first argument that is a context.Context becomes
// the call's context.
func (f Func) Call(args ...any) (Value, error) {
	if len(args) > 0 {
		if ctx, ok := args[0].(context.Context); ok {
			return f.call(ctx, args[1:])
		}
	}
	return f.call(context.Background(), args)
}

func (f Func) call(ctx context.Context, args []any) (Value, error) {
	values := make([]Value, len(args))
	for i, arg := range args {
		var err error
		if values[i], err = Of(arg); err != nil {
			return Value{}, fmt.Errorf("argument %d: %w", i, err)
		}
	}
	return f.Invoke(ctx, values)
}
