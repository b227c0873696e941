package ndgonum_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ndarray/ndgonum"
)

func Example() {
	m := mat.NewDense(2, 2, []float64{1, 2, 3, 4})
	a, _ := ndgonum.FromDense(m)
	m.Scale(10, m)
	fmt.Println(a)
	// Output:
	// float64[2 2]
	// [[10 20]
	//  [30 40]]
}

func TestViewsShareMemory(t *testing.T) {
	m := mat.NewDense(3, 2, []float64{1, 2, 3, 4, 5, 6})
	rows, err := ndgonum.FromDense(m.Slice(1, 3, 0, 2).(*mat.Dense))
	require.NoError(t, err)
	back, err := ndgonum.Dense(rows)
	require.NoError(t, err)
	back.Set(1, 0, -5)

	row, err := ndgonum.FromVecDense(m.RowView(0).(*mat.VecDense))
	require.NoError(t, err)
	vector, err := ndgonum.VecDense(row)
	require.NoError(t, err)
	vector.SetVec(1, -2)
	assert.Equal(t, []float64{1, -2, 3, 4, -5, 6}, m.RawMatrix().Data)
}

func TestWhatCannotBeViewed(t *testing.T) {
	m := mat.NewDense(3, 3, nil)
	_, err := ndgonum.FromDense(m.Slice(0, 3, 0, 2).(*mat.Dense))
	assert.ErrorContains(t, err, "DenseCopyOf")
	_, err = ndgonum.FromVecDense(m.ColView(1).(*mat.VecDense))
	assert.ErrorContains(t, err, "VecDenseCopyOf")

	refusal := func(dtype ndarray.DType, shape ...int) error {
		a, err := ndarray.New(dtype, shape...)
		require.NoError(t, err)
		_, err = ndgonum.Dense(a)
		return err
	}
	assert.ErrorContains(t, refusal(ndarray.Float32, 2, 2), "Cast")
	assert.ErrorContains(t, refusal(ndarray.Float64, 4), "Reshape")
	assert.ErrorContains(t, refusal(ndarray.Float64, 0, 2), "extents of zero")
	_, err = ndgonum.Dense(nil)
	assert.ErrorContains(t, err, "nil")
}
