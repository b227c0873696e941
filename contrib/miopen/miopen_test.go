//go:build cgo && linux

package miopen

import (
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/contrib/internal/conv/convtest"
	"github.com/trivet/trivet/ndarray"
)

// The names are TVM's, so the tests spell them out.
const prefix = "tvm.contrib.miopen"

func TestHeader(t *testing.T) {
	// The header names this struct as only C++ may.
	const include = "typedef struct miopenTensorArgument_t miopenTensorArgument_t;\n#include <miopen/miopen.h>\n"
	convtest.Header(t, include, slices.Concat(
		[]string{
			"miopenStatusSuccess", "miopenStatusInvalidValue", "miopenStatusBadParm", "miopenHalf", "miopenFloat",
			"miopenConvolution", "miopenTranspose", "miopenConvolutionFwdAlgoGEMM", "miopenConvolutionFwdAlgoDirect",
			"miopenConvolutionFwdAlgoFFT", "miopenConvolutionFwdAlgoWinograd", "miopenConvolutionFwdAlgoImplicitGEMM",
		},
		convtest.Layout("miopenConvAlgoPerf_t", "fwd_algo", "time", "memory"),
	)...)
}

// The grouped transpose among the cases is one that TVM's wrapper runs as an ordinary convolution.
func TestConvolutions(t *testing.T) {
	install(t)
	convtest.Convolutions(t, prefix, gpu0)
}

func TestSetupSearchesOnce(t *testing.T) {
	s := install(t)
	_, ctx := s.stream(gpu0)
	c := convtest.Named(convtest.Cases(t), "plain")
	algorithm, shape := c.Setup(ctx, t, prefix)
	assert.Equal(t, 5, algorithm, "ImplicitGEMM, which is past the end of TVM's table of names")
	assert.Equal(t, []int32{2, 5, 7, 10}, shape)
	for _, algorithm := range []int{algorithm, -1, -1} {
		require.NoError(t, c.Call(t, prefix, gpu0, ndarray.Float32, algorithm).Check(ctx))
		assert.Equal(t, 5, s.count("Algorithm"))
	}
	assert.Equal(t, 1, s.count("Searches"))
}

// A number from another process's setup must work with no setup in this one.
func TestAlgorithmNeedsNoSetup(t *testing.T) {
	s := install(t)
	_, ctx := s.stream(gpu0)
	c := convtest.Named(convtest.Cases(t), "padded")
	for _, algorithm := range []int{1, 5, 0} { // each needs more workspace than the last
		require.NoError(t, c.Call(t, prefix, gpu0, ndarray.Float32, algorithm).Check(ctx))
		assert.Equal(t, algorithm, s.count("Algorithm"))
	}
	assert.ErrorContains(t, c.Call(t, prefix, gpu0, ndarray.Float32, 3).Check(ctx), "want one of [5 1 0], or -1")
}

func TestGroupCountIsNotTheLastSetups(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_, ctx := install(t).stream(gpu0)
	cases := convtest.Cases(t)
	convtest.Named(cases, "depthwise").Setup(ctx, t, prefix)
	for _, name := range []string{"grouped", "plain"} {
		assert.NoError(t, convtest.Named(cases, name).Call(t, prefix, gpu0, ndarray.Float32, -1).Check(ctx), name)
	}
}

func TestStreamsDevicesAndGoroutines(t *testing.T) {
	s := install(t)
	cases, handles, descriptors := convtest.Cases(t), s.count("Handles"), s.count("Descriptors")
	devices := []ndarray.Device{gpu0, gpu0, gpu1}
	t.Run("running", func(t *testing.T) {
		var group errgroup.Group
		for _, device := range devices {
			_, ctx := standIn{t, s.hip}.stream(device)
			for _, c := range slices.Repeat(cases, 3) {
				call := c.Call(t, prefix, device, ndarray.Float32, -1)
				group.Go(func() error { return call.Check(ctx) })
			}
		}
		require.NoError(t, group.Wait())
		assert.Equal(t, handles+len(devices), s.count("Handles"))
		assert.Equal(t, len(devices)*len(cases), s.count("Searches"))
	})
	assert.Equal(t, handles, s.count("Handles"), "a stream takes its handle with it")
	assert.Equal(t, descriptors, s.count("Descriptors"))
	assert.Zero(t, s.hip.Live()["memory"], "and its workspace")
}

func TestArraysMustShareAGPU(t *testing.T) {
	install(t)
	c := convtest.Named(convtest.Cases(t), "plain")
	assert.ErrorContains(t, c.Call(t, prefix, ndarray.Device{}, ndarray.Float32, -1).Check(t.Context()), "x is on cpu")
	call := c.Call(t, prefix, gpu0, ndarray.Float32, -1)
	call.Args[10] = c.Call(t, prefix, gpu1, ndarray.Float32, -1).Args[10]
	assert.ErrorContains(t, call.Check(t.Context()), "w on rocm:1 and y on rocm:0: MIOpen needs them on one rocm device")
}

func TestNoRoomForTheWorkspace(t *testing.T) {
	s := install(t)
	_, ctx := s.stream(gpu0)
	call, descriptors := convtest.Named(convtest.Cases(t), "padded").Call(t, prefix, gpu0, ndarray.Float32, -1), s.count("Descriptors")
	s.hip.LimitAllocations(1 << 10)
	assert.ErrorContains(t, call.Check(ctx), "workspace")
	assert.Equal(t, descriptors, s.count("Descriptors"))
	s.hip.LimitAllocations(1 << 30)
	assert.NoError(t, call.Check(ctx))
}
