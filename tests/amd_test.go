package tests

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

// zeros returns weights. Their values never reach generated code.
func zeros(t *testing.T, shape ...int) *te.Tensor {
	array, err := ndarray.New(ndarray.Float32, shape...)
	require.NoError(t, err)
	return te.Constant("w", array)
}

// resNet50 has the network's layers, with batch norm folded as exporters do.
func resNet50(t *testing.T, batch int) *te.Func {
	weights := func(shape ...int) *te.Tensor { return zeros(t, shape...) }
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

// encoder returns two layers of a transformer, which have the kernels of any number.
func encoder(t *testing.T, x *te.Tensor, heads int, mask *te.Tensor) *te.Tensor {
	width, _ := x.Dim(2).Int()
	dense := func(x *te.Tensor, from, to int) *te.Tensor {
		return ops.Map(te.Expr.Add, ops.MatMul(x, zeros(t, from, to)), zeros(t, to))
	}
	added := func(x, y *te.Tensor) *te.Tensor {
		return ops.LayerNorm(ops.Map(te.Expr.Add, x, y), 2, ops.NormOptions{Scale: zeros(t, width), Bias: zeros(t, width), Epsilon: 1e-12})
	}
	for range 2 {
		project := func() *te.Tensor {
			byHead := te.Shape{x.Dim(0), x.Dim(1), te.Const(heads), te.Const(width / heads)}
			return ops.Transpose(ops.Reshape(dense(x, width, width), byHead), 0, 2, 1, 3)
		}
		mixed := ops.Attention(project(), project(), project(), ops.AttentionOptions{Mask: mask})
		x = added(x, dense(ops.Reshape(ops.Transpose(mixed, 0, 2, 1, 3), x.Shape()), width, width))
		x = added(x, dense(ops.Map(ops.Gelu, dense(x, width, 4*width)), 4*width, width))
	}
	return x
}

func miniLM(t *testing.T) *te.Func {
	batch, length := te.Size("batch"), te.Size("length")
	x, mask := input("x", batch, length, te.Const(384)), input("mask", batch, te.Const(1), te.Const(1), length)
	return te.NewFunc("minilm", []*te.Tensor{x, mask}, encoder(t, x, 12, mask))
}

func vitBase(t *testing.T, batch int) *te.Func {
	image := input("image", te.Dims(batch, 3, 224, 224)...)
	patches := ops.Conv(image, zeros(t, 768, 3, 16, 16), ops.ConvOptions{Window: ops.Window{Strides: dims(16, 16)}, Bias: zeros(t, 768)})
	tokens := ops.Concat(1, zeros(t, batch, 1, 768), ops.Transpose(ops.Reshape(patches, te.Dims(batch, 768, 196)), 0, 2, 1))
	return te.NewFunc("vit", []*te.Tensor{image}, encoder(t, ops.Map(te.Expr.Add, tokens, zeros(t, 197, 768)), 12, nil))
}

var (
	kernelAssembly = regexp.MustCompile(`(?ms)^(\w+): +; @.*?^\.Lfunc_end`)
	halfMatrices   = regexp.MustCompile(`v_(mfma|wmma)_f32_\w+f16`)
)

func TestNetworksForAMDUseMatrixCoresAndSpillNothing(t *testing.T) {
	testenv.Program(t, "clang-19", "clang")
	testenv.Slow(t)
	t.Parallel()
	const convolutions, transformerProducts = 23, 5 // of different shapes
	for _, c := range []struct {
		processor string
		fn        *te.Func
		products  int
		oneRow    int // the products that leave matrix units nothing to share: a classifier's, at batch 1
	}{
		{"gfx942", resNet50(t, 32), convolutions, 0}, {"gfx90a", resNet50(t, 1), convolutions, 1},
		{"gfx1100", resNet50(t, 32), convolutions, 0}, {"gfx1201", resNet50(t, 1), convolutions, 1},
		{"gfx1100", miniLM(t), transformerProducts, 0}, {"gfx1201", miniLM(t), transformerProducts, 0},
		{"gfx1100", vitBase(t, 1), transformerProducts, 0}, {"gfx1201", vitBase(t, 32), transformerProducts, 0},
	} {
		t.Run(c.processor+"_"+c.fn.Name()+"_compile_only", func(t *testing.T) {
			t.Parallel()
			products, withoutMatrices := 0, []string{}
			for _, device := range (backend{target: "rocm:" + c.processor}).build(t, compiler.Options{Precision: "f16"}, c.fn).Devices {
				for _, object := range isatest.Objects(t, device) {
					assert.Empty(t, object.Undefined)
					for _, kernel := range object.Kernels {
						assert.Zero(t, kernel.VGPRSpills+kernel.SGPRSpills+kernel.ScratchSize, "%s spills", kernel.Name)
					}
				}
				assembly, err := device.Source("asm")
				require.NoError(t, err)
				for _, kernel := range kernelAssembly.FindAllStringSubmatch(assembly, -1) {
					if text, name := kernel[0], kernel[1]; strings.Contains(name, "contraction") || strings.Contains(name, "attention") {
						products++
						if !halfMatrices.MatchString(text) {
							withoutMatrices = append(withoutMatrices, name)
						}
					}
				}
			}
			require.GreaterOrEqual(t, products, c.products)
			require.Len(t, withoutMatrices, c.oneRow)
		})
	}
}

func TestEachNarrowTypeUsesMatrixCoresOnAMD(t *testing.T) {
	testenv.Slow(t)
	testenv.Program(t, "clang-19", "clang")
	t.Parallel()
	x := input("x", te.Dims(64, 256)...)
	fn := te.NewFunc("f", []*te.Tensor{x}, ops.MatMul(x, te.Constant("w", fromMatrix(normal(256, 64, 0, 1)))))
	inputs := trial.Arrays{"x": fromMatrix(normal(64, 256, 0, 1))}
	want, err := fn.Eval(t.Context(), inputs)
	require.NoError(t, err)
	for _, c := range []struct{ processor, precision, quantize, instruction string }{
		{"gfx942", "", "fp8", "v_mfma_f32_16x16x32_fp8_fp8"}, {"gfx1201", "", "fp8", "v_wmma_f32_16x16x16_fp8_fp8"},
		{"gfx1100", "", "int8", "v_wmma_i32_16x16x16_iu8"}, {"gfx1201", "", "int8", "v_wmma_i32_16x16x16_iu8"},
		{"gfx1100", "bf16", "", "v_wmma_f32_16x16x16_bf16"}, {"gfx1201", "bf16", "", "v_wmma_f32_16x16x16_bf16"},
	} {
		b, options := backendNamed(c.processor), compiler.Options{Precision: c.precision, Quantize: c.quantize}
		if c.quantize != "" {
			options.Calibration.Samples = []compiler.Sample{{Inputs: inputs}}
		}
		b.checkAll(t, options, subject{fn, []trial.Call{{Inputs: inputs, Want: want, Tolerance: 0.06}}})
		assembly, err := b.build(t, options, fn).Devices[0].Source("asm")
		require.NoError(t, err)
		assert.True(t, strings.Contains(assembly, c.instruction), "%+v", c)
	}
}

func TestTheEmulatorReportsWhatIsRemovedFromAProduct(t *testing.T) {
	testenv.Slow(t)
	const rows, depth, columns = 2048, 256, 256 // enough for blocks of several waves
	left, right := normal(rows, depth, 0, 1), normal(depth, columns, 0, 1)
	var product mat.Dense
	product.Mul(left, right)
	a := input("a", te.Dims(rows, depth)...)
	fn := te.NewFunc("f", []*te.Tensor{a}, ops.MatMul(a, te.Constant("b", fromMatrix(right))).Named("y"))
	call := trial.Call{Function: "f", Inputs: trial.Arrays{"a": fromMatrix(left)}, Want: trial.Arrays{"y": fromMatrix(&product)}, Tolerance: testenv.Float16}
	forEach(t, slices.DeleteFunc(slices.Clone(backends), func(b backend) bool { return !b.isEmulatedGPU() }), func(t *testing.T, b backend) {
		path := b.compile(t, compiler.Options{Precision: "f16"}, fn)
		require.Empty(t, b.run(t, path, []trial.Call{call})[0])
		for _, fault := range isatest.Faults {
			part, hsaco := b.build(t, compiler.Options{Precision: "f16"}, fn), filepath.Join(t.TempDir(), "kernels.hsaco")
			require.NoError(t, part.Devices[0].SaveToFile(hsaco, ""))
			code, err := os.ReadFile(hsaco)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(hsaco, isatest.Without(t, code, fault.Unwanted), 0o600))
			require.NoError(t, part.Host.Import(load(t, hsaco)))
			err = call.Run(t.Context(), part.Host, b.device, trial.Placements[:1])
			require.Error(t, err, "without its %s", fault.Name)
			assert.Regexp(t, fault.Report, err.Error(), "without its %s", fault.Name)
		}
	})
}

// The suite's path to a real GPU, which no machine has taken yet, is taken through a stand-in for HIP.
func TestTheSuiteThroughHIP(t *testing.T) {
	t.Run("stand-in", func(t *testing.T) {
		testenv.Program(t, "clang-19", "clang")
		standIn := hiptest.Install(t, hiptest.Options{Archs: []string{"gfx942:sramecc+:xnack-"}})
		gpu := backendNamed("rocm")
		gpu.require(t)
		gpu.checkAll(t, compiler.Options{}, append(indexCases(), denseByHand())...)
		assert.Positive(t, standIn.TakeCalls()["hipModuleLaunchKernel"])
	})
}
