package quantize

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/internal/verify"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

type arrays = map[string]*ndarray.NDArray

var formats = []Format{Int8, Int4, FP8}

// rmsLimits are about twice what one product of normal values loses.
var rmsLimits = map[Format]float64{Int8: 0.025, Int4: 0.16, FP8: 0.08}

func normal(dtype ndarray.DType, shape ...int) *ndarray.NDArray {
	random := rand.New(rand.NewPCG(uint64(shape[0]), uint64(shape[len(shape)-1])))
	return tetest.Fill(dtype, shape, func(int) float64 { return random.NormFloat64() })
}

func weightsOf(shape ...int) *te.Tensor { return te.Constant("w", normal(ndarray.Float32, shape...)) }

func inputLike(a *ndarray.NDArray) *te.Tensor {
	return te.Placeholder("x", a.DType(), te.Dims(a.Shape()...)...)
}

func xToY(x, y *te.Tensor) *ir.Func {
	return tetest.Node(te.NewFunc("f", []*te.Tensor{x}, y.Named("y")))
}

func eval(t *testing.T, fn *ir.Func, inputs arrays) []*ndarray.NDArray {
	t.Helper()
	outputs, err := interp.Eval(t.Context(), fn, inputs, fn.Outputs)
	require.NoError(t, err)
	return outputs
}

// quantised calibrates in the interpreter.
func quantised(t *testing.T, fn *ir.Func, format Format, samples ...arrays) Outcome {
	t.Helper()
	p := New(fn, format, len(samples) > 0)
	for _, sample := range samples {
		if probe := p.Probe(); probe != nil {
			require.NoError(t, p.Observe(eval(t, probe, sample)))
		}
	}
	outcome, err := p.Apply(t.Context())
	require.NoError(t, err)
	return outcome
}

func rms(t *testing.T, want, got *ndarray.NDArray) float64 {
	var d verify.Distance
	require.NoError(t, d.Add(want, got))
	return d.RMS()
}

func floatsOf(t *testing.T, a *ndarray.NDArray) []float32 {
	values, err := ndarray.Data[float32](a)
	require.NoError(t, err)
	return values
}

// Each row, column and block has its own magnitude, and some are all zeros. Nothing needs rounding, so the result is gonum's.
func TestValuesThatHaveCodesAreKept(t *testing.T) {
	const height, depth, width = 5, 3*blockLen + 7, 6
	levels := map[Format][]float64{Int8: {-127, 0, 1, 90, -33}, Int4: {-8, 7, 0, 3, -5}, FP8: {448, -0.125, 0, 18, -104}}
	for format, level := range levels {
		x, w := mat.NewDense(height, depth, nil), mat.NewDense(depth, width, nil)
		x.Apply(func(i, k int, _ float64) float64 { return math.Ldexp(float64(i)*level[(i+k)%len(level)], -i) }, x)
		w.Apply(func(k, j int, _ float64) float64 {
			scale := math.Ldexp(float64(j-1), -3*j)
			if format == Int4 {
				scale *= float64(k/blockLen - 2)
			}
			return scale * level[(j+k)%len(level)]
		}, w)
		var want mat.Dense
		want.Mul(x, w)
		rows := tetest.Array(ndarray.Float32, []int{height, depth}, x.RawMatrix().Data...)
		in := inputLike(rows)
		fn := xToY(in, ops.MatMul(in, te.Constant("w", tetest.Array(ndarray.Float32, []int{depth, width}, w.RawMatrix().Data...))))
		outcome := quantised(t, fn, format)
		require.Equal(t, 1, outcome.Weights, format)
		for i, got := range floatsOf(t, eval(t, outcome.Func, arrays{"x": rows})[0]) {
			exact := want.At(i/width, i%width)
			assert.InDelta(t, exact, got, 1e-5*math.Abs(exact), "%v, element %d", format, i)
		}
	}
}

var padded = ops.Window{Before: []int{1, 1}, After: []int{1, 1}}

