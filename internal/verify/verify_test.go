package verify_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/verify"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func vector[T ndarray.Element](t *testing.T, values ...T) *ndarray.NDArray {
	array, err := ndarray.FromSlice(values, len(values))
	require.NoError(t, err)
	return array
}

func TestCompare(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		want, got *ndarray.NDArray
		error     float64
	}{
		{vector(t, 1.0, nan, inf, 0), vector(t, 1.0, -nan, inf, math.Copysign(0, -1)), 0},
		{vector(t, -8.0, inf, 0), vector(t, -8.0, inf, 2), 0.25},
		{vector(t, 1.0, 2), vector(t, 1.0, nan), inf},
		{vector(t, nan, 2), vector(t, 1.0, 2), inf},
		{vector(t, inf, 2), vector(t, -inf, 2), inf},
		{vector[int64](t, 1<<60), vector[int64](t, 1<<60+1), inf},
	} {
		difference, err := verify.Compare(c.want, c.got)
		require.NoError(t, err)
		require.Equal(t, c.error, difference.Error, "%v and %v", c.want, c.got)
	}
	_, err := verify.Compare(vector(t, 1.0), vector[float32](t, 1))
	require.ErrorContains(t, err, "got float32[1], want float64[1]")
}

func TestReferenceSamplesWhatIsLarge(t *testing.T) {
	const depth = 1 << 13
	for length, whole := range map[int]bool{0: true, 1: true, 256: true, 100_000: false} {
		x := te.Placeholder("x", ndarray.Int64, te.Const(1))
		y := te.Compute("y", te.Dims(length), func(i te.Expr) te.Expr {
			return te.Sum(te.Dims(depth), func(te.Expr) te.Expr { return x.At(te.Const(0)).Add(i) })
		})
		fn, err := (*ir.Handle)(te.NewFunc("f", []*te.Tensor{x}, y)).Func()
		require.NoError(t, err)
		reference, err := verify.NewReference(t.Context(), fn, map[string]*ndarray.NDArray{"x": vector[int64](t, 3)})
		require.NoError(t, err)
		require.Equal(t, whole, reference.Len() == length)

		values := make([]int64, length)
		for i := range values {
			values[i] = depth * int64(3+i)
		}
		difference, err := reference.Compare(vector(t, values...))
		require.NoError(t, err)
		require.Zero(t, difference)
		if length > 0 {
			values[length-1] = -1
			difference, err = reference.Compare(vector(t, values...))
			require.NoError(t, err)
			require.Equal(t, verify.Difference{Error: math.Inf(1), Position: length - 1, Want: float64(depth * (2 + length)), Got: -1}, difference)
		}
	}
}
