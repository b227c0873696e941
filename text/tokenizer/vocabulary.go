package tokenizer

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// vocabulary is the model's tokens, and those that the file adds.
type vocabulary struct {
	ids, added map[string]int32
	entries    []entry // by id
	listed     int     // the model's tokens, with any that it has twice
}

type entry struct {
	text              string
	exists, isSpecial bool
	leading, trailing int32 // spaces
}

func newVocabulary(ids map[string]int32) (*vocabulary, error) {
	v := &vocabulary{ids: ids, added: map[string]int32{}, entries: make([]entry, len(ids)), listed: len(ids)}
	for text, id := range ids {
		if err := v.set(id, text); err != nil {
			return nil, err
		}
	}
	return v, nil
}

func (v *vocabulary) set(id int32, text string) error {
	if id < 0 || id >= maxTokenID {
		return fmt.Errorf("the token %q has the id %d, which is not from 0 to the limit of %d", text, id, maxTokenID-1)
	}
	if missing := int(id) + 1 - len(v.entries); missing > 0 {
		v.entries = append(v.entries, make([]entry, missing)...)
	}
	leading, trailing := spacesAround(text)
	v.entries[id] = entry{text: text, exists: true, isSpecial: v.entries[id].isSpecial, leading: leading, trailing: trailing}
	return nil
}

func spacesAround(text string) (leading, trailing int32) {
	isSpace := func(r rune) bool { return r == byteChars[' '] || unicode.IsSpace(r) }
	all := utf8.RuneCountInString(text)
	return int32(all - utf8.RuneCountInString(strings.TrimLeftFunc(text, isSpace))),
		int32(all - utf8.RuneCountInString(strings.TrimRightFunc(text, isSpace)))
}

// byteTokens returns the ids of the tokens <0x00> to <0xFF>, with none for each that is missing.
func (v *vocabulary) byteTokens() *[256]int32 {
	var ids [256]int32
	for b := range ids {
		ids[b] = v.id(fmt.Sprintf("<0x%02X>", b))
	}
	return &ids
}

// none is the id of no token.
const none = -1

func (v *vocabulary) id(text string) int32 {
	if id, ok := v.ids[text]; ok {
		return id
	}
	return none
}

// allows reports whether the model may give a token.
func (e *encoder) allows(id int32) bool {
	return id != none && (!e.literal || !e.vocabulary.entries[id].isSpecial)
}