// layers has a product of each structure, with the shape of its input.
var layers = map[string]struct {
	shape      []int
	calibrated bool
	apply      func(x *te.Tensor) *te.Tensor
}{
	"matmul":   {[]int{2, 5, 70}, false, func(x *te.Tensor) *te.Tensor { return ops.MatMul(x, weightsOf(70, 9)) }},
	"vector":   {[]int{70}, false, func(x *te.Tensor) *te.Tensor { return ops.MatMul(x, ops.Transpose(weightsOf(30, 70))) }},
	"on_left":  {[]int{40, 7}, false, func(x *te.Tensor) *te.Tensor { return ops.MatMul(weightsOf(12, 40), x) }},
	"batched":  {[]int{3, 5, 16}, false, func(x *te.Tensor) *te.Tensor { return ops.MatMul(x, weightsOf(3, 16, 8)) }},
	"two_axes": {[]int{3, 5, 16}, false, func(x *te.Tensor) *te.Tensor { return ops.Einsum("hsd,hdo->so", x, weightsOf(3, 16, 8)) }},
	"conv": {[]int{1, 4, 6, 6}, true, func(x *te.Tensor) *te.Tensor {
		return ops.Conv(x, weightsOf(8, 4, 3, 3), ops.ConvOptions{Window: padded})
	}},
	"pointwise": {[]int{1, 16, 4, 4}, true, func(x *te.Tensor) *te.Tensor { return ops.Conv(x, weightsOf(8, 16, 1, 1), ops.ConvOptions{}) }},
	"grouped": {[]int{1, 8, 6, 6}, true, func(x *te.Tensor) *te.Tensor {
		return ops.Conv(x, weightsOf(8, 4, 3, 3), ops.ConvOptions{Window: padded, Groups: 2})
	}},
	"transposed": {[]int{1, 8, 4, 4}, true, func(x *te.Tensor) *te.Tensor {
		return ops.ConvTranspose(x, weightsOf(8, 4, 4, 4), ops.ConvTransposeOptions{ConvOptions: ops.ConvOptions{Window: ops.Window{Strides: []int{2, 2}}}})
	}},
}

func TestEachKindOfProduct(t *testing.T) {
	for name, layer := range layers {
		for _, format := range formats {
			t.Run(name+"_"+string(format), func(t *testing.T) {
				sample := arrays{"x": normal(ndarray.Float32, layer.shape...)}
				x := inputLike(sample["x"])
				fn := xToY(x, layer.apply(x))
				assert.Equal(t, layer.calibrated, len(New(fn, format, false).Left) > 0, "it needs samples")
				outcome := quantised(t, fn, format, sample)
				loss := rms(t, eval(t, fn, sample)[0], eval(t, outcome.Func, sample)[0])
				assert.Less(t, loss, rmsLimits[format])
				assert.Greater(t, loss, 1e-3)
				if format == Int8 {
					assert.Equal(t, []ndarray.DType{ndarray.Int32}, sumTypes(t, outcome.Func))
				}
				assert.Zero(t, quantised(t, outcome.Func, format, sample).Weights, "a second time")
			})
		}
	}
}

// kernelsOf returns what runs, after the passes that find integer sums.
func kernelsOf(t *testing.T, fn *ir.Func) []*ir.Tensor {
	checked, err := passes.Check(fn)
	require.NoError(t, err)
	fused := passes.Fuse(passes.Decodings(passes.Integers(checked, ndarray.Uint8)))
	return slices.DeleteFunc(ir.Sorted(fused.Outputs...), func(t *ir.Tensor) bool { return t.IsConstant() || t.Kind == ir.Input })
}

func sumTypes(t *testing.T, fn *ir.Func) (types []ndarray.DType) {
	for _, kernel := range kernelsOf(t, fn) {
		if c := family.AsContraction(kernel); c != nil {
			types = append(types, c.Sum.Type)
		}
	}
	return slices.Compact(types)
}

func TestHalves(t *testing.T) {
	for _, dtype := range []ndarray.DType{ndarray.Float16, ndarray.BFloat16} {
		for _, format := range formats {
			sample := arrays{"x": normal(dtype, 4, 64)}
			x := inputLike(sample["x"])
			fn := xToY(x, ops.MatMul(x, te.Constant("w", normal(dtype, 64, 16))))
			outcome := quantised(t, fn, format)
			require.Equal(t, 1, outcome.Weights)
			got := eval(t, outcome.Func, sample)[0]
			assert.Equal(t, dtype, got.DType())
			assert.Less(t, rms(t, eval(t, fn, sample)[0], got), rmsLimits[format])
		}
	}
}

