package tokenizer

import (
	"fmt"
	"unicode/utf8"
)

// char is a character on its way to a token, and the bytes of the caller's text that it came from.
type char struct {
	r          rune
	start, end int32
}

func (c char) with(r rune) char { return char{r, c.start, c.end} }

// token is an id, and the bytes of the caller's text that it came from.
type token struct {
	id, start, end int32
	// The spaces at each end, which a post-processor may take out of its offsets.
	leading, trailing int32
}

// encoder is the state of one call. Each step keeps its first problem in err.
type encoder struct {
	*Tokenizer
	literal bool
	err     error
	// room is how many characters a text may grow to. Real steps stay far below; a file's could multiply without end.
	room   int
	tokens []token

	// What the steps work in.
	pieces   [2][][]char
	segments []segment
	edits    []edit
	runes    []rune
	word     []byte
	owners   []int32 // for each byte of word, its character
	subwords []subword
	symbols  []symbol
	queue    mergeQueue
	known    map[string]knownWord
	lattice  []path
}

func (t *Tokenizer) borrowEncoder(literal bool) *encoder {
	e, ok := t.encoders.Get().(*encoder)
	if !ok {
		e = &encoder{Tokenizer: t}
	}
	e.literal, e.err, e.tokens = literal, nil, e.tokens[:0]
	return e
}

func (e *encoder) giveBack() {
	const largestKept = 1 << 16 // characters, so that one huge text is not paid for ever after
	if e.room <= roomFor(largestKept) {
		e.encoders.Put(e)
	}
}

func roomFor(bytes int) int {
	const growth, slack = 80, 1024 // NFKC makes at most 18 characters of one, and ByteLevel 4 of each of those
	return growth*bytes + slack
}

func (e *encoder) fail(format string, args ...any) {
	if e.err == nil {
		e.err = fmt.Errorf(format, args...)
	}
}

// fits reports whether a text may have so many characters, and all is well so far.
func (e *encoder) fits(characters int) bool {
	if characters > e.room {
		e.fail("the tokenizer.json makes a text grow past %d characters, which no real one does", e.room)
	}
	return e.err == nil
}

func charsOf(text string) []char {
	chars := make([]char, 0, utf8.RuneCountInString(text))
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRuneInString(text[at:])
		chars = append(chars, char{r, int32(at), int32(at + size)})
		at += size
	}
	return chars
}

func appendText(text []byte, chars []char) []byte {
	for _, c := range chars {
		text = utf8.AppendRune(text, c.r)
	}
	return text
}

// encode returns the tokens of one text, which last until the encoder is given back.
func (e *encoder) encode(text string) []token {
	first := len(e.tokens)
	e.room = roomFor(len(text))
	e.aroundAdded(e.rawTokens, charsOf(text), func(raw []char) {
		e.aroundAdded(e.normalTokens, e.normalize(raw), e.encodeOrdinary)
	})
	return e.tokens[first:]
}

func (e *encoder) normalize(text []char) []char {
	for _, step := range e.normalizers {
		if len(text) == 0 || !e.fits(len(text)) {
			return nil
		}
		text = step(e, text)
	}
	return text
}

// encodeOrdinary takes normalised text with no added token in it.
func (e *encoder) encodeOrdinary(text []char) {
	words, spare := e.pieces[0][:0], e.pieces[1]
	words = append(words, text)
	for _, split := range e.splitters {
		spare = spare[:0]
		length := 0
		for _, word := range words {
			if length += len(word); !e.fits(length) {
				return
			}
			spare = split(e, spare, word)
		}
		words, spare = spare, words
	}
	e.pieces = [2][][]char{words, spare}
	for _, word := range words {
		e.encodeWord(word)
	}
}

func (e *encoder) encodeWord(word []char) {
	e.word, e.owners, e.subwords = e.word[:0], e.owners[:0], e.subwords[:0]
	for i, c := range word {
		for e.word = utf8.AppendRune(e.word, c.r); len(e.owners) < len(e.word); {
			e.owners = append(e.owners, int32(i))
		}
	}
	e.model.split(e, e.word)
	for _, s := range e.subwords {
		first, last := e.owners[min(s.start, len(e.word)-1)], e.owners[min(s.end, len(e.word))-1]
		entry := &e.vocabulary.entries[s.id]
		e.tokens = append(e.tokens, token{s.id, word[first].start, word[last].end, entry.leading, entry.trailing})
	}
}
