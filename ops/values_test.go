package ops_test

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/dsp/fourier"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// Package onnx holds most operators to ONNX's tests and to ONNX Runtime. These are what it cannot reach.

func evaluate[T ndarray.Element](t *testing.T, x *te.Tensor) []T {
	t.Helper()
	outputs, err := te.NewFunc("f", nil, ops.Cast(x, ndarray.DTypeOf[T]()).Named("y")).Eval(t.Context(), nil)
	require.NoError(t, err)
	values, err := ndarray.Data[T](outputs["y"])
	require.NoError(t, err)
	return values
}

func uniform(seed uint64, count int) []float32 {
	random, values := rand.New(rand.NewPCG(seed, 0)), make([]float32, count)
	for i := range values {
		values[i] = random.Float32()
	}
	return values
}

func TestFourierMatchesGonum(t *testing.T) {
	for _, n := range []int{1, 7, 37, 400, 512, 2 * 3 * 37, 257, 4 * 263} {
		signal := uniform(1, 2*n)
		var input []complex128
		for pair := range slices.Chunk(signal, 2) {
			input = append(input, complex128(complex(pair[0], pair[1])))
		}
		var want []float32
		for _, c := range fourier.NewCmplxFFT(n).Coefficients(nil, input) {
			want = append(want, float32(real(c)), float32(imag(c)))
		}
		spectrum := ops.Fourier(constant(signal, n, 2), 0, ops.FourierOptions{})
		testenv.Close(t, want, evaluate[float32](t, spectrum), testenv.Float32)
		testenv.Close(t, signal, evaluate[float32](t, ops.Fourier(spectrum, 0, ops.FourierOptions{Inverse: true})), testenv.Float32)
	}
}

func TestNonMaxSuppressionIsGreedy(t *testing.T) {
	const count, limit = 60, 25
	for seed := range uint64(12) {
		boxes, scores := uniform(seed, 4*count), uniform(seed+100, count)
		for box := range slices.Chunk(boxes, 4) {
			box[2], box[3] = box[0]+box[2], box[1]+box[3]
		}
		scores[3], scores[5] = float32(math.NaN()), scores[6]
		o := ops.SuppressionOptions{Overlap: 0.1 * float64(seed%4), MinScore: 0.25, Candidates: 20 * int(seed%3)}
		overlaps := func(i, j int64) bool {
			a, b := boxes[4*i:], boxes[4*j:]
			shared := max(min(a[2], b[2])-max(a[0], b[0]), 0) * max(min(a[3], b[3])-max(a[1], b[1]), 0)
			return shared/((a[2]-a[0])*(a[3]-a[1])+(b[2]-b[0])*(b[3]-b[1])-shared) > float32(o.Overlap)
		}
		var order, want []int64
		for i := range int64(count) {
			order = append(order, i)
		}
		slices.SortStableFunc(order, func(i, j int64) int { return cmp.Compare(scores[j], scores[i]) })
		for _, i := range order[:cmp.Or(o.Candidates, count)] {
			if scores[i] > 0.25 && !slices.ContainsFunc(want, func(j int64) bool { return overlaps(i, j) }) {
				want = append(want, i)
			}
		}
		want = append(want, slices.Repeat([]int64{-1}, limit)...)[:limit]
		require.Equal(t, want, evaluate[int64](t, ops.NonMaxSuppression(constant(boxes, 1, count, 4), constant(scores, 1, count), limit, o)))
	}
}

func TestHalfPrecisionDoesNotOverflowInside(t *testing.T) {
	half := func(values []float32, shape ...int) *te.Tensor {
		return ops.Cast(constant(values, shape...), ndarray.Float16)
	}
	large := half([]float32{60000, -60000, 60000, -60000}, 1, 4)
	unit := []float32{1, -1, 1, -1}
	require.Equal(t, unit, evaluate[float32](t, ops.LayerNorm(large, -1, ops.NormOptions{Epsilon: 1e-12})))
	require.Equal(t, unit, evaluate[float32](t, ops.RMSNorm(large, -1, ops.NormOptions{Epsilon: 1e-12})))
	require.Equal(t, []float32{0.5, -0.5, 0.5, -0.5}, evaluate[float32](t, ops.Normalize(large, 2, -1)))
	require.Equal(t, []float32{0, 0}, evaluate[float32](t, ops.LayerNorm(half([]float32{3, 3}, 2), 0, ops.NormOptions{Epsilon: 1e-12})))

	hidden := float32(math.Inf(-1))
	qk, v := half([]float32{300, 300}, 1, 1, 2, 1), half([]float32{5, 7}, 1, 1, 2, 1)
	masked := ops.Attention(qk, qk, v, ops.AttentionOptions{Mask: half([]float32{hidden, 0, hidden, hidden}, 2, 2)})
	require.Equal(t, []float32{7, 0}, evaluate[float32](t, masked))
}
