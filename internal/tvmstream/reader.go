// Package tvmstream reads and writes the encoding of Apache TVM's files: little-endian values
// with no padding or tags, in which a string or a vector follows its 64-bit length.
package tvmstream

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/trivet/trivet/internal/hostmem"
)

// DType is a DLPack data type. What its code means depends on the TVM release.
type DType struct {
	Code, Bits uint8
	Lanes      uint16
}

// firstChunk is the most that a length is trusted for before any of its bytes have arrived.
const firstChunk = 64 << 10

// Reader decodes untrusted bytes. It keeps its first error, after which every read yields zero,
// and it never reads ahead, so the source is left just after the last value.
type Reader struct {
	source io.Reader
	offset int64
	size   int64 // negative if unknown
	err    error
	word   [8]byte
}

// NewReader reads from source, which holds size more bytes. A negative size means unknown:
// memory then grows only as bytes arrive.
func NewReader(source io.Reader, size int64) *Reader {
	if sized, ok := source.(interface{ Len() int }); ok && size < 0 {
		size = int64(sized.Len())
	}
	return &Reader{source: source, size: size}
}

// Err returns the first error.
func (r *Reader) Err() error { return r.err }

// Offset returns the number of bytes read.
func (r *Reader) Offset() int64 { return r.offset }

// Left returns the number of bytes not yet read, or math.MaxInt64 if that is unknown.
func (r *Reader) Left() int64 {
	if r.size < 0 {
		return math.MaxInt64
	}
	return r.size - r.offset
}

// Failf records an error at the current offset, unless there is one already.
func (r *Reader) Failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf("at byte %d: %w", r.offset, fmt.Errorf(format, args...))
	}
}

// Read passes raw bytes through, for a nested decoder.
func (r *Reader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	if r.Left() == 0 {
		return 0, io.EOF
	}
	n, err := r.source.Read(p[:min(int64(len(p)), r.Left())])
	r.offset += int64(n)
	return n, err
}

// Fill reads exactly len(p) bytes.
func (r *Reader) Fill(p []byte) {
	_, err := io.ReadFull(r, p)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		r.Failf("the data is cut short: %w", io.ErrUnexpectedEOF)
	} else if err != nil {
		r.Failf("%w", err)
	}
	if r.err != nil {
		clear(p)
	}
}

func (r *Reader) fixed(size int) uint64 {
	clear(r.word[:])
	r.Fill(r.word[:size])
	return binary.LittleEndian.Uint64(r.word[:])
}

// Uint8 reads one byte.
func (r *Reader) Uint8() uint8 { return uint8(r.fixed(1)) }

// Int32 reads four bytes.
func (r *Reader) Int32() int32 { return int32(r.fixed(4)) }

// Int64 reads eight bytes.
func (r *Reader) Int64() int64 { return int64(r.fixed(8)) }

// Uint64 reads eight bytes.
func (r *Reader) Uint64() uint64 { return r.fixed(8) }

// DType reads a data type.
func (r *Reader) DType() DType {
	word := r.fixed(4)
	return DType{Code: uint8(word), Bits: uint8(word >> 8), Lanes: uint16(word >> 16)}
}

// Count reads the length of a sequence whose elements take at least elementSize bytes each,
// and refuses one that the rest of the data cannot hold.
func (r *Reader) Count(elementSize int) int {
	count := r.Uint64()
	if count > uint64(min(r.Left(), math.MaxInt))/uint64(elementSize) {
		r.Failf("a length of %d is more than the rest of the data holds, so it is damaged or cut short: %w",
			count, io.ErrUnexpectedEOF)
		return 0
	}
	return int(count)
}

// Raw reads n bytes that have no length in front.
func (r *Reader) Raw(n int) []byte {
	if n < 0 || int64(n) > r.Left() {
		r.Failf("%d more bytes are needed, so the data is damaged or cut short: %w", n, io.ErrUnexpectedEOF)
	}
	var data []byte
	for len(data) < n && r.err == nil {
		have, step := len(data), n-len(data)
		if r.size < 0 {
			step = min(step, max(have, firstChunk))
		}
		if !r.hasRoom(have + step) {
			break
		}
		data = slices.Grow(data, step)[:have+step]
		r.Fill(data[have:])
	}
	if r.err != nil {
		return nil
	}
	return data
}

// Bytes reads a string as bytes.
func (r *Reader) Bytes() []byte { return r.Raw(r.Count(1)) }

// Text reads a string.
func (r *Reader) Text() string {
	if data := r.Bytes(); r.hasRoom(len(data)) {
		return string(data)
	}
	return ""
}

// hasRoom reports whether the process can hold size more bytes, and records the error if not.
func (r *Reader) hasRoom(size int) bool {
	err := hostmem.Check(size)
	if err != nil {
		r.Failf("%w", err)
	}
	return err == nil
}

// Texts reads a vector of strings.
func (r *Reader) Texts() []string { return Vector(r, 8, r.Text) }

// Vector reads a length, then calls element that often. An element takes at least elementSize bytes.
func Vector[T any](r *Reader, elementSize int, element func() T) []T {
	var elements []T
	for range r.Count(elementSize) {
		elements = append(elements, element())
		if r.err != nil {
			return nil
		}
	}
	return elements
}
