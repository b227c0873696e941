package verify

import (
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Distance gathers how far some arrays are from what they should be. It is infinite once shapes differ, or NaNs and
// infinities are not in the same places.
type Distance struct {
	gaps, values magnitudes
}

type magnitudes struct{ squares, largest float64 }

func (m *magnitudes) add(x float64) {
	m.squares, m.largest = m.squares+x*x, max(m.largest, math.Abs(x))
}

// Add takes in a pair of arrays on the CPU.
func (d *Distance) Add(want, got *ndarray.NDArray) error {
	if !slices.Equal(want.Shape(), got.Shape()) {
		d.gaps.add(math.Inf(1))
		return nil
	}
	wanted, err := float64s(want)
	if err != nil {
		return err
	}
	found, err := float64s(got)
	for i, y := range found {
		x := wanted[i]
		switch gap := y - x; {
		case !math.IsNaN(gap) && !math.IsInf(gap, 0):
			d.gaps.add(gap)
			d.values.add(x)
		case x != y && (!math.IsNaN(x) || !math.IsNaN(y)):
			d.gaps.add(math.Inf(1))
		}
	}
	return err
}

func float64s(a *ndarray.NDArray) ([]float64, error) {
	wide, err := a.Cast(ndarray.Float64)
	if err != nil {
		return nil, err
	}
	return ndarray.Data[float64](wide)
}

// RMS returns the root mean square of the differences, over that of the wanted values.
func (d *Distance) RMS() float64 { return math.Sqrt(fraction(d.gaps.squares, d.values.squares)) }

// Largest returns the largest difference, over the largest wanted magnitude.
func (d *Distance) Largest() float64 { return fraction(d.gaps.largest, d.values.largest) }

func fraction(part, whole float64) float64 {
	if part == 0 {
		return 0
	}
	return part / whole
}
