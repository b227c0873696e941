// Package scalar lets one number stand for an input that has one element, whatever the input's type.
package scalar

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/ndarray"
)

// Parse returns a number, true or false as an array with no axes, in the widest type of its kind.
func Parse(text string) (*ndarray.NDArray, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	if text == "true" || text == "false" {
		return ndarray.FromSlice([]bool{text == "true"})
	}
	if value, err := strconv.ParseInt(text, 10, 64); err == nil {
		return ndarray.FromSlice([]int64{value})
	}
	if value, err := strconv.ParseUint(text, 10, 64); err == nil {
		return ndarray.FromSlice([]uint64{value})
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return nil, err
	}
	return ndarray.FromSlice([]float64{value})
}

// Fit converts an array with no axes to dtype, and gives it rank axes of length one. A float may be rounded, and
// any other change of the value is an error. Other arrays are returned as they are.
func Fit(a *ndarray.NDArray, dtype ndarray.DType, rank int) (*ndarray.NDArray, error) {
	if a == nil || a.Rank() > 0 || a.DType() == dtype && rank == 0 {
		return a, nil
	}
	fitted, err := a.Cast(dtype)
	if err != nil {
		return nil, err
	}
	before, after := valueOf(a), valueOf(fitted)
	overflows := math.IsInf(after, 0) && !math.IsInf(before, 0)
	if overflows || !dtype.IsFloat() && after != before {
		return nil, fmt.Errorf("%v cannot hold the value %.15g", dtype, before)
	}
	return fitted.Reshape(slices.Repeat([]int{1}, rank)...)
}

// valueOf takes an array that Cast has accepted or made. Rounding hides no wrapped integer, which is off by far more.
func valueOf(a *ndarray.NDArray) float64 {
	wide, _ := a.Cast(ndarray.Float64)
	values, _ := ndarray.Data[float64](wide)
	return values[0]
}
