package tokenizer

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// unigram takes the tokens whose scores have the highest sum.
type unigram struct {
	vocabulary   *vocabulary
	trie         trie
	scores       []float64 // by id
	unknown      int32
	unknownScore float64
	byteTokens   *[256]int32
}

// unknownPenalty puts an unknown character's score that far below every token's.
const unknownPenalty = 10

func newUnigram(f *modelFields) (model, *vocabulary, error) {
	var pieces [][2]json.RawMessage
	if err := json.Unmarshal(f.Vocab, &pieces); err != nil {
		return nil, nil, fmt.Errorf("its vocab: %w", err)
	}
	v := &vocabulary{ids: make(map[string]int32, len(pieces)), added: map[string]int32{}, listed: len(pieces)}
	m := &unigram{vocabulary: v, unknown: none, unknownScore: math.Inf(1)}
	for id, piece := range pieces {
		var text string
		score, err := parseScore(string(piece[1]))
		if err != nil || json.Unmarshal(piece[0], &text) != nil {
			return nil, nil, fmt.Errorf("entry %d of its vocab is not a token and a score", id)
		}
		if err := v.set(int32(id), text); err != nil {
			return nil, nil, err
		}
		v.ids[text], m.scores, m.unknownScore = int32(id), append(m.scores, score), min(m.unknownScore, score-unknownPenalty)
	}
	if f.UnknownID != nil {
		if m.unknown = *f.UnknownID; m.unknown < 0 || int(m.unknown) >= len(pieces) {
			return nil, nil, fmt.Errorf("its unk_id, %d, is not in its vocab", m.unknown)
		}
	}
	if f.ByteFallback {
		m.byteTokens = v.byteTokens()
	}
	m.trie = newTrie(v.ids)
	return m, v, nil
}

// parseScore rounds twice, as Hugging Face's reader of JSON does. The last bit decides between sums that would be equal.
func parseScore(number string) (float64, error) {
	whole, fraction, _ := strings.Cut(number, ".")
	if digits, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil {
		return float64(digits) / math.Pow10(len(fraction)), nil
	}
	return strconv.ParseFloat(number, 64)
}

// path is the best way that is known to reach a place in a word, by its last token.
type path struct {
	score     float64
	id, start int32
	isFound   bool
}

func (p *path) consider(score float64, id int32, start int) {
	if !p.isFound || score > p.score {
		*p = path{score, id, int32(start), true}
	}
}

func (m *unigram) split(e *encoder, word []byte) {
	e.lattice = append(e.lattice[:0], make([]path, len(word)+1)...)
	for start, size := 0, 0; start < len(word); start += size {
		_, size = utf8.DecodeRune(word[start:])
		before, isKnown := e.lattice[start].score, false
		for length, id := range m.trie.prefixes(trieRoot, word[start:]) {
			if e.allows(id) {
				e.lattice[start+length].consider(m.scores[id]+before, id, start)
				isKnown = isKnown || length == size
			}
		}
		if !isKnown {
			e.lattice[start+size].consider(m.unknownScore+before, m.unknown, start)
		}
	}
	for end := len(word); end > 0; {
		last := e.lattice[end]
		start := int(last.start)
		if last.id != m.unknown {
			e.subwords, end = append(e.subwords, subword{last.id, start, end}), start
			continue
		}
		for start > 0 && e.lattice[start].id == m.unknown {
			start = int(e.lattice[start].start)
		}
		m.spellUnknown(e, word, start, end)
		end = start
	}
	slices.Reverse(e.subwords)
}

// spellUnknown emits a run of unknown characters, from its end.
func (m *unigram) spellUnknown(e *encoder, word []byte, start, end int) {
	text := word[start:end]
	if id, ok := m.vocabulary.ids[string(text)]; ok && e.allows(id) {
		e.subwords = append(e.subwords, subword{id, start, end})
		return
	}
	if m.byteTokens == nil || slices.ContainsFunc(text, func(b byte) bool { return m.byteTokens[b] == none }) {
		e.unknown(m.unknown, word, start, end)
		return
	}
	for _, b := range slices.Backward(text) {
		e.subwords = append(e.subwords, subword{m.byteTokens[b], start, end})
	}
}
