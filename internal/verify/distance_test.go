package verify_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/internal/verify"
	"github.com/trivet/trivet/ndarray"
)

func TestDistance(t *testing.T) {
	nan, inf := math.NaN(), math.Inf(1)
	for _, c := range []struct {
		want, got    []float64
		rms, largest float64
	}{
		{[]float64{3, -4, nan, inf}, []float64{4, -4, nan, inf}, 0.2, 0.25},
		{[]float64{0}, []float64{0}, 0, 0},
		{[]float64{1, 2}, []float64{1, nan}, inf, inf},
		{[]float64{1, inf}, []float64{1, -inf}, inf, inf},
		{[]float64{1, 2}, []float64{1}, inf, inf},
	} {
		var d verify.Distance
		require.NoError(t, d.Add(tetest.Array(ndarray.Float32, []int{len(c.want)}, c.want...), tetest.Array(ndarray.Float32, []int{len(c.got)}, c.got...)))
		assert.Equal(t, []float64{c.rms, c.largest}, []float64{d.RMS(), d.Largest()}, c)
	}
}
