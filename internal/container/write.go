package container

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/trivet/trivet/internal/safepack"
)

// Sections collects the sections of a file, without copying them. Its zero value is empty.
type Sections struct {
	data   [][]byte
	table  []section
	shared map[fingerprint][]int
}

type fingerprint struct {
	size int64
	sum  uint32
}

// Add appends a section and returns its number.
func (s *Sections) Add(data []byte) int { return s.add(data, describe(data)) }

// AddShared is Add, but returns the number of an equal section that it added before, if there is one.
func (s *Sections) AddShared(data []byte) int {
	entry := describe(data)
	key := fingerprint{size: entry.Size}
	for _, crc := range entry.CRCs {
		key.sum += crc
	}
	for _, number := range s.shared[key] {
		if bytes.Equal(s.data[number], data) {
			return number
		}
	}
	if s.shared == nil {
		s.shared = map[fingerprint][]int{}
	}
	s.shared[key] = append(s.shared[key], len(s.data))
	return s.add(data, entry)
}

func (s *Sections) add(data []byte, entry section) int {
	s.data, s.table = append(s.data, data), append(s.table, entry)
	return len(s.data) - 1
}

func describe(data []byte) section {
	entry := section{Size: int64(len(data))}
	for block := range slices.Chunk(data, blockSize) {
		entry.CRCs = append(entry.CRCs, checksum(0, block, padding(int64(len(block)))))
	}
	return entry
}

// Write writes a file of the given kind, whose header holds contents. version is the lowest whose readers can run it.
func Write[T any](w io.Writer, version uint32, kind string, contents T, sections *Sections) error {
	encoded, err := safepack.Marshal(header[T]{Kind: kind, Sections: sections.table, Contents: contents})
	if err != nil {
		return err
	}
	if err := safepack.Check(encoded); err != nil || len(encoded) > maxHeaderSize {
		return fmt.Errorf("a header of %d bytes for %d sections is too large to be read back", len(encoded), len(sections.table))
	}
	front := append(make([]byte, preambleSize), encoded...)
	front = append(front, padding(int64(len(front)))...)
	total := int64(len(front))
	for _, entry := range sections.table {
		total += Padded(entry.Size)
	}
	copy(front, Magic)
	binary.LittleEndian.PutUint32(front[8:], version)
	binary.LittleEndian.PutUint64(front[16:], uint64(total))
	binary.LittleEndian.PutUint64(front[24:], uint64(len(encoded)))
	binary.LittleEndian.PutUint32(front[12:], checksum(0, front[16:]))

	if _, err := w.Write(front); err != nil {
		return err
	}
	for _, data := range sections.data {
		if _, err := w.Write(data); err != nil {
			return err
		}
		if _, err := w.Write(padding(int64(len(data)))); err != nil {
			return err
		}
	}
	return nil
}
