package tests

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// resNet50 has the network's layers, with batch norm folded as exporters do. Weights never reach generated code.
func resNet50(t *testing.T, batch int) *te.Func {
	weights := func(shape ...int) *te.Tensor {
		zeros, err := ndarray.New(ndarray.Float32, shape...)
		require.NoError(t, err)
		return te.Constant("w", zeros)
	}
	window := func(size, stride int) ops.Window {
		return ops.Window{Strides: dims(stride, stride), Before: dims(size/2, size/2), After: dims(size/2, size/2)}
	}
	conv := func(x *te.Tensor, filters, size, stride int) *te.Tensor {
		channels, _ := x.Dim(1).Int()
		return ops.Conv(x, weights(filters, channels, size, size), ops.ConvOptions{Window: window(size, stride), Bias: weights(filters)})
	}
	relu := func(x *te.Tensor) *te.Tensor { return ops.Map(ops.Relu, x) }

	image := input("image", te.Dims(batch, 3, 224, 224)...)
	x := ops.MaxPool(relu(conv(image, 64, 7, 2)), dims(3, 3), window(3, 2))
	for stage, blocks := range []int{3, 4, 6, 3} {
		for block := range blocks {
			width, stride, shortcut := 64<<stage, 1, x
			if block == 0 {
				stride = min(stage+1, 2)
				shortcut = conv(x, 4*width, 1, stride)
			}
			y := conv(relu(conv(relu(conv(x, width, 1, 1)), width, 3, stride)), 4*width, 1, 1)
			x = relu(ops.Map(te.Expr.Add, y, shortcut))
		}
	}
	logits := ops.Map(te.Expr.Add, ops.MatMul(ops.Mean(x, 2, 3), weights(2048, 1000)), weights(1000))
	return te.NewFunc("resnet50", []*te.Tensor{image}, logits)
}

var kernelAssembly = regexp.MustCompile(`(?ms)^(\w+): +; @.*?^\.Lfunc_end`)

func TestResNet50KernelsForAMD(t *testing.T) {
	testenv.Program(t, "clang-19", "clang")
	if testing.Short() {
		t.Skip("compiles a whole network three times")
	}
	t.Parallel()
	for _, c := range []struct {
		processor, precision string
		batch                int
		hasMatrixCores       bool
	}{{"gfx942", "f16", 32, true}, {"gfx90a", "f16", 1, true}, {"gfx1100", "f32", 1, false}} {
		t.Run(c.processor+"_compile_only", func(t *testing.T) {
			t.Parallel()
			part := backend{target: "rocm:" + c.processor}.build(t, compiler.Options{Precision: c.precision}, resNet50(t, c.batch))
			contractions := 0
			for _, device := range part.Devices {
				for _, object := range isatest.Objects(t, device) {
					assert.Empty(t, object.Undefined)
					for _, kernel := range object.Kernels {
						assert.Zero(t, kernel.VGPRSpills+kernel.SGPRSpills+kernel.ScratchSize, "%s spills", kernel.Name)
					}
				}
				assembly, err := device.Source("asm")
				require.NoError(t, err)
				for _, kernel := range kernelAssembly.FindAllStringSubmatch(assembly, -1) {
					if text, name := kernel[0], kernel[1]; strings.Contains(name, "contraction") {
						contractions++
						assert.Equal(t, c.hasMatrixCores, halfMFMA.MatchString(text), "whether %s uses MFMA", name)
					}
				}
			}
			require.GreaterOrEqual(t, contractions, 23, "the network has that many shapes of convolution")
		})
	}
}

var halfMFMA = regexp.MustCompile(`v_mfma_f32_\w+f16`)

// The suite's path to a real GPU, which no machine has taken yet, is taken through a stand-in for HIP.
func TestTheSuiteThroughHIP(t *testing.T) {
	t.Run("stand-in", func(t *testing.T) {
		testenv.Program(t, "clang-19", "clang")
		standIn := hiptest.Install(t, hiptest.Options{Archs: []string{"gfx942:sramecc+:xnack-"}})
		gpu := backends[slices.IndexFunc(backends, func(b backend) bool { return b.name == "rocm" })]
		gpu.require(t)
		gpu.checkAll(t, compiler.Options{}, append(indexCases(), denseByHand())...)
		assert.Positive(t, standIn.TakeCalls()["hipModuleLaunchKernel"])
	})
}
