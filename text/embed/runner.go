package embed

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas32"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/text/tokenizer"
)

const defaultMaxTokens = 512

// runner gives a model sequences of tokens, and takes a vector from it for each.
type runner struct {
	model     *trivet.Model
	tokenizer *tokenizer.Tokenizer
	options   Options
	inputs    []trivet.Param

	output            string
	outputRank, width int
	batching          batching
}

// sequence is one row of a batch. It may have more ids than its length: those are padding, and zeros follow them.
type sequence struct {
	ids, typeIDs []int
	length       int
}

// inputValues has each input's value at a place in a sequence.
var inputValues = map[string]func(s sequence, place int) int{
	"input_ids":      func(s sequence, place int) int { return at(s.ids, place) },
	"token_type_ids": func(s sequence, place int) int { return at(s.typeIDs, place) },
	"attention_mask": func(s sequence, place int) int { return min(max(s.length-place, 0), 1) },
}

func at(values []int, place int) int {
	if place < len(values) {
		return values[place]
	}
	return 0
}

func newRunner(ctx context.Context, model *trivet.Model, tok *tokenizer.Tokenizer, o Options) (*runner, error) {
	switch {
	case model == nil || tok == nil:
		return nil, errors.New("the model or the tokenizer is nil")
	case o.MaxTokens < 0 || o.Pooling != Mean && o.Pooling != First:
		return nil, fmt.Errorf("want MaxTokens of 0 or more and Mean or First pooling, got %d and %d", o.MaxTokens, o.Pooling)
	}
	o.MaxTokens = cmp.Or(o.MaxTokens, defaultMaxTokens)
	r := &runner{model: model, tokenizer: tok, options: o, inputs: model.Inputs(), batching: batchingOn(model.Device())}
	if err := r.readSignature(); err != nil {
		return nil, err
	}
	isIndependent, err := r.probe(ctx)
	if err != nil {
		return nil, fmt.Errorf("try the model, whose batch and length must be symbolic, with this tokenizer's ids: %w", err)
	}
	if !isIndependent {
		r.batching.mostTokens = 0 // each runs alone
	}
	return r, nil
}

func (r *runner) readSignature() error {
	for _, input := range r.inputs {
		if inputValues[input.Name] == nil || len(input.Shape) != 2 || input.DType != ndarray.Int64 && input.DType != ndarray.Int32 {
			return fmt.Errorf("the model takes %q, %s: want only input_ids, attention_mask and token_type_ids, as int64 or int32 [batch, length]",
				input.Name, input.Type())
		}
	}
	outputs := r.model.Outputs()
	if len(outputs) == 0 || positionOf(r.inputs, "input_ids") < 0 {
		return errors.New("the model has no input_ids or no output, so it is no text encoder")
	}
	output := outputs[max(positionOf(outputs, "sentence_embedding"), 0)]
	r.output, r.outputRank = output.Name, len(output.Shape)
	if output.DType != ndarray.Float32 || r.outputRank < 1 || r.outputRank > 3 {
		return fmt.Errorf("the model gives %q, %s: want float32, with one to three axes", output.Name, output.Type())
	}
	return nil
}

func positionOf(params []trivet.Param, name string) int {
	return slices.IndexFunc(params, func(p trivet.Param) bool { return p.Name == name })
}

// givesTokens reports whether the output has a vector for each token, [batch, length, width].
func (r *runner) givesTokens() bool { return r.outputRank == 3 }

// probe reports whether a sequence's result keeps its bits when its neighbour and its padding change. It does not in a
// model that quantises with the range of the whole batch, or that has no mask.
func (r *runner) probe(ctx context.Context) (isIndependent bool, err error) {
	const ownLength, neighboursLength = 2, 16
	length := max(min(r.options.MaxTokens, neighboursLength), ownLength+1)
	spread, same := make([]int, length), make([]int, length)
	for i := ownLength; i < length; i++ { // added tokens come last, and may be past the model's table
		spread[i] = i * r.tokenizer.Len() / 2 / length
	}
	var results [2][]float32
	for i, ids := range [][]int{same, spread} {
		vectors, err := r.runBatch(ctx, []sequence{{ids: ids, length: ownLength}, {ids: ids, length: length}})
		if err != nil {
			return false, err
		}
		results[i], r.width = vectors[0], len(vectors[0])
	}
	return slices.EqualFunc(results[0], results[1], func(a, b float32) bool { return math.Float32bits(a) == math.Float32bits(b) }), nil
}

