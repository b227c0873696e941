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

var countedInputs = map[string]countedInput{
	decoder.IDs:            {2, run.newTokens, run.tokenAt},
	decoder.Mask:           {2, run.maskLength, run.maskAt},
	decoder.Positions:      {2, run.newTokens, run.positionAt},
	decoder.CachePositions: {1, run.newTokens, run.positionAt},
	decoder.UsesCache:      {1, run.one, run.usesCache},
	decoder.PastLength:     {1, run.one, run.positionAt},
	decoder.PastRoom:       {rank: 2}, // it has only a shape
}

func (r run) newTokens() int  { return len(r.tokens) }
func (r run) maskLength() int { return r.window }
func (run) one() int          { return 1 }

func (r run) tokenAt(i int) int    { return r.tokens[i] }
func (r run) positionAt(i int) int { return r.past + i }
func (r run) usesCache(int) int    { return min(r.past, 1) }

func (r run) maskAt(i int) int {
	if i < r.past+len(r.tokens) {
		return 1
	}
	return 0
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
	shape := []int{1, len(values)}
	array, err = ndarray.FromSlice(values, shape[len(shape)-rule.rank:]...)
	if err == nil && param.DType != ndarray.Int64 {
		array, err = array.Cast(param.DType)
	}
	return array, values, err
}
