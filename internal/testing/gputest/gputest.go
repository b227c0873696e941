// Package gputest holds the tests that every GPU driver passes: on hardware, on the emulator and on the stand-in HIP library.
package gputest

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
)

// Ramp returns 0, step, 2*step and so on.
func Ramp[T int32 | int64 | float32 | float64](n int, step T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = T(i) * step
	}
	return values
}

// Upload returns values as an array on device, which is closed when the test ends.
func Upload[T ndarray.Element](t testing.TB, device ndarray.Device, values []T) *ndarray.NDArray {
	t.Helper()
	host, err := ndarray.FromSlice(values, len(values))
	require.NoError(t, err)
	array, err := host.To(context.Background(), device)
	require.NoError(t, err)
	closeAfter(t, array)
	return array
}

// Download returns an array's elements.
func Download[T ndarray.Element](t testing.TB, array *ndarray.NDArray) []T {
	t.Helper()
	host, err := array.To(context.Background(), ndarray.Device{})
	require.NoError(t, err)
	values, err := ndarray.Data[T](host)
	require.NoError(t, err)
	return values
}

// Func returns a module's function.
func Func(t testing.TB, module *runtime.Module, name string) packed.Func {
	t.Helper()
	f, err := module.Func(name)
	require.NoError(t, err)
	return f
}

// Call calls a module's function, which must succeed.
func Call(t testing.TB, module *runtime.Module, name string, args ...any) {
	t.Helper()
	_, err := Func(t, module, name).Call(args...)
	require.NoError(t, err)
}

// NewStream returns a stream that is closed when the test ends, and a context that carries it.
func NewStream(t testing.TB, device ndarray.Device) (context.Context, *gpudevice.Stream) {
	t.Helper()
	stream, err := gpudevice.NewStream(device)
	require.NoError(t, err)
	closeAfter(t, stream)
	return ndarray.WithStream(context.Background(), stream), stream
}

// LoadFile returns a module that is closed when the test ends.
func LoadFile(t testing.TB, path, format string) *runtime.Module {
	t.Helper()
	module, err := runtime.LoadFile(path, format)
	require.NoError(t, err)
	closeAfter(t, module)
	return module
}

func closeAfter(t testing.TB, resource interface{ Close() error }) {
	t.Cleanup(func() { require.NoError(t, resource.Close()) })
}
