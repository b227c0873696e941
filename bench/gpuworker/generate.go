package main

import (
	"context"
	"time"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/text/generate"
)

// generation is the part of a request that asks for tokens.
type generation struct {
	Prompt []int
	generate.Options
}

// generators keeps each module open, as a service does.
type generators map[string]*generate.Generator

// write times one loop, which makes its own cache.
func (g generators) write(ctx context.Context, r request) (answer reply, err error) {
	if g[r.Module] == nil {
		model, err := trivet.Open(r.Module, trivet.WithDevice(r.Device))
		if err != nil {
			return answer, err
		}
		if g[r.Module], err = generate.New(model); err != nil {
			return answer, err
		}
	}
	start := time.Now()
	for token, err := range g[r.Module].Tokens(ctx, r.Prompt, r.Options) {
		if err != nil {
			return answer, err
		}
		if elapsed := time.Since(start).Seconds() * 1e6; answer.Tokens == nil {
			answer.Prompt = elapsed
		} else {
			answer.Microseconds = (elapsed - answer.Prompt) / float64(len(answer.Tokens))
		}
		answer.Tokens = append(answer.Tokens, token)
	}
	return answer, nil
}
