package tokenizer

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// bpe starts from a word's characters, and joins the pair with the lowest rank until none has one.
type bpe struct {
	vocabulary     *vocabulary
	merges         map[[2]int32]merge
	prefix, suffix string // of characters inside a word, and of its last
	byteTokens     *[256]int32
	// smallChars has the ids of the first characters, ByteLevel's among them, if there are no affixes.
	smallChars []int32
	// Without an unknown token, what cannot be spelt is dropped.
	hasUnknown, fusesUnknown bool
	unknown                  int32
	triesWholeWord           bool
}

const smallChars = 512

type merge struct{ rank, id int32 }

func newBPE(f *modelFields) (model, *vocabulary, error) {
	if f.Dropout != nil && *f.Dropout != 0 {
		return nil, nil, errors.New("dropout is for training, and gives random tokens: set it to null")
	}
	v, err := f.vocabulary()
	if err != nil {
		return nil, nil, err
	}
	m := &bpe{vocabulary: v, prefix: f.Prefix, suffix: f.Suffix, fusesUnknown: f.FuseUnknown, triesWholeWord: f.IgnoreMerges}
	if m.hasUnknown = f.UnknownToken != nil; m.hasUnknown {
		m.unknown = v.id(*f.UnknownToken)
	}
	if f.ByteFallback {
		m.byteTokens = v.byteTokens()
	}
	for r := rune(0); r < smallChars && m.prefix+m.suffix == ""; r++ {
		m.smallChars = append(m.smallChars, v.id(string(r)))
	}
	return m, v, m.readMerges(f.Merges)
}

// readMerges takes each as two strings, or as one with a space between them.
func (m *bpe) readMerges(data json.RawMessage) error {
	var lines []string
	var pairs [][]string
	if json.Unmarshal(data, &lines) == nil {
		for _, line := range lines {
			if !strings.HasPrefix(line, "#version") {
				pairs = append(pairs, strings.Split(line, " "))
			}
		}
	} else if err := json.Unmarshal(data, &pairs); err != nil {
		return fmt.Errorf("its merges: %w", err)
	}
	m.merges = make(map[[2]int32]merge, len(pairs))
	for rank, pair := range pairs {
		if len(pair) != 2 || len(pair[1]) < len(m.prefix) {
			return fmt.Errorf("merge %d, %.40q, is not a pair of tokens", rank, pair)
		}
		v := m.vocabulary
		left, right, joined := v.id(pair[0]), v.id(pair[1]), v.id(pair[0]+pair[1][len(m.prefix):])
		if min(left, right, joined) == none {
			return fmt.Errorf("merge %d, %.40q, names a token that is not in its vocab", rank, pair)
		}
		m.merges[[2]int32{left, right}] = merge{int32(rank), joined}
	}
	return nil
}

// symbol is a token in a linked list. One that was joined to the one before it has no bytes.
type symbol struct {
	id, bytes, previous, next int32
	withNext                  merge // whose id is none if there is no such merge
}

// split remembers short words, since most of a text is a few thousand of them.
func (m *bpe) split(e *encoder, word []byte) {
	const longest, most = 48, 1 << 13
	if known, ok := e.known[string(word)]; ok && known.literal == e.literal {
		e.subwords = append(e.subwords, known.subwords...)
		return
	}
	if m.merge(e, word); len(word) <= longest && e.err == nil {
		if len(e.known) == 0 || len(e.known) == most {
			e.known = map[string]knownWord{}
		}
		e.known[string(word)] = knownWord{slices.Clone(e.subwords), e.literal}
	}
}

type knownWord struct {
	subwords []subword
	literal  bool
}

func (m *bpe) merge(e *encoder, word []byte) {
	if m.triesWholeWord {
		if id, ok := m.vocabulary.ids[string(word)]; ok && e.allows(id) {
			e.subwords = append(e.subwords, subword{id, 0, len(word)})
			return
		}
	}
	m.spell(e, word)
	m.join(e)
	start := 0 // after a dropped character this lags, as in Hugging Face's library
	for _, s := range e.symbols {
		if s.bytes > 0 {
			e.subwords, start = append(e.subwords, subword{s.id, start, start + int(s.bytes)}), start+int(s.bytes)
		}
	}
}

