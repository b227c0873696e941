//go:build cgo && linux

package cudnn

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/contrib/internal/conv/convtest"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	_ "github.com/trivet/trivet/runtime/cuda"
)

func openGPU(t testing.TB) *gpudevice.Device {
	device, err := gpudevice.Open(ndarray.Device{Kind: ndarray.CUDA})
	testenv.GPU(t, err)
	if err := library.Load(); err != nil {
		testenv.Missing(t, "%v", err)
	}
	return device
}

func TestHeader(t *testing.T) {
	fields := []string{"algo", "status", "time", "memory", "determinism", "mathType", "reserved"}
	convtest.Header(t, "#include <cudnn.h>\n", slices.Concat(
		[]string{
			"CUDNN_STATUS_SUCCESS", "CUDNN_DATA_FLOAT", "CUDNN_DATA_HALF", "CUDNN_TENSOR_NCHW", "CUDNN_CROSS_CORRELATION",
			"CUDNN_TENSOR_OP_MATH", "CUDNN_FMA_MATH", "CUDNN_CONVOLUTION_FWD_ALGO_COUNT", "CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT",
		},
		convtest.Layout("cudnnConvolutionFwdAlgoPerf_t", fields...),
		convtest.Layout("cudnnConvolutionBwdDataAlgoPerf_t", fields...),
	)...)
}

func TestConvolutions(t *testing.T) { convtest.Convolutions(t, library.Prefix, openGPU(t).ID()) }

func TestStreams(t *testing.T) {
	device := openGPU(t)
	var group errgroup.Group
	for _, c := range convtest.Cases(t) {
		stream, err := device.NewStream()
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, stream.Close()) })
		ctx := ndarray.WithStream(t.Context(), stream)
		algorithm, _ := c.Setup(ctx, t, library.Prefix)
		assert.GreaterOrEqual(t, algorithm, 0)
		for range 2 {
			call := c.Call(t, library.Prefix, device.ID(), ndarray.Float32, algorithm)
			group.Go(func() error { return call.Check(ctx) })
		}
	}
	assert.NoError(t, group.Wait())
}

func TestResNet(t *testing.T) {
	openGPU(t)
	testenv.NVRTC(t)
	convtest.ResNet(t, Library(), "cuda")
}
