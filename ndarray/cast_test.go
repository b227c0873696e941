package ndarray_test

import (
	"math"
	"math/big"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"
	"pgregory.net/rapid"

	"github.com/trivet/trivet/ndarray"
)

func castSlice[To, From ndarray.Element](t require.TestingT, values ...From) []To {
	a, err := ndarray.FromSlice(values, len(values))
	require.NoError(t, err)
	cast, err := a.Cast(ndarray.DTypeOf[To]())
	require.NoError(t, err)
	out, err := ndarray.Data[To](cast)
	require.NoError(t, err)
	return out
}

func TestCastAtTheEdges(t *testing.T) {
	inf, nan := math.Inf(1), math.NaN()
	assert.Equal(t, []int8{-1, 1, 127, -128, 0}, castSlice[int8](t, -1.9, 1.9, 300, -inf, nan))
	assert.Equal(t, []uint64{0, 1 << 63, math.MaxUint64}, castSlice[uint64](t, -3.0, 1<<63, 1<<64))
	assert.Equal(t, []int64{math.MaxInt64, math.MinInt64}, castSlice[int64, float32](t, 1<<63, -1<<63))
	assert.Equal(t, []uint8{255, 44}, castSlice[uint8, int32](t, -1, 300))
	assert.Equal(t, []int64{1<<53 + 1, -1}, castSlice[int64, uint64](t, 1<<53+1, math.MaxUint64))
	assert.Equal(t, []bool{false, true, true}, castSlice[bool](t, 0, 1e-300, nan))
	assert.Equal(t, []float32{0, 1}, castSlice[float32](t, false, true))
	// Each of these is just past a tie, and a float32 on the way would make it one.
	assert.Equal(t, []float16.Float16{0x3c01, 0x7c00, 0x8000}, castSlice[float16.Float16](t, 1+0x1p-11+0x1p-40, 1e300, -1e-300))
	assert.Equal(t, []ndarray.BF16{0x5d81}, castSlice[ndarray.BF16, int64](t, 1<<60+1<<52+1))
}

func TestCastRoundsAsArbitraryPrecisionDoes(t *testing.T) {
	rounded := func(exact *big.Float, digits uint) float32 {
		value, _ := new(big.Float).SetPrec(digits).Set(exact).Float32()
		return value
	}
	rapid.Check(t, func(t *rapid.T) {
		i := rapid.Int64().Draw(t, "integer")
		require.Equal(t, rounded(new(big.Float).SetInt64(i), 8), castSlice[ndarray.BF16](t, i)[0].Float32())
		require.Equal(t, rounded(new(big.Float).SetInt64(i), 24), castSlice[float32](t, i)[0])
		f := rapid.Float64Range(0x1p-14, 65000).Draw(t, "float")
		require.Equal(t, rounded(big.NewFloat(f), 11), castSlice[float16.Float16](t, f)[0].Float32())
	})
}

func TestSmallIntegersSurviveEveryPairOfTypes(t *testing.T) {
	want := make([]int32, 2500) // more than one buffer's worth
	for i := range want {
		want[i] = int32(i % 127)
	}
	start, err := ndarray.FromSlice(want, 50, 50)
	require.NoError(t, err)
	for first := ndarray.Int8; first <= ndarray.Float64; first++ {
		for second := ndarray.Int8; second <= ndarray.Float64; second++ {
			a := start
			for _, dtype := range []ndarray.DType{first, second, ndarray.Int32} {
				a, err = a.Cast(dtype)
				require.NoError(t, err)
			}
			require.Equal(t, start, a, "%v to %v", first, second)
		}
	}
}
