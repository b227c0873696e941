package ndarray_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/ndarray"
)

func ExampleNDArray_String() {
	values := make([]int32, 1000)
	for i := range values {
		values[i] = int32(i)
	}
	a, _ := ndarray.FromSlice(values, 10, 100)
	fmt.Println(a)
	// Output:
	// int32[10 100]
	// [[  0   1   2 ...  97  98  99]
	//  [100 101 102 ... 197 198 199]
	//  [200 201 202 ... 297 298 299]
	//  ...
	//  [700 701 702 ... 797 798 799]
	//  [800 801 802 ... 897 898 899]
	//  [900 901 902 ... 997 998 999]]
}

func ExampleNDArray_Cast() {
	a, _ := ndarray.FromSlice([]float64{0.1, -2.7, 1e6}, 3)
	halves, _ := a.Cast(ndarray.Float16)
	bytes, _ := a.Cast(ndarray.Int8)
	fmt.Println(halves)
	fmt.Println(bytes)
	// Output:
	// float16[3] [0.1 -2.7 +Inf]
	// int8[3] [0 -2 127]
}

func TestStringOfUnusualArrays(t *testing.T) {
	text := func(a *ndarray.NDArray, err error) string {
		require.NoError(t, err)
		return a.String()
	}
	assert.Equal(t, "float32[] 1.5", text(ndarray.FromSlice([]float32{1.5})))
	assert.Equal(t, "int8[4 0] []", text(ndarray.New(ndarray.Int8, 4, 0)))
	assert.Equal(t, "bool[2 1 2]\n[[[ true false]]\n\n [[false  true]]]", text(ndarray.FromSlice([]bool{true, false, false, true}, 2, 1, 2)))
	assert.Less(t, len(text(ndarray.New(ndarray.Uint8, slices.Repeat([]int{2}, 20)...))), 50_000)
	assert.Equal(t, "<nil>", (*ndarray.NDArray)(nil).String())

	closed, err := ndarray.FromAddress(ndarray.Device{}, 0, nil, ndarray.Uint8, 0)
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	assert.Equal(t, "uint8[0] (closed)", closed.String())
}