func TestOnlyBytesPassBetweenConvolutions(t *testing.T) {
	conv := func(x *te.Tensor, filters, groups int) *te.Tensor {
		channels, _ := x.Dim(1).Int()
		return ops.Conv(x, weightsOf(filters, channels/groups, 3, 3), ops.ConvOptions{Window: padded, Groups: groups})
	}
	sample := arrays{"x": normal(ndarray.Float32, 1, 4, 8, 8)}
	x := inputLike(sample["x"])
	pooled := ops.MaxPool(ops.Map(ops.Relu, conv(x, 8, 1)), []int{3, 3}, padded)
	residual := ops.Map(ops.Relu, ops.Map(te.Expr.Add, conv(pooled, 8, 1), pooled))
	joined := ops.Concat(1, conv(residual, 8, 8), conv(residual, 4, 1), residual)
	fn := xToY(x, conv(joined, 4, 1))
	outcome := quantised(t, fn, Int8, sample)
	assert.Less(t, rms(t, eval(t, fn, sample)[0], eval(t, outcome.Func, sample)[0]), 2*rmsLimits[Int8])
	kernels := kernelsOf(t, outcome.Func)
	for _, kernel := range kernels[:len(kernels)-1] {
		assert.Equal(t, ndarray.Uint8, kernel.Type, kernel)
	}
}

func TestQuantisingEarlyGivesTheSameCodes(t *testing.T) {
	sample := arrays{"x": normal(ndarray.Float32, 1, 2, 6, 6)}
	x := inputLike(sample["x"])
	clamped := ops.Map(func(x te.Expr) te.Expr { return x.Max(te.Const(0.0)).Min(te.Const(1.0)) }, x)
	margins := te.Dims(0, 0, 1, 1)
	y := ops.Pad(ops.Concat(1, ops.MaxPool(clamped, []int{3, 3}, padded), ops.Transpose(x, 0, 1, 3, 2)), ops.PadOptions{Before: margins, After: margins})
	fn := xToY(x, y)
	for _, r := range [][2]float64{{0, 1}, {-2, 3}, {0, 0.5}, {-1, 0}, {0, 0}} {
		g := newGrid(&statistics{low: r[0], high: r[1]})
		both := *fn
		both.Outputs = []*ir.Tensor{g.encoded(fn.Outputs[0]), g.codesOf(fn.Outputs[0], func(*ir.Tensor) bool { return true })}
		codes := eval(t, &both, sample)
		testenv.CloseArrays(t, codes[0], codes[1], testenv.Exact)
	}
}

// Every input is on the grid, so all of the error is the weights', and its mean is what the bias makes up for.
func TestTheMeanErrorOfAConvolutionIsCorrected(t *testing.T) {
	const positions = 64
	random := rand.New(rand.NewPCG(1, 2))
	sample := arrays{"x": tetest.Fill(ndarray.Float32, []int{1, 16, 8, positions / 8}, func(i int) float64 { return float64(255 - min(i, 1)*random.IntN(50)) })}
	x := inputLike(sample["x"])
	fn := xToY(x, layers["pointwise"].apply(x))
	want, got := floatsOf(t, eval(t, fn, sample)[0]), floatsOf(t, eval(t, quantised(t, fn, Int8, sample).Func, sample)[0])
	for filter := range len(want) / positions {
		var mean float64
		for i := filter * positions; i < (filter+1)*positions; i++ {
			mean += float64(got[i]-want[i]) / positions
		}
		assert.InDelta(t, 0, mean, 0.01, "it is near 4 with no correction")
	}
}

func TestAnOutputIsNotRoundedForALaterLayer(t *testing.T) {
	sample := arrays{"x": normal(ndarray.Float32, 1, 16, 8, 8)}
	x := inputLike(sample["x"])
	features := layers["pointwise"].apply(x)
	fn := tetest.Node(te.NewFunc("f", []*te.Tensor{x}, features.Named("features"), ops.Conv(features, weightsOf(8, 8, 3, 3), ops.ConvOptions{})))
	both, alone := quantised(t, fn, Int8, sample), quantised(t, xToY(x, features), Int8, sample)
	testenv.CloseArrays(t, eval(t, alone.Func, sample)[0], eval(t, both.Func, sample)[0], testenv.Exact)
}

func TestANaNStaysInItsRow(t *testing.T) {
	for _, format := range formats {
		rows := normal(ndarray.Float32, 3, 16)
		floatsOf(t, rows)[16+3] = float32(math.NaN())
		x := inputLike(rows)
		outcome := quantised(t, xToY(x, ops.MatMul(x, weightsOf(16, 4))), format)
		for i, y := range floatsOf(t, eval(t, outcome.Func, arrays{"x": rows})[0]) {
			assert.Equal(t, i/4 == 1, math.IsNaN(float64(y)), "%v, element %d", format, i)
		}
	}
}

