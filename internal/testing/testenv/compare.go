package testenv

import (
	"fmt"
	"math"
	"testing"
)

// Tolerance is the largest difference allowed, as a fraction of the largest finite magnitude expected.
// Elements near zero are sums that cancelled, so a bound relative to each element would be too tight.
type Tolerance float64

// The tolerances, by how the values were computed.
const (
	Exact    Tolerance = 0
	Float64  Tolerance = 1e-12
	Float32  Tolerance = 1e-5 // one operator
	Model    Tolerance = 1e-4 // a whole network in float32, or Winograd's transforms
	Float16  Tolerance = 4e-3 // one operator, in float16 or tf32
	BFloat16 Tolerance = 3e-2 // one operator in bfloat16, or a whole network in float16
)

// Number is an element that Close can compare.
type Number interface {
	~int | ~int8 | ~int16 | ~int32 | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~float32 | ~float64
}

// Close stops the test unless got is within tolerance of want.
func Close[T Number](t testing.TB, want, got []T, tolerance Tolerance) {
	t.Helper()
	if err := Compare(want, got, tolerance); err != nil {
		t.Fatal(err)
	}
}

// Compare describes how got differs from want, or returns nil if it is within tolerance.
// NaNs and infinities must be the same in both.
func Compare[T Number](want, got []T, tolerance Tolerance) error {
	if len(got) != len(want) {
		return fmt.Errorf("got %d elements, want %d", len(got), len(want))
	}
	largest := 0.0
	for _, w := range want {
		if size := math.Abs(float64(w)); size > largest && !math.IsInf(size, 0) {
			largest = size
		}
	}
	allowed := float64(tolerance) * largest
	wrong, worst, worstGap := 0, 0, -1.0
	for i, w := range want {
		if w == got[i] || math.IsNaN(float64(w)) && math.IsNaN(float64(got[i])) {
			continue
		}
		gap := math.Abs(float64(w) - float64(got[i]))
		if math.IsNaN(gap) {
			gap = math.Inf(1)
		}
		// Large integers that differ can be one float64, so Exact never looks at the gap.
		if tolerance != Exact && gap <= allowed {
			continue
		}
		wrong++
		if gap > worstGap {
			worst, worstGap = i, gap
		}
	}
	if wrong == 0 {
		return nil
	}
	return fmt.Errorf("%d of %d elements are off by more than %.3g (%g of the largest, %.6g); the worst is [%d]: got %v, want %v",
		wrong, len(want), allowed, tolerance, largest, worst, got[worst], want[worst])
}
