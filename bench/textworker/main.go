// Command textworker is Trivet's side of bench/text.py. For each request that it reads, as JSON, it does a job on raw
// texts, and prints the results and the seconds that they took.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"os"
	"time"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/text/embed"
	"github.com/trivet/trivet/text/tokenizer"
)

// setup says what a job is done with. With no module, it is to tokenize.
type setup struct {
	Tokenizer, Module string
	MaxTokens         int
	// Query, if there is one, is what the texts are scored for. Otherwise they are embedded.
	Query string
}

type request struct {
	setup
	Calls [][]string // the texts of each
}

type reply struct {
	Seconds float64
	Rows    [][]float32 // for each text: its ids, its vector or its score
}

type job func(ctx context.Context, texts []string) ([][]float32, error)

func main() {
	if err := serve(context.Background()); !errors.Is(err, io.EOF) {
		log.Fatal(err)
	}
}

func serve(ctx context.Context) (err error) {
	requests, jobs := json.NewDecoder(os.Stdin), map[setup]job{}
	for {
		var r request
		if err := requests.Decode(&r); err != nil {
			return err
		}
		if jobs[r.setup] == nil {
			if jobs[r.setup], err = r.open(ctx); err != nil {
				return err
			}
		}
		var answer reply
		start := time.Now()
		for _, texts := range r.Calls {
			rows, err := jobs[r.setup](ctx, texts)
			if err != nil {
				return err
			}
			answer.Rows = append(answer.Rows, rows...)
		}
		answer.Seconds = time.Since(start).Seconds()
		if err := json.NewEncoder(os.Stdout).Encode(answer); err != nil {
			return err
		}
	}
}

func (s setup) open(ctx context.Context) (job, error) {
	tok, err := tokenizer.Open(s.Tokenizer)
	if err != nil || s.Module == "" {
		return tokenizing(tok), err
	}
	model, err := trivet.Open(s.Module, trivet.WithDevice("cpu"))
	if err != nil {
		return nil, err
	}
	options := embed.Options{MaxTokens: s.MaxTokens, Cut: true}
	if s.Query == "" {
		embedder, err := embed.New(ctx, model, tok, options)
		return embedder.Embed, err
	}
	reranker, err := embed.NewReranker(ctx, model, tok, options)
	return func(ctx context.Context, texts []string) ([][]float32, error) {
		scores, err := reranker.Score(ctx, s.Query, texts)
		return [][]float32{scores}, err
	}, err
}

func tokenizing(tok *tokenizer.Tokenizer) job {
	return func(_ context.Context, texts []string) ([][]float32, error) {
		rows := make([][]float32, len(texts))
		for i, text := range texts {
			encoding, err := tok.Tokenize(text, tokenizer.Options{MaxTokens: tokenizer.Unlimited})
			if err != nil {
				return nil, err
			}
			for _, id := range encoding.IDs {
				rows[i] = append(rows[i], float32(id))
			}
		}
		return rows, nil
	}
}
