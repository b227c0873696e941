package tokenizer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// charsmap is SentencePiece's table of replacements: a double-array trie, whose leaves say where in texts each begins.
type charsmap struct {
	units []uint32
	texts []byte // each ends with a zero
}

func precompiled(c *component) ([]normalizer, error) {
	const unitBytes = 4
	damaged := errors.New("its precompiled_charsmap is missing or damaged")
	if len(c.Charsmap) < unitBytes {
		return nil, damaged
	}
	size, rest := int64(binary.LittleEndian.Uint32(c.Charsmap)), c.Charsmap[unitBytes:]
	if size < unitBytes || size > int64(len(rest)) {
		return nil, damaged
	}
	m := &charsmap{units: make([]uint32, size/unitBytes), texts: rest[size:]}
	_, err := binary.Decode(rest, binary.LittleEndian, m.units)
	return []normalizer{m.normalize}, err
}

// unit returns one with no label outside the array.
func (m *charsmap) unit(at uint32) uint32 {
	if int(at) >= len(m.units) {
		return 0
	}
	return m.units[at]
}

// replacement returns that of the shortest key that text begins with.
func (m *charsmap) replacement(text []byte) (with []byte, ok bool) {
	const isValue, hasLeaf, label = 1 << 31, 1 << 8, 0xff
	offset := func(unit uint32) uint32 { return unit >> 10 << (unit >> 9 & 1 * 8) }
	at := offset(m.units[0])
	for _, b := range text {
		unit := m.unit(at ^ uint32(b))
		if b == 0 || unit&(isValue|label) != uint32(b) {
			break
		}
		if at ^= uint32(b) ^ offset(unit); unit&hasLeaf != 0 {
			with, _, ok = bytes.Cut(m.texts[min(int(m.unit(at)&^isValue), len(m.texts)):], []byte{0})
			break
		}
	}
	return with, ok
}

// normalize replaces each short cluster as a whole if it can, and else its characters one by one.
func (m *charsmap) normalize(e *encoder, text []char) []char {
	const longestWhole = 5 // bytes
	e.word, e.edits = appendText(e.word[:0], text), e.edits[:0]
	for rest := e.word; len(rest) > 0; {
		if !e.fits(len(e.edits)) {
			return nil
		}
		cluster := firstCluster(rest)
		if rest = rest[len(cluster):]; len(cluster) <= longestWhole && m.replace(e, cluster) {
			continue
		}
		for len(cluster) > 0 && e.fits(len(e.edits)) {
			r, size := utf8.DecodeRune(cluster)
			if !m.replace(e, cluster[:size]) {
				e.edits = append(e.edits, edit{r, 1})
			}
			cluster = cluster[size:]
		}
	}
	return edited(text, e.edits)
}

// firstCluster returns what a reader would take for one character.
func firstCluster(text []byte) []byte {
	if len(text) > 1 && text[0] != '\r' && max(text[0], text[1]) < utf8.RuneSelf {
		return text[:1]
	}
	cluster, _, _, _ := uniseg.FirstGraphemeCluster(text, -1)
	return cluster
}

// replace reports whether the table has old. The new characters take the places of the old in turn.
func (m *charsmap) replace(e *encoder, old []byte) bool {
	with, ok := m.replacement(old)
	if !ok {
		return false
	}
	unused := int32(utf8.RuneCount(old))
	for _, r := range string(with) {
		e.edits, unused = append(e.edits, edit{r, min(unused, 1)}), max(unused-1, 0)
	}
	if len(e.edits) > 0 { // at the very start, Hugging Face's library does not count what it deletes
		e.edits[len(e.edits)-1].uses += unused
	}
	return true
}
