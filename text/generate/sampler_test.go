package generate

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

func TestDrawsFollowTheProbabilities(t *testing.T) {
	const draws = 20000
	probabilities := []float64{0.05, 0.4, 0, 0.1, 0.25, 0.02, 0.18}
	logits := make([]float32, len(probabilities))
	for i, p := range probabilities {
		logits[i] = float32(math.Log(p)) + 100
	}
	for name, c := range map[string]struct {
		Options
		weights map[int]float64
	}{
		"all":            {Options{Temperature: 1, TopK: 1000}, map[int]float64{0: 5, 1: 40, 3: 10, 4: 25, 5: 2, 6: 18}},
		"cooler":         {Options{Temperature: 0.5}, map[int]float64{0: 25, 1: 1600, 3: 100, 4: 625, 5: 4, 6: 324}},
		"top k":          {Options{Temperature: 1, TopK: 2}, map[int]float64{1: 40, 4: 25}},
		"top p":          {Options{Temperature: 1, TopP: 0.7}, map[int]float64{1: 40, 4: 25, 6: 18}},
		"top p of top k": {Options{Temperature: 1, TopK: 3, TopP: 0.7}, map[int]float64{1: 40, 4: 25}},
	} {
		s, counts := newSampler(c.Options), map[int]float64{}
		for range draws {
			token, err := s.choose(predictionOf(logits))
			require.NoError(t, err)
			counts[token]++
		}
		require.Len(t, counts, len(c.weights), name)
		var seen, expected []float64
		for token, weight := range c.weights {
			seen, expected = append(seen, counts[token]), append(expected, weight)
		}
		floats.Scale(draws/floats.Sum(expected), expected)
		assert.Less(t, stat.ChiSquare(seen, expected), distuv.ChiSquared{K: float64(len(seen) - 1)}.Quantile(0.999), name)
	}
}

func TestLogitsThatAreNotFiniteAreAnError(t *testing.T) {
	nan, infinity := float32(math.NaN()), float32(math.Inf(1))
	for _, logits := range [][]float32{{1, nan, 2}, {nan, 1}, {1, infinity}, {-infinity}} {
		_, err := newSampler(Options{}).choose(predictionOf(logits))
		assert.ErrorContains(t, err, "not finite", logits)
	}
}