func TestWeightsThatAreNotFiniteStay(t *testing.T) {
	w := normal(ndarray.Float32, 16, 4)
	floatsOf(t, w)[5] = float32(math.Inf(-1))
	x := te.Placeholder("x", ndarray.Float32, te.Dims(16)...)
	outcome := quantised(t, xToY(x, ops.MatMul(x, te.Constant("mask", w))), Int8)
	assert.Equal(t, []string{"mask"}, outcome.NonFinite)
	assert.Zero(t, outcome.Weights)
}

func TestConditionsOnSizesSurvive(t *testing.T) {
	n := te.Size("n")
	x := te.Placeholder("x", ndarray.Float32, n, te.Const(16))
	y := ops.MatMul(x.Require(n.Ne(te.Const(2)), "not two"), weightsOf(16, 4).Require(n.Ne(te.Const(3)), "not three"))
	for _, format := range formats {
		fn := quantised(t, xToY(x, y), format).Func
		for rows, want := range map[int]string{2: "not two", 3: "not three"} {
			_, err := interp.Eval(t.Context(), fn, arrays{"x": normal(ndarray.Float32, rows, 16)}, fn.Outputs)
			assert.ErrorContains(t, err, want, format)
		}
	}
}

func TestTablesOfEmbeddings(t *testing.T) {
	ids := tetest.Array(ndarray.Int64, []int{3}, int64(0), 511, -2)
	x := inputLike(ids)
	fn := xToY(x, ops.Gather(weightsOf(512, 32), x, 0))
	outcome := quantised(t, fn, Int4)
	assert.Less(t, rms(t, eval(t, fn, arrays{"x": ids})[0], eval(t, outcome.Func, arrays{"x": ids})[0]), 0.01)
	types := ir.Map(kernelsOf(t, outcome.Func)[0].Reads(), func(t *ir.Tensor) ndarray.DType { return t.Type })
	assert.Contains(t, types, ndarray.Int8)
	_, err := interp.Eval(t.Context(), outcome.Func, arrays{"x": tetest.Array(ndarray.Int64, []int{3}, int64(0), 512, 1)}, outcome.Func.Outputs)
	assert.ErrorContains(t, err, "out of range")
}

func TestInsideABranch(t *testing.T) {
	sample := arrays{"x": normal(ndarray.Float32, 1, 16, 4, 16)}
	x := inputLike(sample["x"])
	outside := layers["pointwise"].apply(x).Named("outside")
	y := te.If("if", x.At(te.Dims(0, 0, 0, 0)...).Lt(te.Const(100.0)), func() []*te.Tensor {
		return []*te.Tensor{ops.MatMul(outside, weightsOf(16, 16))}
	}, func() []*te.Tensor {
		return []*te.Tensor{ops.Conv(ops.Map(ops.Relu, outside), weightsOf(8, 8, 1, 1), ops.ConvOptions{})}
	})
	fn := xToY(x, y[0])
	for _, format := range formats {
		assert.Len(t, New(fn, format, true).Left, 1)
		outcome := quantised(t, fn, format, sample)
		assert.Equal(t, 2, outcome.Weights)
		assert.Less(t, rms(t, eval(t, fn, sample)[0], eval(t, outcome.Func, sample)[0]), rmsLimits[format])
	}
}

// The usual rule puts each block's peak at the last level.
func TestTheSearchForAScaleGains(t *testing.T) {
	w := normal(ndarray.Float32, 64, 8*blockLen)
	table, err := (*ir.TensorHandle)(te.Constant("w", w)).Tensor()
	require.NoError(t, err)
	decoded, err := (&weights{decoded: map[weightsKey]*ir.Tensor{}}).quantised(t.Context(), table, []int{1}, Int4)
	require.NoError(t, err)
	values := floatsOf(t, w)
	usual := tetest.Fill(ndarray.Float32, w.Shape(), func(i int) float64 {
		scale := float64(farthest(values[i-i%blockLen:][:blockLen])) / -8
		return min(math.Round(float64(values[i])/scale), 7) * scale
	})
	assert.Less(t, rms(t, w, eval(t, &ir.Func{Outputs: []*ir.Tensor{decoded}}, nil)[0]), 0.92*rms(t, w, usual))
}
