// Package safepack is the one place that encodes and decodes MessagePack. The library trusts lengths and
// nesting, and a few false bytes would end the process, so input is walked before the library sees it.
package safepack

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// Limits on what Unmarshal accepts.
const (
	MaxDepth = 32 // of arrays and maps inside one another
	// MaxElements counts the elements of all arrays together: one byte of input can stand for a large struct.
	MaxElements = 1 << 21
)

// Marshal encodes v compactly: structs as maps, without their zero fields. Maps have no fixed order, so
// anything whose bytes must repeat uses structs and slices.
func Marshal(v any) ([]byte, error) {
	var out bytes.Buffer
	encoder := msgpack.NewEncoder(&out)
	encoder.UseCompactInts(true)
	encoder.SetOmitEmpty(true)
	err := encoder.Encode(v)
	return out.Bytes(), err
}

// Unmarshal decodes the first value in data into v, which is a pointer. Unknown fields are skipped.
func Unmarshal(data []byte, v any) (err error) {
	if err := Check(data); err != nil {
		return err
	}
	defer func() { // the library panics on some well-formed values, such as an array used as a map's key
		if cause := recover(); cause != nil {
			err = fmt.Errorf("malformed MessagePack: %v", cause)
		}
	}()
	return msgpack.Unmarshal(data, v)
}

// Check returns an error unless the first value in data is whole and within the limits.
func Check(data []byte) error {
	if _, err := new(walker).skip(data, 0); err != nil {
		return fmt.Errorf("malformed MessagePack: %w", err)
	}
	return nil
}

var errCut = errors.New("a value is longer than the bytes left")

type walker struct{ elements uint64 }

// skip returns what follows the first value in data.
func (w *walker) skip(data []byte, depth int) ([]byte, error) {
	if depth > MaxDepth {
		return nil, fmt.Errorf("nested more than %d deep", MaxDepth)
	}
	if len(data) == 0 {
		return nil, errCut
	}
	code, data := data[0], data[1:]
	var payload, children uint64
	var err error
	switch {
	case code <= 0x7f, code >= 0xe0, code == 0xc0, code == 0xc2, code == 0xc3: // small integers, nil, bools
	case code <= 0x8f: // short map
		children = 2 * uint64(code&0x0f)
	case code <= 0x9f: // short array
		children = uint64(code & 0x0f)
		w.elements += children
	case code <= 0xbf: // short string
		payload = uint64(code & 0x1f)
	case code >= 0xc4 && code <= 0xc6: // bytes
		payload, data, err = length(data, 1<<(code-0xc4))
	case code == 0xca, code == 0xcb: // floats
		payload = 4 << (code - 0xca)
	case code >= 0xcc && code <= 0xd3: // integers
		payload = 1 << (code & 3)
	case code >= 0xd9 && code <= 0xdb: // strings
		payload, data, err = length(data, 1<<(code-0xd9))
	case code == 0xdc, code == 0xdd: // arrays
		children, data, err = length(data, 2<<(code-0xdc))
		w.elements += children
	case code == 0xde, code == 0xdf: // maps
		children, data, err = length(data, 2<<(code-0xde))
		children *= 2
	default:
		return nil, fmt.Errorf("type %#x is an extension or reserved", code)
	}
	if err != nil || payload+children > uint64(len(data)) {
		return nil, errCut
	}
	if w.elements > MaxElements {
		return nil, fmt.Errorf("more than %d array elements", MaxElements)
	}
	data = data[payload:]
	for range children {
		if data, err = w.skip(data, depth+1); err != nil {
			return nil, err
		}
	}
	return data, nil
}

// length reads a big-endian count of width bytes.
func length(data []byte, width int) (count uint64, rest []byte, err error) {
	if len(data) < width {
		return 0, nil, errCut
	}
	for _, b := range data[:width] {
		count = count<<8 | uint64(b)
	}
	return count, data[width:], nil
}
