package blas_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/contrib/blas"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/te"
)

const matMul = "trivet.contrib.blas.matmul"

func array[T ndarray.Element](t *testing.T, data []T, shape ...int) *ndarray.NDArray {
	a, err := ndarray.FromSlice(data, shape...)
	require.NoError(t, err)
	return a
}

func testProduct[T float32 | float64](t *testing.T, tolerance testenv.Tolerance) {
	random := rand.New(rand.NewPCG(1, 2))
	noise := func(n int) []T {
		values := make([]T, n)
		for i := range values {
			values[i] = T(random.NormFloat64())
		}
		return values
	}
	for _, size := range [][3]int{{1, 1, 1}, {3, 5, 7}, {131, 67, 259}, {0, 2, 3}, {2, 0, 3}, {2, 3, 0}} {
		m, n, k := size[0], size[1], size[2]
		a, b, want := noise(m*k), noise(k*n), make([]T, m*n)
		for i := range want {
			for j := range k {
				want[i] += a[i/n*k+j] * b[j*n+i%n]
			}
		}
		got := slices.Repeat([]T{T(math.NaN())}, m*n) // scratch memory starts with anything
		_, err := registry.Lookup(matMul).Call(array(t, a, m, k), array(t, b, k, n), array(t, got, m, n))
		require.NoError(t, err)
		testenv.Close(t, want, got, tolerance)
	}
}

func TestProduct(t *testing.T) {
	testProduct[float32](t, testenv.Float32)
	testProduct[float64](t, testenv.Float64)
}

func TestCallErrors(t *testing.T) {
	floats := func(shape ...int) *ndarray.NDArray { return array(t, make([]float32, 4), shape...) }
	integers := func() *ndarray.NDArray { return array(t, make([]int32, 4), 2, 2) }
	square := floats(2, 2)
	for message, args := range map[string][]any{
		"want [M K], [K N] and [M N]":       {floats(2, 2), floats(4, 1), floats(2, 2)},
		"shapes are [4],":                   {floats(4), floats(2, 2), floats(2, 2)},
		"mixed dtypes: float32 and float64": {floats(2, 2), array(t, make([]float64, 4), 2, 2), floats(2, 2)},
		"want float32 or float64":           {integers(), integers(), integers()},
		"shares memory":                     {square, floats(2, 2), square},
		"argument 1":                        {square, nil, square},
	} {
		_, err := registry.Lookup(matMul).Call(args...)
		assert.ErrorContains(t, err, message)
		assert.ErrorContains(t, err, matMul)
	}
}

func TestBuilderErrors(t *testing.T) {
	matrix := func(dtype ndarray.DType, shape ...int) *te.Tensor {
		return te.Placeholder("m", dtype, te.Dims(shape...)...)
	}
	a, half := matrix(ndarray.Float32, 2, 3), matrix(ndarray.Float16, 3, 3)
	assert.ErrorContains(t, blas.MatMul(a, a).Err(), "as many columns")
	assert.ErrorContains(t, blas.MatMul(a, half).Err(), "mixed dtypes")
	assert.ErrorContains(t, blas.MatMul(a, matrix(ndarray.Float32, 3)).Err(), "want matrices")
	assert.Error(t, blas.MatMul(a, nil).Err())
	assert.Nil(t, blas.Library().MatMul(half, half), "what gonum lacks is left to the compiler")
}
