package tokenizer

import (
	"fmt"
	"unicode"
	"unicode/utf8"
)

// addedToken is a text that is one token wherever it stands, and that the model never sees.
type addedToken struct {
	Content    string `json:"content"`
	SingleWord bool   `json:"single_word"`
	LeftStrip  bool   `json:"lstrip"`
	RightStrip bool   `json:"rstrip"`
	Normalized bool   `json:"normalized"`
	Special    bool   `json:"special"`
}

// addedTokens are those that are looked for together.
type addedTokens struct {
	trie trie
	byID map[int32]addedToken
}

// add gives each token the model's id for it, or else the next that is free. Like Hugging Face's library, it passes
// over the ids that the file has for them.
func (t *Tokenizer) add(tokens []addedToken) error {
	const longestToken = 4096 // bytes, which bounds the search at each place in a text
	v, e := t.vocabulary, &encoder{Tokenizer: t}
	next, byID := int32(v.listed), map[int32]addedToken{}
	patterns := map[bool]map[string]int32{false: {}, true: {}}
	for _, token := range tokens {
		if token.Content == "" {
			continue
		}
		id, ok := t.ID(token.Content)
		if !ok {
			id, next = int(next), next+1
		}
		text := token.Content
		if e.room = roomFor(len(text)); token.Normalized && len(text) <= longestToken {
			text = string(appendText(nil, e.normalize(charsOf(text))))
		}
		if len(text) > longestToken {
			e.fail("it has %d bytes, and the limit is %d", len(text), longestToken)
		}
		if e.err != nil {
			return fmt.Errorf("the added token %.40q: %w", token.Content, e.err)
		}
		if err := v.set(int32(id), text); err != nil {
			return err
		}
		v.entries[id].isSpecial = v.entries[id].isSpecial || token.Special
		v.added[token.Content], byID[int32(id)], patterns[token.Normalized][text] = int32(id), token, int32(id)
	}
	t.rawTokens, t.normalTokens = addedTokens{newTrie(patterns[false]), byID}, addedTokens{newTrie(patterns[true]), byID}
	return nil
}

// longestAt returns the token that a text begins with, and its characters; or none.
func (a addedTokens) longestAt(text []char) (id int32, length int) {
	var buffer [utf8.UTFMax]byte
	id, node := none, trieRoot
	for i, c := range text {
		if node = a.trie.follow(node, utf8.AppendRune(buffer[:0], c.r)); node == none {
			break
		}
		if found := a.trie.nodes[node].id; found != none {
			id, length = found, i+1
		}
	}
	return id, length
}

// aroundAdded emits the added tokens in a text, and passes on what lies between them.
func (e *encoder) aroundAdded(added addedTokens, text []char, ordinary func([]char)) {
	done := 0
	for at := 0; at < len(text) && !added.trie.isEmpty(); {
		id, length := added.longestAt(text[at:])
		start, end := at, at+length
		if at += max(length, 1); !e.allows(id) {
			continue
		}
		rules := added.byID[id]
		if rules.SingleWord && (start > 0 && isWord(text[start-1].r) || end < len(text) && isWord(text[end].r)) {
			continue
		}
		for rules.LeftStrip && start > done && unicode.IsSpace(text[start-1].r) {
			start--
		}
		for rules.RightStrip && end < len(text) && unicode.IsSpace(text[end].r) {
			end++
		}
		if done < start {
			ordinary(text[done:start])
		}
		leading, trailing := spacesAround(string(appendText(nil, text[start:end])))
		e.tokens, done, at = append(e.tokens, token{id, text[start].start, text[end-1].end, leading, trailing}), end, end
	}
	if done < len(text) {
		ordinary(text[done:])
	}
}
