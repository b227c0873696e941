// Package embedding turns sentences into vectors, with a module that examples/embed compiled. It links no compiler.
package embedding

import (
	"context"
	"fmt"
	"slices"

	"github.com/gomlx/go-huggingface/tokenizers/hftokenizer"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/ndarray"
)

// MaxTokens is where a longer text is cut: the length that sentence-transformers uses for all-MiniLM-L6-v2.
const MaxTokens = 256

// Encoder is a tokenizer and a model. Any number of goroutines may use it at once.
type Encoder struct {
	tokenizer *hftokenizer.Tokenizer
	model     *trivet.Model
}

// Open loads a module and a Hugging Face tokenizer.json. The module takes input_ids and attention_mask, both int64
// [batch, sequence], and gives embedding, float32 [batch, width].
func Open(modulePath, tokenizerPath string, options ...trivet.Option) (*Encoder, error) {
	tokenizer, err := hftokenizer.NewFromFile(nil, tokenizerPath)
	if err != nil {
		return nil, err
	}
	model, err := trivet.Open(modulePath, options...)
	if err != nil {
		return nil, err
	}
	return &Encoder{tokenizer, model}, nil
}

// Close frees the model.
func (e *Encoder) Close() error { return e.model.Close() }

// Embed returns a vector for each text, from one run of the model.
func (e *Encoder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	if len(texts) == 0 {
		return nil, nil
	}
	inputs, err := e.tokenize(texts)
	if err != nil {
		return nil, err
	}
	outputs, err := e.model.Run(ctx, inputs)
	if err != nil {
		return nil, err
	}
	embedding, ok := outputs["embedding"]
	if !ok {
		return nil, fmt.Errorf("the module has no output %q: make it with examples/embed", "embedding")
	}
	values, err := ndarray.Data[float32](embedding)
	if err != nil {
		return nil, err
	}
	return slices.Collect(slices.Chunk(values, len(values)/len(texts))), nil
}

// tokenize pads each text to the longest. The mask hides the padding, so its id does not matter.
func (e *Encoder) tokenize(texts []string) (map[string]*ndarray.NDArray, error) {
	rows, length := make([][]int, len(texts)), 1
	for i, text := range texts {
		rows[i] = e.tokenizer.Encode(text)
		if count := len(rows[i]); count > MaxTokens {
			rows[i] = slices.Delete(rows[i], MaxTokens-1, count-1) // the last token marks the end
		}
		length = max(length, len(rows[i]))
	}
	ids, mask := make([]int64, len(texts)*length), make([]int64, len(texts)*length)
	for i, row := range rows {
		for j, id := range row {
			ids[i*length+j], mask[i*length+j] = int64(id), 1
		}
	}
	idArray, err := ndarray.FromSlice(ids, len(texts), length)
	if err != nil {
		return nil, err
	}
	maskArray, err := ndarray.FromSlice(mask, len(texts), length)
	return map[string]*ndarray.NDArray{"input_ids": idArray, "attention_mask": maskArray}, err
}
