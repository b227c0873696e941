package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/clock"
	"github.com/trivet/trivet/text/generate"
	"github.com/trivet/trivet/text/tokenizer"
)

// Writing is a prompt for a decoder to continue.
type Writing struct {
	Prompt    []int
	Options   generate.Options
	Tokenizer *tokenizer.Tokenizer // nil if the tokens are to be shown as numbers
	Stream    io.Writer            // gets each as it comes
}

// Written is what a decoder wrote, and how fast. The first new token comes with the prompt, and counts in neither speed.
type Written struct {
	Tokens           []int   `json:"tokens"`
	Text             string  `json:"text,omitempty"`
	PromptTokens     int     `json:"prompt_tokens"`
	PromptTokensPerS float64 `json:"prompt_tokens_per_s"`
	TokensPerS       float64 `json:"tokens_per_s"`
}

// Run continues the prompt.
func (w Writing) Run(ctx context.Context, model *trivet.Model) (*Written, error) {
	generator, err := generate.New(model)
	if err != nil {
		return nil, err
	}
	written := &Written{Tokens: []int{}, PromptTokens: len(w.Prompt)}
	show := w.display(written)
	start := clock.Now()
	var first, last time.Duration
	for token, failure := range generator.Tokens(ctx, w.Prompt, w.Options) {
		if err = failure; err == nil {
			err = show.next(token)
		}
		if err != nil {
			break
		}
		if last = clock.Since(start); len(written.Tokens) == 0 {
			first = last
		}
		written.Tokens = append(written.Tokens, token)
	}
	if len(written.Tokens) == 0 {
		first = clock.Since(start)
	} else {
		err = errors.Join(err, show.end())
	}
	written.PromptTokensPerS = float64(len(w.Prompt)) / max(first, 1).Seconds()
	if steps := len(written.Tokens) - 1; steps > 0 {
		written.TokensPerS = float64(steps) / max(last-first, 1).Seconds()
	}
	return written, err
}

// display shows tokens as they come.
type display struct {
	next func(token int) error
	end  func() error
}

func (w Writing) display(written *Written) display {
	write := func(text string, err error) error {
		if err == nil {
			_, err = io.WriteString(w.Stream, text)
		}
		return err
	}
	if w.Tokenizer == nil {
		separator := ""
		return display{
			next: func(token int) error {
				defer func() { separator = "," }()
				return write(fmt.Sprint(separator, token), nil)
			},
			end: func() error { return write("\n", nil) },
		}
	}
	stream := w.Tokenizer.NewStream()
	for _, token := range w.Prompt { // whether a piece begins with a space depends on what comes before it
		_, _ = stream.Next(token) // the tokenizer made it
	}
	keep := func(text string, err error) error {
		written.Text += text
		return write(text, err)
	}
	return display{
		next: func(token int) error { return keep(stream.Next(token)) },
		end:  func() error { return write("\n", keep(stream.Flush())) },
	}
}

// Print gives the speeds.
func (w *Written) Print(out io.Writer) error {
	_, err := fmt.Fprintf(out, "a prompt of %d tokens at %.0f a second, then %d at %.1f a second\n", w.PromptTokens, w.PromptTokensPerS, len(w.Tokens), w.TokensPerS)
	return err
}
