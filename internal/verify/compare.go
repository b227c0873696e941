package verify

import (
	"fmt"
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Difference is where an array is furthest from what it should be.
type Difference struct {
	// Error is a fraction of the largest finite magnitude expected: elements near zero are sums that cancelled.
	// It is infinite if integers differ, or if NaNs and infinities are not in the same places.
	Error     float64
	Position  int
	Want, Got float64
}

func (d Difference) String() string {
	return fmt.Sprintf("element %d is %.7g, and should be %.7g (an error of %.1e)", d.Position, d.Got, d.Want, d.Error)
}

// Compare returns the largest difference between two arrays on the CPU.
func Compare(want, got *ndarray.NDArray) (worst Difference, err error) {
	dtype := want.DType()
	if got.DType() != dtype || !slices.Equal(got.Shape(), want.Shape()) {
		return worst, fmt.Errorf("got %v%v, want %v%v", got.DType(), got.Shape(), dtype, want.Shape())
	}
	wanted, err := want.Bytes()
	if err != nil {
		return worst, err
	}
	found, err := got.Bytes()
	if err != nil {
		return worst, err
	}
	largest := 0.0
	if dtype == ndarray.Float16 {
		largest = 0x1p-14 // below its least normal number, a half has fewer digits
	}
	for i := range want.Len() {
		a, b := ir.ReadScalar(dtype, wanted, i), ir.ReadScalar(dtype, found, i)
		x, y := math.Float64frombits(ir.Convert(dtype, ndarray.Float64, a)), math.Float64frombits(ir.Convert(dtype, ndarray.Float64, b))
		if math.Abs(x) > largest && !math.IsInf(x, 0) {
			largest = math.Abs(x)
		}
		if a == b || math.IsNaN(x) && math.IsNaN(y) {
			continue
		}
		gap := math.Abs(x - y)
		if math.IsNaN(gap) || !dtype.IsFloat() {
			gap = math.Inf(1)
		}
		if gap > worst.Error {
			worst = Difference{Error: gap, Position: i, Want: x, Got: y}
		}
	}
	if largest > 0 {
		worst.Error /= largest
	}
	return worst, nil
}
