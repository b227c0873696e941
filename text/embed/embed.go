// Package embed turns texts into vectors, and scores documents for a query, with a compiled model and its tokenizer.
//
// The model takes input_ids, and may take attention_mask and token_type_ids, as exports of BERT and its kin do. Their
// batch and length must be symbolic. Texts of like length share a run, so what a text costs does not depend on the others
// in a call, and nor does its result, beyond rounding.
package embed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/text/tokenizer"
)

// ErrTooLong is wrapped by the error for a text with more tokens than [Options] allow.
var ErrTooLong = errors.New("too long a text")

// Pooling makes one vector of those of a text's tokens.
type Pooling int

// The poolings. A model's card says which it was trained for.
const (
	Mean  Pooling = iota // as in all-MiniLM and E5
	First                // the vector of [CLS], as in BGE
)

// Options say how texts are taken. The zero value refuses more than 512 tokens, and gives their mean with a length of 1.
type Options struct {
	// MaxTokens is the most in a text or a pair, with its special tokens. Zero means 512. sentence-transformers has each
	// model's own as max_seq_length: 256 for all-MiniLM-L6-v2.
	MaxTokens int
	// Cut drops the end of a longer text, which is otherwise refused. Of a pair, the longer text gives way.
	Cut bool
	// Literal keeps what looks like a special token, such as "[SEP]", as ordinary text.
	Literal bool

	// Pooling is used if the model gives a vector for each token. One that it gives for a whole text is kept as it is.
	Pooling Pooling
	// Unscaled leaves a pooled vector as long as it comes. Otherwise its length is 1, so that dot products are cosines.
	Unscaled bool
}

// Embedder turns texts into vectors. Any number of goroutines may use it at once.
type Embedder struct{ runner *runner }

// New returns an embedder for a model, which stays the caller's to close. It uses the output that is named
// sentence_embedding, or else the first: float32 [batch, width], or [batch, length, width]. It runs the model twice, to
// learn whether texts can share a run.
func New(ctx context.Context, model *trivet.Model, tok *tokenizer.Tokenizer, o Options) (*Embedder, error) {
	r, err := newRunner(ctx, model, tok, o)
	if err != nil {
		return nil, err
	}
	if r.outputRank < 2 {
		return nil, fmt.Errorf("the model gives one number for each text in %q: use NewReranker", r.output)
	}
	return &Embedder{r}, nil
}

// Embed returns a vector for each text.
func (e *Embedder) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	return e.runner.run(ctx, len(texts), func(i int, o tokenizer.Options) (tokenizer.Encoding, error) {
		return e.runner.tokenizer.Tokenize(texts[i], o)
	})
}

// Reranker scores how well documents answer a query, with a cross-encoder. Any number of goroutines may use it at once.
type Reranker struct{ runner *runner }

// NewReranker is [New] for a model whose first output is a score for each pair: float32 [batch] or [batch, 1].
func NewReranker(ctx context.Context, model *trivet.Model, tok *tokenizer.Tokenizer, o Options) (*Reranker, error) {
	r, err := newRunner(ctx, model, tok, o)
	if err != nil {
		return nil, err
	}
	if r.width != 1 {
		return nil, fmt.Errorf("the model gives %d numbers for each pair in %q, and a reranker gives one: to embed texts, use New", r.width, r.output)
	}
	if r.givesTokens() {
		return nil, fmt.Errorf("the model gives a number for each token in %q, and a reranker gives one for each pair", r.output)
	}
	return &Reranker{r}, nil
}

// Score returns the model's score for each document, as it is: a logit, in which higher is better.
func (r *Reranker) Score(ctx context.Context, query string, documents []string) ([]float32, error) {
	scores, err := r.runner.run(ctx, len(documents), func(i int, o tokenizer.Options) (tokenizer.Encoding, error) {
		return r.runner.tokenizer.TokenizePair(query, documents[i], o)
	})
	return slices.Concat(scores...), err
}
