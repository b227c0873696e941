package packed_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
)

func Example() {
	repeat, err := packed.Wrap("repeat", strings.Repeat)
	if err != nil {
		log.Fatal(err)
	}
	result, err := repeat.Call("ab", 3)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(packed.As[string](result))
	_, err = repeat.Call("ab", 1.5)
	fmt.Println(err)
	// Output:
	// ababab <nil>
	// call repeat: argument 1: want an integer, got a float (1.5)
}

func wrap(t testing.TB, function any) packed.Func {
	t.Helper()
	f, err := packed.Wrap("f", function)
	require.NoError(t, err)
	return f
}

func roundTrip[T any](t *testing.T, value T, kind packed.Kind) {
	t.Helper()
	result, err := wrap(t, func(x T) T { return x }).Call(value)
	require.NoError(t, err)
	assert.Equal(t, kind, result.Kind())
	got, err := packed.As[T](result)
	require.NoError(t, err)
	assert.Equal(t, value, got)
}

func TestEveryKindTravelsBothWays(t *testing.T) {
	array, err := ndarray.New(ndarray.Int8, 2)
	require.NoError(t, err)
	type label string
	roundTrip(t, true, packed.KindBool)
	roundTrip(t, int8(-128), packed.KindInt)
	roundTrip(t, int64(math.MinInt64), packed.KindInt)
	roundTrip(t, uintptr(1<<47), packed.KindInt)
	roundTrip(t, float32(0.1), packed.KindFloat)
	roundTrip(t, "", packed.KindString)
	roundTrip(t, label("a\x00b"), packed.KindString)
	roundTrip(t, []byte{0, 255}, packed.KindBytes)
	roundTrip(t, ndarray.BFloat16, packed.KindDType)
	roundTrip(t, ndarray.Device{Kind: ndarray.ROCm, ID: 300}, packed.KindDevice)
	roundTrip(t, array, packed.KindArray)
	roundTrip[io.Reader](t, strings.NewReader("x"), packed.KindOpaque)
	roundTrip[any](t, nil, packed.KindNone)
}

func TestFunctionsAreArgumentsAndResults(t *testing.T) {
	apply := wrap(t, func(ctx context.Context, f packed.Func, args ...packed.Value) (packed.Value, error) {
		return f.Invoke(ctx, args)
	})
	adder, err := apply.Call(func(a int) func(int) int { return func(b int) int { return a + b } }, 40)
	require.NoError(t, err)
	sum, err := apply.Call(adder, 2)
	require.NoError(t, err)
	assert.Equal(t, packed.Int(42), sum)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = apply.Call(ctx, context.Context.Err)
	assert.ErrorIs(t, err, context.Canceled)
}

func TestNamesStandForTypesAndDevices(t *testing.T) {
	f := wrap(t, func(dtype ndarray.DType, device ndarray.Device, x float64, b bool) string {
		return fmt.Sprint(dtype, device, x, b)
	})
	result, err := f.Call("float16", "cuda:1", 3, 1)
	require.NoError(t, err)
	assert.Equal(t, "float16 cuda:1 3 true", result.Any())
}

func TestWrongCallsAreNamed(t *testing.T) {
	type array = *ndarray.NDArray
	add := func(a, b int) int { return a + b }
	for _, c := range []struct {
		function any
		args     []any
		want     string
	}{
		{add, []any{1}, "call f: want 2 arguments, got 1"},
		{add, []any{1, "two"}, `call f: argument 1: want an integer, got a string ("two")`},
		{add, []any{1, uint64(1 << 63)}, "argument 1: 9223372036854775808 does not fit"},
		{math.Max, []any{nil, 1.0}, "argument 0: want a float, got nothing"},
		{func(int8) {}, []any{128}, "want an integer that fits in int8, got 128"},
		{func(uint) {}, []any{-1}, "fits in uint, got -1"},
		{func(bool) {}, []any{2}, "want a bool, got an integer (2)"},
		{func(ndarray.DType) {}, []any{"float"}, `argument 0: unknown dtype "float"`},
		{func(io.Reader) {}, []any{struct{}{}}, "want io.Reader, got an opaque value (struct {})"},
		{func(int, ...string) {}, nil, "want at least 1 arguments, got 0"},
		{func(int, ...string) {}, []any{1, "a", 2}, "argument 2: want a string"},
		{func(context.Context, array, array) error { return nil }, []any{array(nil), 1}, "argument 0: want an array, got nothing"},
		{func() (int, error) { return 0, errors.New("its own") }, nil, "its own"},
	} {
		_, err := wrap(t, c.function).Call(c.args...)
		assert.ErrorContains(t, err, c.want)
	}
	for _, unfit := range []any{nil, 3, (func())(nil), func() (a, b int) { return }} {
		_, err := packed.Wrap("f", unfit)
		assert.ErrorContains(t, err, "wrap f: ")
	}
	_, err := packed.Func(nil).Call()
	assert.ErrorContains(t, err, "nil packed function")
}

func TestInvokeWithTwoIntegersDoesNotAllocate(t *testing.T) {
	add, args := wrap(t, func(a, b int64) int64 { return a + b }), make([]packed.Value, 2)
	var sum int64
	assert.Zero(t, testing.AllocsPerRun(100, func() {
		args[0], args[1] = packed.Int(1<<40), packed.Int(2)
		result, _ := add.Invoke(t.Context(), args)
		sum, _ = packed.As[int64](result)
	}))
	assert.EqualValues(t, 1<<40+2, sum)
}

// BenchmarkInvoke includes packing the arguments.
func BenchmarkInvoke(b *testing.B) {
	for name, function := range map[string]any{
		"int64": func(a, b int64) int64 { return a + b }, "reflected": func(a, b int32) int32 { return a + b },
	} {
		b.Run(name, func(b *testing.B) {
			add, args, ctx := wrap(b, function), make([]packed.Value, 2), b.Context()
			b.ReportAllocs()
			for b.Loop() {
				args[0], args[1] = packed.Int(1000), packed.Int(2)
				if result, err := add.Invoke(ctx, args); err != nil || result.Kind() != packed.KindInt {
					b.Fatal(result, err)
				}
			}
		})
	}
}
