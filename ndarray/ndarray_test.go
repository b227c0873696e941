package ndarray_test

import (
	"errors"
	"fmt"
	"log"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/ndarray"
	_ "github.com/trivet/trivet/runtime/rocm/emulator" // two devices with memory of their own

	"github.com/trivet/trivet/internal/testing/testenv"
)

func Example() {
	values := []float32{1, 2, 3, 4, 5, 6}
	matrix, err := ndarray.FromSlice(values, 2, 3)
	if err != nil {
		log.Fatal(err)
	}
	row, err := matrix.Slice(1, 2)
	if err != nil {
		log.Fatal(err)
	}
	values[3] = 40 // nothing was copied
	fmt.Println(ndarray.Data[float32](row))
	// Output: [40 5 6] <nil>
}

var emulated = [2]ndarray.Device{{Kind: ndarray.ROCmEmulator}, {Kind: ndarray.ROCmEmulator, ID: 1}}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func errorOf[T any](_ T, err error) error { return err }

func TestEveryTypeHasScalarsAndEmptyArrays(t *testing.T) {
	for dtype := ndarray.Bool; dtype <= ndarray.Float64; dtype++ {
		assert.Equal(t, dtype, must(ndarray.ParseDType(dtype.String())))
		assert.Equal(t, make([]byte, dtype.Size()), must(must(ndarray.New(dtype)).Bytes()))
		empty := must(must(ndarray.New(dtype, 3, 0)).To(t.Context(), emulated[0]))
		assert.Equal(t, []int{3, 0}, must(empty.To(t.Context(), ndarray.Device{})).Shape())
		assert.NoError(t, empty.Close())
	}
}

func TestMistakesAreNamed(t *testing.T) {
	a := must(ndarray.FromSlice([]int32{1, 2, 3, 4}, 2, 2))
	onDevice := must(a.To(t.Context(), emulated[0]))
	defer onDevice.Close()
	for want, err := range map[string]error{
		"negative extent":                       errorOf(ndarray.New(ndarray.Int8, 2, -1)),
		"the limit is 32":                       errorOf(ndarray.New(ndarray.Int8, make([]int, 33)...)),
		"the limit is 2^48 bytes":               errorOf(ndarray.New(ndarray.Int8, 1<<32, 1<<32)),
		"too large":                             errorOf(ndarray.New(ndarray.Int8, 0, math.MaxInt, 2)),
		"more than this machine's memory":       errorOf(ndarray.New(ndarray.Int8, 1<<47)),
		"dtype(0) is not an element type":       errorOf(ndarray.New(0, 1)),
		"holds 6 elements, but the slice has 1": errorOf(ndarray.FromSlice([]bool{true}, 2, 3)),
		"takes 8 bytes, but 7":                  errorOf(ndarray.FromBytes(ndarray.Int64, make([]byte, 7))),
		"array holds int32, not float32":        errorOf(ndarray.Data[float32](a)),
		"array is nil":                          errorOf(ndarray.Data[float32](nil)),
		"copy it to the CPU":                    errorOf(ndarray.Data[int32](onDevice)),
		"cannot reshape [2 2]":                  errorOf(a.Reshape(3)),
		"cannot slice [1:3]":                    errorOf(a.Slice(1, 3)),
		"does not fit in 16":                    errorOf(a.View(math.MaxInt, ndarray.Int8, 2)),
		"not aligned for int32":                 errorOf(a.View(2, ndarray.Int32)),
		"cannot copy int32[2 2] to int32[4]":    ndarray.Copy(t.Context(), must(a.Reshape(4)), a),
		`did you mean "rocm"`:                   errorOf(ndarray.ParseDevice("rcom:0")),
		"want a device's number":                errorOf(ndarray.ParseDevice("cuda:-1")),
		"trivet/runtime/cuda":                   errorOf(ndarray.NewOn(ndarray.Device{Kind: ndarray.CUDA}, ndarray.Int8)),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestCopiesCrossDevicesAndMayOverlap(t *testing.T) {
	first := must(must(ndarray.FromSlice([]int64{0, 1, 2, 3, 4}, 5)).To(t.Context(), emulated[0]))
	defer first.Close()
	require.NoError(t, ndarray.Copy(t.Context(), must(first.Slice(1, 5)), must(first.Slice(0, 4))))
	second := must(first.To(t.Context(), emulated[1]))
	defer second.Close()
	assert.Equal(t, []int64{0, 0, 1, 2, 3}, must(ndarray.Data[int64](must(second.To(t.Context(), ndarray.Device{})))))
}

func TestUnalignedBytesAreCopied(t *testing.T) {
	data := must(must(ndarray.New(ndarray.Uint8, 3)).Bytes())
	copy(data, []byte{9, 1, 2})
	assert.Equal(t, []uint16{0x0201}, must(ndarray.Data[uint16](must(ndarray.FromBytes(ndarray.Uint16, data[1:], 1)))))
}

// Untouched pages take no memory.
func TestAnArrayMayHaveMoreThanTwoBillionElements(t *testing.T) {
	testenv.Slow(t)
	a, err := ndarray.New(ndarray.Uint8, 3, 1<<30)
	if err != nil {
		t.Skip(err)
	}
	must(ndarray.Data[uint8](must(a.Slice(2, 3))))[5] = 7
	assert.Equal(t, 3<<30, a.Len())
	assert.EqualValues(t, 7, must(ndarray.Data[uint8](a))[1<<31+5])
}

func TestMemoryIsReleasedOnceByItsLastHolder(t *testing.T) {
	releases, failure := 0, errors.New("release failed")
	a := must(ndarray.FromAddress(emulated[0], 256, func() error { releases++; return failure }, ndarray.Int8, 4))
	view, shared := must(a.Slice(0, 2)), must(a.Share())
	require.NoError(t, a.Close())
	assert.ErrorIs(t, view.Acquire(), ndarray.ErrClosed)
	assert.Zero(t, releases)
	assert.ErrorIs(t, shared.Close(), failure)
	assert.NoError(t, shared.Close())
	assert.Equal(t, 1, releases)
}

func TestDeviceMemoryThatIsDroppedIsReleased(t *testing.T) {
	var released atomic.Bool
	view := must(must(ndarray.FromAddress(emulated[0], 256, func() error { released.Store(true); return nil }, ndarray.Int8, 4)).Slice(0, 1))
	collected := func() bool { runtime.GC(); return released.Load() }
	assert.Never(t, collected, 30*time.Millisecond, 5*time.Millisecond, "a view holds the memory")
	runtime.KeepAlive(view)
	assert.Eventually(t, collected, time.Minute, time.Millisecond)
}
