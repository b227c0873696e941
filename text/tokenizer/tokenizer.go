// Package tokenizer turns text into a model's tokens and back, as Hugging Face's tokenizers library does with the same
// tokenizer.json. It knows WordPiece, BPE and Unigram. A file with a component that it does not know is refused.
//
// Text that is not UTF-8 is read with U+FFFD for each stray byte.
package tokenizer

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
)

// Limits, far above real use.
const (
	maxFileBytes = 256 << 20
	maxTextBytes = 64 << 20
	maxTokenID   = 1 << 24
)

// Tokenizer is a tokenizer.json, read. Any number of goroutines may use it at once.
type Tokenizer struct {
	vocabulary *vocabulary
	// Added tokens are found in the text as it is given, or else once it is normalised.
	rawTokens, normalTokens addedTokens
	normalizers             []normalizer
	splitters               []splitter
	model                   model
	processor               processor
	truncation              truncation
	decoders                []newDecoder

	encoders sync.Pool
}

// Open reads a tokenizer.json.
func Open(path string) (*Tokenizer, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	t, err := Load(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

// Options change how a text is tokenized. The zero value does as the file says, but never pads.
type Options struct {
	// MaxTokens is where a text or a pair is cut, counting the special tokens around it. Zero means the file's limit,
	// if it has one, and [Unlimited] means none.
	MaxTokens int
	// Bare leaves out the special tokens that the file puts around a text, such as [CLS] and [SEP].
	Bare bool
	// Literal keeps what looks like a special token as ordinary text. Use it for text that your users wrote.
	Literal bool
}

// Unlimited is the [Options.MaxTokens] that cuts no text.
const Unlimited = -1

// Encoding is the tokens of a text or of a pair. Its slices have one element for each.
type Encoding struct {
	IDs []int
	// TypeIDs tell a pair's texts apart, for models that take token_type_ids.
	TypeIDs []int
	// Offsets say where each token is in its own text. The special tokens around a text have the zero Span.
	Offsets []Span
	// Cut is how many tokens were left out, to keep to MaxTokens.
	Cut int
}

// Span is the bytes text[Start:End]. Tokens that hold parts of one character each span all of it.
type Span struct{ Start, End int }

// Encode returns a text's ids, with the file's special tokens around them and no padding. If the file limits their
// number, a longer text is cut.
func (t *Tokenizer) Encode(text string) ([]int, error) {
	encoding, err := t.Tokenize(text, Options{})
	return encoding.IDs, err
}

// Tokenize is Encode with options, and with offsets.
func (t *Tokenizer) Tokenize(text string, o Options) (Encoding, error) { return t.tokenize(o, text) }

// TokenizePair makes one sequence of two texts, such as a query and a document.
func (t *Tokenizer) TokenizePair(first, second string, o Options) (Encoding, error) {
	return t.tokenize(o, first, second)
}

func (t *Tokenizer) tokenize(o Options, texts ...string) (Encoding, error) {
	e := t.borrowEncoder(o.Literal)
	defer e.giveBack()
	var sequences [2][]token
	for i, text := range texts {
		if len(text) > maxTextBytes {
			return Encoding{}, fmt.Errorf("a text has %d bytes, and the limit is %d: tokenize it in parts", len(text), maxTextBytes)
		}
		if sequences[i] = e.encode(text); e.err != nil {
			return Encoding{}, e.err
		}
	}
	layout := t.processor.templates[len(texts)-1]
	cut, err := t.truncation.apply(sequences[:len(texts)], o.MaxTokens, layout.specials(o.Bare))
	if err != nil {
		return Encoding{}, err
	}
	for i, text := range texts {
		t.processor.trimOffsets(sequences[i], text)
	}
	encoding := layout.fill(sequences, o.Bare)
	encoding.Cut = cut
	return encoding, nil
}

// Decode returns the text of some ids. It keeps special tokens: see [Tokenizer.IsSpecial].
func (t *Tokenizer) Decode(ids []int) (string, error) {
	var text strings.Builder
	stream := t.newStream(&text)
	for _, id := range ids {
		if err := stream.push(id); err != nil {
			return "", err
		}
	}
	err := stream.first.flush()
	return text.String(), err
}

// ID returns the id of a token, as the file spells it.
func (t *Tokenizer) ID(token string) (id int, ok bool) {
	found, ok := t.vocabulary.added[token]
	if !ok {
		found, ok = t.vocabulary.ids[token]
	}
	return int(found), ok
}

// Len returns one more than the highest id.
func (t *Tokenizer) Len() int { return len(t.vocabulary.entries) }

// IsSpecial reports whether an id is that of a special token, such as the end of a text.
func (t *Tokenizer) IsSpecial(id int) bool {
	return id >= 0 && id < t.Len() && t.vocabulary.entries[id].isSpecial
}
