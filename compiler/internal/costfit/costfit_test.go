package costfit

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestARooflineIsRecovered(t *testing.T) {
	type rates struct{ Bytes, Terms float64 }
	type model struct {
		Start, Unused float64
		PerCycle      rates
		Threshold     int
	}
	time := func(m *model, bytes, terms float64) float64 {
		return m.Start + max(bytes/m.PerCycle.Bytes, terms/m.PerCycle.Terms)
	}
	known, guess := model{Start: 700, PerCycle: rates{16, 64}}, model{Start: 200, Unused: 3, PerCycle: rates{40, 30}}
	var samples []Sample
	for _, bytes := range []float64{1e3, 1e4, 1e5, 1e6} {
		for _, terms := range []float64{1e3, 1e5, 1e6} {
			samples = append(samples, Sample{time(&known, bytes, terms), func() float64 { return time(&guess, bytes, terms) }})
		}
	}
	costs := Fields(&guess)
	require.NoError(t, Fit(costs, samples))
	want := map[string]float64{"Start": 700, "Unused": 3, "PerCycle.Bytes": 16, "PerCycle.Terms": 64}
	require.Len(t, costs, len(want))
	for _, c := range costs {
		assert.InEpsilon(t, want[c.Name], *c.Value, 0.01, c.Name)
	}

	assert.ErrorContains(t, Fit(costs, samples[:2]), "record more")
	assert.ErrorContains(t, Fit(Fields(&known), samples), "Unused is 0")
	samples[0].Measured = 0
	assert.ErrorContains(t, Fit(costs, samples), "not positive")
}