// run returns the model's vector for each of count texts or pairs.
func (r *runner) run(ctx context.Context, count int, tokenize func(int, tokenizer.Options) (tokenizer.Encoding, error)) ([][]float32, error) {
	sequences, order := make([]sequence, count), make([]int, count)
	for i := range sequences {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e, err := tokenize(i, tokenizer.Options{MaxTokens: r.options.MaxTokens, Literal: r.options.Literal})
		switch {
		case err != nil:
			return nil, fmt.Errorf("text %d: %w", i, err)
		case e.Cut > 0 && !r.options.Cut:
			return nil, fmt.Errorf("%w: text %d has %d tokens, and the limit is %d: shorten it, or have it cut with Options.Cut",
				ErrTooLong, i, len(e.IDs)+e.Cut, r.options.MaxTokens)
		case len(e.IDs) == 0:
			return nil, fmt.Errorf("text %d has no tokens, and so no vector: leave it out", i)
		}
		sequences[i], order[i] = sequence{e.IDs, e.TypeIDs, len(e.IDs)}, i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(sequences[a].length, sequences[b].length) })
	sorted := make([]sequence, count)
	for place, i := range order {
		sorted[place] = sequences[i]
	}
	vectors := make([][]float32, count)
	for _, batch := range r.batching.divide(sorted) {
		results, err := r.runBatch(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, vector := range results {
			vectors[order[0]], order = vector, order[1:]
		}
	}
	return vectors, nil
}

// runBatch takes sequences of which the last is the longest.
func (r *runner) runBatch(ctx context.Context, batch []sequence) ([][]float32, error) {
	length, inputs := batch[len(batch)-1].length, map[string]*ndarray.NDArray{}
	for _, input := range r.inputs {
		var err error
		if input.DType == ndarray.Int32 {
			inputs[input.Name], err = inputOf[int32](batch, length, inputValues[input.Name])
		} else {
			inputs[input.Name], err = inputOf[int64](batch, length, inputValues[input.Name])
		}
		if err != nil {
			return nil, err
		}
	}
	outputs, err := r.model.Run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	values, err := ndarray.Data[float32](outputs[r.output])
	if shape := outputs[r.output].Shape(); err == nil && (shape[0] != len(batch) || len(values) == 0 || len(shape) == 3 && shape[1] != length) {
		err = fmt.Errorf("the model gives %q the shape %v, for %d texts of %d tokens", r.output, shape, len(batch), length)
	}
	if err != nil {
		return nil, err
	}
	vectors := slices.Collect(slices.Chunk(values, len(values)/len(batch)))
	for i := 0; i < len(batch) && r.givesTokens(); i++ {
		vectors[i] = r.pool(vectors[i], len(vectors[i])/length, batch[i].length)
	}
	return vectors, nil
}

func inputOf[T int32 | int64](batch []sequence, length int, valueAt func(sequence, int) int) (*ndarray.NDArray, error) {
	values := make([]T, 0, len(batch)*length)
	for _, s := range batch {
		for place := range length {
			values = append(values, T(valueAt(s, place)))
		}
	}
	return ndarray.FromSlice(values, len(batch), length)
}

// pool makes one vector of the first count in tokens.
func (r *runner) pool(tokens []float32, width, count int) []float32 {
	if r.options.Pooling == First {
		count = 1
	}
	asVector := func(values []float32) blas32.Vector { return blas32.Vector{N: width, Inc: 1, Data: values} }
	mean := asVector(make([]float32, width))
	for token := range slices.Chunk(tokens[:count*width], width) {
		blas32.Axpy(1/float32(count), asVector(token), mean)
	}
	if length := float32(math.Sqrt(blas32.DDot(mean, mean))); length > 0 && !r.options.Unscaled {
		blas32.Scal(1/length, mean)
	}
	return mean.Data
}
