package embed

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

func sequencesOf(lengths []int) (sequences []sequence) {
	for _, length := range slices.Sorted(slices.Values(lengths)) {
		sequences = append(sequences, sequence{length: length})
	}
	return sequences
}

func TestTextsCostNoMoreTogetherThanApart(t *testing.T) {
	random := testenv.Random(t, 1, 1)
	for _, kind := range []ndarray.DeviceKind{ndarray.CPU, ndarray.CUDA} {
		b := batchingOn(ndarray.Device{Kind: kind})
		cost := func(lengths []int) (tokens int) {
			batches := b.divide(sequencesOf(lengths))
			require.Equal(t, sequencesOf(lengths), slices.Concat(batches...))
			for _, batch := range batches {
				padded := len(batch) * batch[len(batch)-1].length
				require.LessOrEqual(t, padded, b.mostTokens)
				tokens += b.runTokens + padded
			}
			return tokens
		}
		for range 200 {
			var lengths []int
			for range random.IntN(80) {
				lengths = append(lengths, 1+random.IntN(1<<random.IntN(10)))
			}
			first := random.IntN(len(lengths) + 1)
			assert.LessOrEqual(t, cost(lengths), cost(lengths[:first])+cost(lengths[first:]))
		}
	}
	batches := batchingOn(ndarray.Device{}).divide(sequencesOf(append(slices.Repeat([]int{9, 10}, 15), 250, 256)))
	assert.Equal(t, []int{30, 2}, []int{len(batches[0]), len(batches[1])})
}
