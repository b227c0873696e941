package tokenizer

import (
	"fmt"
	"slices"
	"strings"
)

// Stream decodes ids one at a time, as a model writes them. Its pieces never split a character, and together they are
// what [Tokenizer.Decode] gives for all the ids. It is for one goroutine.
type Stream struct {
	tokenizer *Tokenizer
	first     decoder
	text      *strings.Builder
}

// NewStream begins a text.
func (t *Tokenizer) NewStream() *Stream { return t.newStream(new(strings.Builder)) }

func (t *Tokenizer) newStream(text *strings.Builder) *Stream {
	next := decoder{
		push: func(piece string) error {
			if text.WriteString(piece); text.Len() > maxDecodedBytes {
				return errTooLong
			}
			return nil
		},
		flush: func() error { return nil },
	}
	for _, begin := range slices.Backward(t.decoders) {
		next = begin(next)
	}
	return &Stream{t, next, text}
}

// Next returns the text that one more id completes, which may be none.
func (s *Stream) Next(id int) (string, error) { return s.taken(s.push(id)) }

// Flush ends the text, and returns what was held back. The bytes of an unfinished character become U+FFFD.
// The stream then begins another.
func (s *Stream) Flush() (string, error) {
	text, err := s.taken(s.first.flush())
	*s = *s.tokenizer.NewStream()
	return text, err
}

func (s *Stream) taken(err error) (string, error) {
	defer s.text.Reset()
	return s.text.String(), err
}

func (s *Stream) push(id int) error {
	entries := s.tokenizer.vocabulary.entries
	if id < 0 || id >= len(entries) || !entries[id].exists {
		return fmt.Errorf("no token has the id %d: use the tokenizer.json that came with the model", id)
	}
	return s.first.push(entries[id].text)
}
