//go:build cgo && linux

package miopen

import (
	"context"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync/atomic"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

var gpu0, gpu1 = ndarray.Device{Kind: ndarray.ROCm}, ndarray.Device{Kind: ndarray.ROCm, ID: 1}

// standIn is testdata/standin.c, over a stand-in for HIP with two devices.
type standIn struct {
	t   testing.TB
	hip *hiptest.StandIn
}

// loaded is built once, because a process loads MIOpen once.
var loaded *dl.Library

func install(t testing.TB) standIn { return installOver(t, hiptest.Install(t, hiptest.Options{})) }

func installOver(t testing.TB, runtime *hiptest.StandIn) standIn {
	s := standIn{t, runtime}
	if loaded == nil {
		path := filepath.Join(t.TempDir(), "libMIOpen.so.1")
		output, err := exec.CommandContext(t.Context(), testenv.Program(t, "gcc", "clang"),
			"-O1", "-Wall", "-Werror", "-shared", "-fPIC", "-o", path, "testdata/standin.c").CombinedOutput()
		require.NoError(t, err, "%s", output)
		t.Setenv(library.Variable, path)
		require.NoError(t, library.Load())
		loaded, err = dl.Open(path)
		require.NoError(t, err)
	}
	hip, err := dl.Open(s.hip.Path)
	require.NoError(t, err)
	memory, err := hip.Symbol("standinBytes")
	require.NoError(t, err)
	*(*uintptr)(hostmem.Pointer(s.symbol("standinMemory"))) = memory
	s.variable("Searches").Store(0)
	return s
}

func (s standIn) symbol(name string) uintptr {
	address, err := loaded.Symbol(name)
	require.NoError(s.t, err)
	return address
}

func (s standIn) variable(name string) *atomic.Int32 {
	return (*atomic.Int32)(hostmem.Pointer(s.symbol("standin" + name)))
}

func (s standIn) count(name string) int { return int(s.variable(name).Load()) }

// stream returns a new stream, which ends with the test, and a context that carries it.
func (s standIn) stream(id ndarray.Device) (*gpudevice.Stream, context.Context) {
	device, err := gpudevice.Open(id)
	require.NoError(s.t, err)
	stream, err := device.NewStream()
	require.NoError(s.t, err)
	s.t.Cleanup(func() { assert.NoError(s.t, stream.Close()) })
	return stream, ndarray.WithStream(s.t.Context(), stream)
}

// The other tests prove nothing unless the stand-in refuses what MIOpen would.
func TestStandInIsStrict(t *testing.T) {
	const success, invalidValue, badParm, implicitGEMM, floats = 0, 2, 3, 5, 1
	s := install(t)
	stream, _ := s.stream(gpu0)
	var pinner runtime.Pinner
	defer pinner.Unpin()
	onHost := func(word uintptr) (*[8]uintptr, uintptr) {
		words := &[8]uintptr{word}
		pinner.Pin(words)
		return words, uintptr(unsafe.Pointer(words))
	}
	call := func(name string, args ...uintptr) int32 { return int32(dl.Call(s.symbol("miopen"+name), args...)) }
	create := func(name string, args ...uintptr) uintptr {
		created, address := onHost(0)
		call(name, append([]uintptr{address}, args...)...)
		return created[0]
	}
	tensor := func(n, c, h, w uintptr) (descriptor, memory uintptr) {
		descriptor = create("CreateTensorDescriptor")
		call("Set4dTensorDescriptor", descriptor, floats, n, c, h, w)
		array, err := ndarray.NewOn(gpu0, ndarray.Float32, int(n*c*h*w))
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, array.Close()) })
		return descriptor, array.Address()
	}
	xDesc, x := tensor(1, 2, 4, 4)
	wDesc, w := tensor(3, 2, 3, 3)
	yDesc, y := tensor(1, 3, 2, 2)
	_, workspace := tensor(1, 1, 1, 1024)
	handle, conv := create("CreateWithStream", stream.Handle()), create("CreateConvolutionDescriptor")
	call("InitConvolutionDescriptor", conv, 0, 0, 0, 1, 1, 1, 1)
	_, one := onHost(0x3f800000)
	_, zero := onHost(0)
	_, results := onHost(0)
	find := func(bytes uintptr) int32 {
		return call("FindConvolutionForwardAlgorithm", handle, xDesc, x, wDesc, w, conv, yDesc, y, 1, results, results+8, workspace, bytes, 0)
	}
	forward := func(x, yDesc, bytes uintptr) int32 {
		return call("ConvolutionForward", handle, one, xDesc, x, wDesc, w, conv, implicitGEMM, zero, yDesc, y, workspace, bytes)
	}
	require.NoError(t, stream.Do(func() error {
		assert.EqualValues(t, invalidValue, forward(x, yDesc, 4096), "Forward before Find")
		assert.EqualValues(t, badParm, find(8), "a short workspace")
		assert.EqualValues(t, success, find(4096))
		assert.EqualValues(t, success, forward(x, yDesc, 4096))
		assert.EqualValues(t, badParm, forward(x, yDesc, 8), "a short workspace")
		assert.EqualValues(t, badParm, forward(x, xDesc, 4096), "descriptors that do not agree")
		assert.EqualValues(t, badParm, forward(results, yDesc, 4096), "a host pointer")
		return nil
	}))
	assert.Len(t, s.hip.TakeMisuses(), 1)
}
