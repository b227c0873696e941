package tvmstream

import (
	"encoding/binary"
	"io"
)

// Writer encodes values, without buffering. It keeps its first error and writes nothing after it.
type Writer struct {
	sink io.Writer
	err  error
	word [8]byte
}

// NewWriter writes to sink.
func NewWriter(sink io.Writer) *Writer { return &Writer{sink: sink} }

// Err returns the first error.
func (w *Writer) Err() error { return w.err }

// Raw writes bytes with no length in front.
func (w *Writer) Raw(data []byte) {
	if w.err == nil {
		_, w.err = w.sink.Write(data)
	}
}

func (w *Writer) fixed(value uint64, size int) {
	binary.LittleEndian.PutUint64(w.word[:], value)
	w.Raw(w.word[:size])
}

// Int32 writes four bytes.
func (w *Writer) Int32(value int32) { w.fixed(uint64(value), 4) }

// Int64 writes eight bytes.
func (w *Writer) Int64(value int64) { w.fixed(uint64(value), 8) }

// Uint64 writes eight bytes.
func (w *Writer) Uint64(value uint64) { w.fixed(value, 8) }

// DType writes a data type.
func (w *Writer) DType(t DType) { w.fixed(uint64(t.Code)|uint64(t.Bits)<<8|uint64(t.Lanes)<<16, 4) }

// Count writes the length of a sequence.
func (w *Writer) Count(n int) { w.Uint64(uint64(n)) }

// Bytes writes bytes as a string.
func (w *Writer) Bytes(data []byte) {
	w.Count(len(data))
	w.Raw(data)
}

// Text writes a string.
func (w *Writer) Text(text string) { w.Bytes([]byte(text)) }

// Texts writes a vector of strings.
func (w *Writer) Texts(texts []string) { WriteVector(w, texts, w.Text) }

// WriteVector writes a length, then calls write for each element.
func WriteVector[T any](w *Writer, elements []T, write func(T)) {
	w.Count(len(elements))
	for _, element := range elements {
		write(element)
	}
}
