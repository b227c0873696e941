package generate

import (
	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/ndarray"
)

// run is one call of the model.
type run struct {
	tokens []int
	past   int // the tokens in the cache
	window int // the mask's length: those and the new ones, or more
}

// countedInput is an input that follows from a run. Its axes before the last have an extent of 1.
type countedInput struct {
	rank   int
	length func(run) int
	value  func(r run, i int) int
}

func newTokens(r run) int         { return len(r.tokens) }
func positionOf(r run, i int) int { return r.past + i }

var countedInputs = map[string]countedInput{
	decoder.IDs:            {2, newTokens, func(r run, i int) int { return r.tokens[i] }},
	decoder.Mask:           {2, func(r run) int { return r.window }, func(r run, i int) int { return min(max(r.past+len(r.tokens)-i, 0), 1) }},
	decoder.Positions:      {2, newTokens, positionOf},
	decoder.CachePositions: {1, newTokens, positionOf},
	decoder.UsesCache:      {1, func(run) int { return 1 }, func(r run, _ int) int { return min(r.past, 1) }},
	decoder.PastLength:     {1, func(run) int { return 1 }, positionOf},
	decoder.PastRoom:       {rank: 2},
}

// input returns the array for a counted input, and the values, which it appends to room.
func (r run) input(param trivet.Param, room []int64) (array *ndarray.NDArray, values []int64, err error) {
	if param.Name == decoder.PastRoom {
		array, err = ndarray.New(param.DType, r.window-len(r.tokens), 0)
		return array, nil, err
	}
	rule, values := countedInputs[param.Name], room
	for i := range rule.length(r) {
		values = append(values, int64(rule.value(r, i)))
	}
	array, err = ndarray.FromSlice(values, []int{1, len(values)}[2-rule.rank:]...)
	if err == nil && param.DType != ndarray.Int64 {
		array, err = array.Cast(param.DType)
	}
	return array, values, err
}
