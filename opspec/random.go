package opspec

import (
	"math"
	"math/rand/v2"

	"github.com/trivet/trivet/ndarray"
)

// interval holds the values from low up to, but not including, high.
type interval struct{ low, high float64 }

func usualDomain(dtype ndarray.DType) interval {
	switch {
	case dtype.IsFloat():
		return interval{-1, 1}
	case dtype == ndarray.Bool:
		return interval{0, 2}
	case dtype.IsUnsigned():
		return interval{0, 16}
	}
	return interval{-8, 8}
}

// RandomInputs returns inputs for Func, the same each time, at which the operator is
// defined: the operand of log is positive, and the indices of gather are in range.
func (a *Action) RandomInputs() (map[string]*ndarray.NDArray, error) {
	random := rand.New(rand.NewPCG(1, 2))
	arrays := map[string]*ndarray.NDArray{}
	for i, input := range a.Func.Inputs() {
		drawn, err := ndarray.New(ndarray.Float32, lensOf(input)...)
		if err != nil {
			return nil, err
		}
		values, err := ndarray.Data[float32](drawn)
		if err != nil {
			return nil, err
		}
		domain := a.domains[i]
		for j := range values {
			x := domain.low + (domain.high-domain.low)*random.Float64()
			if !input.DType().IsFloat() {
				x = math.Floor(x)
			}
			values[j] = float32(x)
		}
		if arrays[input.Name()], err = drawn.Cast(input.DType()); err != nil {
			return nil, err
		}
	}
	return arrays, nil
}
