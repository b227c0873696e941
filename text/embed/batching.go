package embed

import (
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// batching holds what a device's runs cost, in tokens.
type batching struct {
	// runTokens is what a run costs besides its tokens: on a CPU, reading the weights; on a GPU, filling it.
	runTokens int
	// mostTokens is the largest batch, with its padding. A sequence that has more runs alone.
	mostTokens int
}

func batchingOn(device ndarray.Device) batching {
	if device.Kind == ndarray.CPU {
		return batching{runTokens: 24, mostTokens: 1024} // with more, a layer's results leave the cache
	}
	return batching{runTokens: 2048, mostTokens: 1 << 15}
}

// divide splits sequences, the shortest first, into the batches that cost least in all.
func (b batching) divide(sequences []sequence) (batches [][]sequence) {
	const mostSequences = 256 // which bounds the search
	// cheapest[n] is for the first n sequences, whose last batch then begins at starts[n].
	cheapest, starts := make([]int, len(sequences)+1), make([]int, len(sequences)+1)
	for end := 1; end <= len(sequences); end++ {
		length := sequences[end-1].length
		cheapest[end] = math.MaxInt
		for count := min(max(b.mostTokens/length, 1), end, mostSequences); count > 0; count-- {
			if cost := cheapest[end-count] + b.runTokens + count*length; cost < cheapest[end] {
				cheapest[end], starts[end] = cost, end-count
			}
		}
	}
	for end := len(sequences); end > 0; end = starts[end] {
		batches = append(batches, sequences[starts[end]:end])
	}
	slices.Reverse(batches)
	return batches
}