// spell makes a symbol of each character, or of each of its bytes.
func (m *bpe) spell(e *encoder, word []byte) {
	e.symbols = e.symbols[:0]
	add := func(id int32, bytes int) {
		at := int32(len(e.symbols))
		e.symbols = append(e.symbols, symbol{id: id, bytes: int32(bytes), previous: at - 1, next: at + 1})
	}
	unknownBytes := 0
	flush := func() {
		if unknownBytes > 0 {
			add(m.unknown, unknownBytes)
		}
		unknownBytes = 0
	}
	var buffer [32]byte
	for at, r := range string(word) {
		size := utf8.RuneLen(r)
		spelt := m.affixed(buffer[:0], word, at, size)
		switch id := m.idOf(r, spelt); {
		case e.allows(id):
			flush()
			add(id, size)
		case m.byteTokens != nil && !slices.ContainsFunc(spelt, func(b byte) bool { return m.byteTokens[b] == none }):
			for _, b := range spelt {
				add(m.byteTokens[b], 1)
			}
		case m.hasUnknown && m.unknown == none:
			e.unknown(none, word, at, at+size)
		case m.hasUnknown:
			if !m.fusesUnknown {
				flush()
			}
			unknownBytes += size
		}
	}
	flush()
}

func (m *bpe) idOf(r rune, spelt []byte) int32 {
	if int(r) < len(m.smallChars) {
		return m.smallChars[r]
	}
	if id, ok := m.vocabulary.ids[string(spelt)]; ok {
		return id
	}
	return none
}

// affixed appends a character of a word as the vocabulary spells it there.
func (m *bpe) affixed(spelt, word []byte, at, size int) []byte {
	if at > 0 {
		spelt = append(spelt, m.prefix...)
	}
	if spelt = append(spelt, word[at:at+size]...); at+size == len(word) {
		spelt = append(spelt, m.suffix...)
	}
	return spelt
}

func (m *bpe) join(e *encoder) {
	symbols, end := e.symbols, int32(len(e.symbols))
	offer := func(at int32) {
		if at < 0 {
			return
		}
		s := &symbols[at]
		if s.withNext.id = none; s.next == end {
			return
		}
		if found, ok := m.merges[[2]int32{s.id, symbols[s.next].id}]; ok && e.allows(found.id) {
			s.withNext = found
			e.queue.push(candidate{found, at})
		}
	}
	for at := range end {
		offer(at)
	}
	for len(e.queue) > 0 {
		best := e.queue.pop()
		left := &symbols[best.at]
		if left.bytes == 0 || left.withNext.id != best.id { // one of the two has been joined to another
			continue
		}
		right := &symbols[left.next]
		left.id, left.bytes, left.next, right.bytes = best.id, left.bytes+right.bytes, right.next, 0
		if left.next < end {
			symbols[left.next].previous = best.at
		}
		offer(left.previous)
		offer(best.at)
	}
}

// candidate is a merge of the symbol at a place with the next.
type candidate struct {
	merge
	at int32
}

func (c candidate) precedes(other candidate) bool {
	return c.rank < other.rank || c.rank == other.rank && c.at < other.at
}

// mergeQueue is a binary heap. That of container/heap would allocate for each candidate.
type mergeQueue []candidate

func (q *mergeQueue) push(c candidate) {
	heap := append(*q, c)
	for i := len(heap) - 1; i > 0 && heap[i].precedes(heap[(i-1)/2]); i = (i - 1) / 2 {
		heap[i], heap[(i-1)/2] = heap[(i-1)/2], heap[i]
	}
	*q = heap
}

func (q *mergeQueue) pop() candidate {
	heap := *q
	first, last := heap[0], len(heap)-1
	heap[0], heap = heap[last], heap[:last]
	for i, child := 0, 1; child < last; i, child = child, 2*child+1 {
		if child+1 < last && heap[child+1].precedes(heap[child]) {
			child++
		}
		if !heap[child].precedes(heap[i]) {
			break
		}
		heap[i], heap[child] = heap[child], heap[i]
	}
	*q = heap
	return first
}
