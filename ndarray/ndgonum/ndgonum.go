// Package ndgonum views gonum's matrices and vectors as arrays, and arrays as gonum's.
//
// Nothing is copied: a write through either is seen by both. What cannot be viewed is an error
// that says which copy to make.
package ndgonum

import (
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/ndarray"
)

// FromDense returns the float64 array of shape [rows, columns] that shares m's memory.
func FromDense(m *mat.Dense) (*ndarray.NDArray, error) {
	if m == nil {
		return nil, errors.New("matrix is nil")
	}
	raw := m.RawMatrix()
	if raw.Rows > 1 && raw.Stride != raw.Cols {
		return nil, errors.New("the matrix is some columns of a wider one, and an array has no gaps: copy it with mat.DenseCopyOf")
	}
	return ndarray.FromSlice(raw.Data[:raw.Rows*raw.Cols], raw.Rows, raw.Cols)
}

// FromVecDense returns the float64 array of shape [length] that shares v's memory.
func FromVecDense(v *mat.VecDense) (*ndarray.NDArray, error) {
	if v == nil {
		return nil, errors.New("vector is nil")
	}
	raw := v.RawVector()
	if raw.N > 1 && raw.Inc != 1 {
		return nil, errors.New("the vector is a column of a matrix, and an array has no gaps: copy it with mat.VecDenseCopyOf")
	}
	return ndarray.FromSlice(raw.Data[:raw.N], raw.N)
}

// Dense returns the matrix that shares the memory of a float64 array with two axes.
func Dense(a *ndarray.NDArray) (*mat.Dense, error) {
	data, err := elements(a, 2)
	if err != nil {
		return nil, err
	}
	return mat.NewDense(a.Dim(0), a.Dim(1), data), nil
}

// VecDense returns the vector that shares the memory of a float64 array with one axis.
func VecDense(a *ndarray.NDArray) (*mat.VecDense, error) {
	data, err := elements(a, 1)
	if err != nil {
		return nil, err
	}
	return mat.NewVecDense(len(data), data), nil
}

func elements(a *ndarray.NDArray, rank int) ([]float64, error) {
	if _, err := a.Bytes(); err != nil {
		return nil, err
	}
	switch {
	case a.DType() != ndarray.Float64:
		return nil, fmt.Errorf("the array holds %v, and gonum needs float64: copy it with Cast(ndarray.Float64)", a.DType())
	case a.Rank() != rank:
		return nil, fmt.Errorf("the array has shape %v, want rank %d: view it with Reshape", a.Shape(), rank)
	case a.Len() == 0:
		return nil, fmt.Errorf("the array has shape %v, and gonum has no extents of zero", a.Shape())
	}
	return ndarray.Data[float64](a)
}
