package generate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/trivet/trivet/ndarray"
)

// likelyAnswer is the most new tokens that a cache gets room for before they are written.
const likelyAnswer = 256

// Conversation keeps a cache from one text to the next. It serves one loop at a time.
type Conversation struct {
	generator *Generator
	state     *state // nil while there is no cache
	given     map[string]*ndarray.NDArray
	isBusy    atomic.Bool
}

// NewConversation returns one with nothing in its cache. Close frees what it gathers.
func (g *Generator) NewConversation() *Conversation { return &Conversation{generator: g} }

// Close frees the cache. The conversation can be used again, and then begins anew.
func (c *Conversation) Close() error {
	state := c.state
	c.state, c.given = nil, nil
	return state.close()
}

// Tokens is [Generator.Tokens], but computes only the part of the prompt that is not in the cache. The prompt is the whole
// conversation so far, with the model's answers; it may differ from the last one anywhere. An error of the model's, or
// cancelling, frees the cache. So do other arrays in [Options.Inputs].
func (c *Conversation) Tokens(ctx context.Context, prompt []int, o Options) iter.Seq2[int, error] {
	return func(yield func(int, error) bool) {
		if !c.isBusy.CompareAndSwap(false, true) {
			yield(0, errors.New("the conversation is in another loop: give each its own"))
			return
		}
		defer c.isBusy.Store(false)
		if err := c.generate(ctx, prompt, o, yield); err != nil {
			yield(0, err)
		}
	}
}

func (c *Conversation) generate(ctx context.Context, prompt []int, o Options, yield func(int, error) bool) error {
	g := c.generator
	limit := cmp.Or(o.ContextLength, g.contextLength)
	if err := cmp.Or(o.check(), g.checkGiven(o.Inputs), g.checkPrompt(prompt, limit)); err != nil {
		return err
	}
	if o.EndTokens == nil {
		o.EndTokens = g.endTokens
	}
	if err := c.rewind(prompt, o.Inputs); err != nil {
		return err
	}
	state, sampler := c.state, newSampler(o)
	state.wantsLogits = sampler.draws()
	pending := prompt[len(state.tokens):]
	answer := min(cmp.Or(o.MaxTokens, likelyAnswer), likelyAnswer)
	if err := state.reserve(ctx, len(prompt)+answer, limit); err != nil {
		return errors.Join(err, c.Close())
	}
	for count := 0; o.MaxTokens == 0 || count < o.MaxTokens; count++ {
		if limit > 0 && len(state.tokens)+len(pending) > limit {
			return fmt.Errorf("%w: the cache is full, at the limit of %d: shorten the prompt, or ask for fewer with Options.MaxTokens", ErrTooLong, limit)
		}
		predicted, err := state.feed(ctx, pending, limit)
		if err != nil {
			return errors.Join(err, c.Close())
		}
		token, err := sampler.choose(predicted)
		if err != nil {
			return errors.Join(err, c.Close())
		}
		if !o.IgnoreEnd && slices.Contains(o.EndTokens, token) || !yield(token, nil) {
			break
		}
		if c.state != state {
			return errors.New("the conversation was closed in its loop")
		}
		pending = []int{token}
	}
	return nil
}

func (g *Generator) checkPrompt(prompt []int, limit int) error {
	switch {
	case len(prompt) == 0:
		return errors.New("the prompt is empty: give at least the token with which the model begins a text")
	case limit > 0 && len(prompt) > limit:
		return fmt.Errorf("%w: the prompt has %d, and the limit is %d: shorten it", ErrTooLong, len(prompt), limit)
	}
	vocabulary := g.logits.Shape[2]
	for i, token := range prompt {
		if token < 0 || vocabulary.Name == "" && token >= vocabulary.Size {
			return fmt.Errorf("token %d of the prompt is %d, and the model's vocabulary has %v: use the tokenizer that came with it", i, token, vocabulary)
		}
	}
	return nil
}

// rewind leaves in the cache only a beginning of the prompt, without its last token, whose logits are needed.
func (c *Conversation) rewind(prompt []int, given map[string]*ndarray.NDArray) (err error) {
	if s := c.state; s != nil && maps.Equal(given, c.given) {
		shared := 0
		for shared < min(len(s.tokens), len(prompt)-1) && s.tokens[shared] == prompt[shared] {
			shared++
		}
		if s.inPlace || shared == len(s.tokens) {
			s.tokens = s.tokens[:shared]
			return nil
		}
	}
	if err := c.Close(); err != nil {
		return err
	}
	c.given = maps.Clone(given)
	c.state, err = newState(c.generator, given)
	return err
}
