package testenv

import (
	"fmt"
	"slices"
	"testing"

	"github.com/trivet/trivet/ndarray"
)

// CloseArrays stops the test unless got has want's type and shape, and values within tolerance.
// Only floats get the tolerance: other types must be equal.
func CloseArrays(t testing.TB, want, got *ndarray.NDArray, tolerance Tolerance) {
	t.Helper()
	if err := CompareArrays(want, got, tolerance); err != nil {
		t.Fatal(err)
	}
}

// CompareArrays is Compare for arrays on the CPU.
func CompareArrays(want, got *ndarray.NDArray, tolerance Tolerance) error {
	switch {
	case got == nil:
		return fmt.Errorf("got no array, want %v%v", want.DType(), want.Shape())
	case got.DType() != want.DType() || !slices.Equal(got.Shape(), want.Shape()):
		return fmt.Errorf("got %v%v, want %v%v", got.DType(), got.Shape(), want.DType(), want.Shape())
	case want.DType().IsFloat():
		return compareAs[float64](want, got, tolerance)
	case want.DType() == ndarray.Uint64:
		return compareAs[uint64](want, got, Exact)
	}
	return compareAs[int64](want, got, Exact)
}

func compareAs[T float64 | uint64 | int64](want, got *ndarray.NDArray, tolerance Tolerance) error {
	var values [2][]T
	for i, array := range []*ndarray.NDArray{want, got} {
		wide, err := array.Cast(ndarray.DTypeOf[T]())
		if err == nil {
			values[i], err = ndarray.Data[T](wide)
		}
		if err != nil {
			return err
		}
	}
	return Compare(values[0], values[1], tolerance)
}
