// Package generate writes token by token with a compiled decoder, as optimum or onnxruntime-genai exports it.
//
// It finds the inputs and the caches by their names, and the end tokens and the context's length in the configuration
// that was beside the model when it was compiled.
package generate

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/ndarray"
)

// ErrTooLong is wrapped by the error for a prompt, or a text so far, that does not fit the context.
var ErrTooLong = errors.New("too many tokens")

// Options say how to generate. The zero value takes the likeliest token each time, until the model ends the text.
type Options struct {
	// MaxTokens is the most new tokens. With zero there is no limit but the context's, and reaching that is an error.
	MaxTokens int

	// Temperature above zero draws each token at random: with 1 by the model's own odds, and with less more warily.
	Temperature float64
	// TopK, if not zero, draws only among that many of the likeliest tokens. TopP, if not zero, then keeps the fewest
	// of those whose probabilities add up to it.
	TopK int
	TopP float64
	// Seed decides the draws. The same one gives the same tokens; for fresh ones use rand.Uint64.
	Seed uint64

	// EndTokens, if not nil, take the place of the model's own. An end token stops the text, and is not part of it.
	EndTokens []int
	// IgnoreEnd takes an end token for any other.
	IgnoreEnd bool
	// ContextLength, if not zero, takes the place of the model's own limit on the tokens in its cache.
	ContextLength int

	// Inputs are the model's other inputs, which stay the same throughout, such as an encoder-decoder's
	// encoder_hidden_states. They are not copied, and must not change while they are in use.
	Inputs map[string]*ndarray.NDArray
}

func (o Options) check() error {
	switch {
	case o.MaxTokens < 0:
		return fmt.Errorf("want 0 or more for Options.MaxTokens, got %d", o.MaxTokens)
	case o.TopK < 0:
		return fmt.Errorf("want 0 or more for Options.TopK, got %d", o.TopK)
	case o.ContextLength < 0:
		return fmt.Errorf("want 0 or more for Options.ContextLength, got %d", o.ContextLength)
	case !(o.Temperature >= 0) || math.IsInf(o.Temperature, 1):
		return fmt.Errorf("want 0 for Options.Temperature, to take the likeliest tokens, or about 1 to draw them, got %v", o.Temperature)
	case !(o.TopP >= 0 && o.TopP <= 1):
		return fmt.Errorf("want a probability for Options.TopP, such as 0.9, got %v", o.TopP)
	case o.Temperature == 0 && (o.TopK > 1 || o.TopP > 0 && o.TopP < 1):
		return errors.New("nothing is drawn, so Options.TopK and Options.TopP limit nothing: set Options.Temperature too, as to 1")
	}
	return nil
}

// Generator drives a decoder. Any number of goroutines may use it at once.
type Generator struct {
	configuration
	signature
	// prompt and step are the model's forms, or both the model itself.
	prompt, step *form
}

// New returns a generator for a model, which stays the caller's to close.
func New(model *trivet.Model) (_ *Generator, err error) {
	if model == nil {
		return nil, errors.New("the model is nil")
	}
	prompt, step := model.Form(decoder.PromptForm), model.Form(decoder.StepForm)
	hasForms := isInPlace(prompt) && isInPlace(step)
	if !hasForms {
		prompt, step = model, model
	}
	g := &Generator{prompt: newForm(prompt, hasForms), step: newForm(step, hasForms)}
	if g.signature, err = readSignature(prompt, hasForms); err != nil {
		return nil, fmt.Errorf("cannot generate with this model: %w", err)
	}
	if g.configuration, err = readConfiguration(model.Metadata()); err != nil {
		return nil, err
	}
	return g, nil
}

// isInPlace reports whether a form exists, and can write all its outputs but the logits and the likeliest token over its inputs.
func isInPlace(form *trivet.Model) bool {
	return form != nil && len(form.InPlace()) == len(form.Outputs())-2
}

// Tokens yields the tokens that follow a prompt, each as it is found. An error is the last thing that it yields.
// Its cache is freed when the loop ends, for whatever reason.
func (g *Generator) Tokens(ctx context.Context, prompt []int, o Options) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		c := g.NewConversation()
		defer c.Close()
		c.Tokens(ctx, prompt, o)(yield)
	}
}
