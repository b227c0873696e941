package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"unicode/utf8"
)

// model splits a word into the tokens of a vocabulary.
type model interface {
	// split appends to e.subwords. The word is UTF-8, and not empty.
	split(e *encoder, word []byte)
}

// subword is a token, and the bytes of a word that it stands for.
type subword struct {
	id         int32
	start, end int
}

// modelFields has the fields of every model.
type modelFields struct {
	Type   string          `json:"type"`
	Vocab  json.RawMessage `json:"vocab"`
	Merges json.RawMessage `json:"merges"`

	UnknownToken *string  `json:"unk_token"`
	UnknownID    *int32   `json:"unk_id"`
	Prefix       string   `json:"continuing_subword_prefix"`
	Suffix       string   `json:"end_of_word_suffix"`
	LongestWord  *int     `json:"max_input_chars_per_word"`
	Dropout      *float64 `json:"dropout"`
	FuseUnknown  bool     `json:"fuse_unk"`
	ByteFallback bool     `json:"byte_fallback"`
	IgnoreMerges bool     `json:"ignore_merges"`
}

func (f *modelFields) UnmarshalJSON(data []byte) error {
	type plain modelFields
	return decodeStrictly(data, (*plain)(f))
}

// kind goes by the fields of a file from before models had a type.
func (f *modelFields) kind() string {
	switch {
	case f.Type != "":
		return f.Type
	case f.Merges != nil:
		return "BPE"
	case f.LongestWord != nil:
		return "WordPiece"
	case len(f.Vocab) > 0 && f.Vocab[0] == '[':
		return "Unigram"
	}
	return ""
}

func (f *modelFields) build() (model, *vocabulary, error) {
	known := map[string]func(*modelFields) (model, *vocabulary, error){"BPE": newBPE, "Unigram": newUnigram, "WordPiece": newWordPiece}
	if known[f.kind()] == nil {
		return nil, nil, fmt.Errorf("the model %q is not supported: want one of %s", f.kind(), listed(known))
	}
	m, v, err := known[f.kind()](f)
	if err != nil {
		return nil, nil, fmt.Errorf("the model %s: %w", f.kind(), err)
	}
	return m, v, nil
}

// vocabulary reads one that maps tokens to ids.
func (f *modelFields) vocabulary() (*vocabulary, error) {
	var ids map[string]int32
	if err := json.Unmarshal(f.Vocab, &ids); err != nil {
		return nil, fmt.Errorf("its vocab: %w", err)
	}
	return newVocabulary(ids)
}

// unknown emits the token for bytes that the vocabulary cannot spell.
func (e *encoder) unknown(id int32, word []byte, start, end int) {
	if id == none {
		e.fail("the vocabulary cannot spell %.40q, and lacks its token for unknown text", word[start:end])
		return
	}
	e.subwords = append(e.subwords, subword{id, start, end})
}

// wordPiece takes the longest token that fits, again and again. A word with any part that none fits is unknown.
type wordPiece struct {
	trie        trie
	continuing  int32 // the node after the prefix of tokens inside a word
	unknown     int32
	longestWord int
}

func newWordPiece(f *modelFields) (model, *vocabulary, error) {
	if f.UnknownToken == nil || f.LongestWord == nil {
		return nil, nil, errors.New("it needs unk_token and max_input_chars_per_word")
	}
	v, err := f.vocabulary()
	if err != nil {
		return nil, nil, err
	}
	m := &wordPiece{trie: newTrie(v.ids), unknown: v.id(*f.UnknownToken), longestWord: *f.LongestWord}
	m.continuing = m.trie.follow(trieRoot, []byte(f.Prefix))
	return m, v, nil
}

func (m *wordPiece) split(e *encoder, word []byte) {
	isKnown := utf8.RuneCount(word) <= m.longestWord
	for start, from := 0, trieRoot; isKnown && start < len(word); from = m.continuing {
		longest := subword{id: none}
		for length, id := range m.trie.prefixes(from, word[start:]) {
			if e.allows(id) {
				longest = subword{id, start, start + length}
			}
		}
		e.subwords, start, isKnown = append(e.subwords, longest), longest.end, longest.id != none
	}
	if !isKnown {
		e.subwords = e.subwords[:0]
		e.unknown(m.unknown, word, 0, len(word))
	}
}
