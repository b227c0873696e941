package serialize

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"unicode/utf8"

	"github.com/trivet/trivet/ndarray"
)

const (
	maxSafetensorsHeader = 100_000_000 // the format's own limit
	maxSafetensorsEntry  = 1 << 16
	safetensorsMetadata  = "__metadata__"
)

var safetensorsTypes = map[ndarray.DType]string{
	ndarray.Bool: "BOOL",
	ndarray.Int8: "I8", ndarray.Int16: "I16", ndarray.Int32: "I32", ndarray.Int64: "I64",
	ndarray.Uint8: "U8", ndarray.Uint16: "U16", ndarray.Uint32: "U32", ndarray.Uint64: "U64",
	ndarray.Float16: "F16", ndarray.BFloat16: "BF16", ndarray.Float32: "F32", ndarray.Float64: "F64",
}

type safetensorsEntry struct {
	name    string
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`
}

func indexSafetensors(file *io.SectionReader) ([]storedArray, error) {
	var length uint64
	if err := binary.Read(file, binary.LittleEndian, &length); err != nil {
		return nil, cutShort("safetensors header", err)
	}
	if length > maxSafetensorsHeader {
		return nil, fmt.Errorf("safetensors header of %d bytes is over the limit of %d", length, maxSafetensorsHeader)
	}
	dataStart := 8 + int64(length)
	if dataStart > file.Size() {
		return nil, cutShort("safetensors header", io.ErrUnexpectedEOF)
	}
	entries, err := readSafetensorsHeader(io.LimitReader(file, int64(length)))
	if err != nil {
		return nil, fmt.Errorf("safetensors header: %w", err)
	}
	slices.SortStableFunc(entries, func(a, b safetensorsEntry) int { return slices.Compare(a.Offsets, b.Offsets) })

	// The arrays must tile the data exactly, so no byte is shared and none is hidden.
	arrays := make([]storedArray, len(entries))
	next, dataSize := int64(0), file.Size()-dataStart
	for i, entry := range entries {
		if arrays[i], err = entry.locate(next, dataSize); err != nil {
			return nil, aboutArray(entry.name, err)
		}
		arrays[i].fill = fillFromSection(file, dataStart+next)
		next = entry.Offsets[1]
	}
	if next != dataSize {
		return nil, fmt.Errorf("%d bytes follow the last array", dataSize-next)
	}
	return arrays, nil
}

// readSafetensorsHeader walks the object itself, since decoding to a map would hide a repeated name.
func readSafetensorsHeader(r io.Reader) ([]safetensorsEntry, error) {
	decoder := json.NewDecoder(r)
	if opening, _ := decoder.Token(); opening != json.Delim('{') {
		return nil, errors.New("not a JSON object")
	}
	var entries []safetensorsEntry
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return nil, err
		}
		var raw json.RawMessage
		if err := decoder.Decode(&raw); err != nil {
			return nil, err
		}
		if key == safetensorsMetadata {
			continue
		}
		entry := safetensorsEntry{name: fmt.Sprint(key)}
		if len(raw) > maxSafetensorsEntry {
			return nil, fmt.Errorf("array %q: its description is over the limit of %d bytes", entry.name, maxSafetensorsEntry)
		}
		if err := json.Unmarshal(raw, &entry); err != nil {
			return nil, aboutArray(entry.name, err)
		}
		if entry.DType == "" || entry.Shape == nil || len(entry.Offsets) != 2 {
			return nil, fmt.Errorf("array %q: want a dtype, a shape and two data_offsets", entry.name)
		}
		if len(entry.Shape) > ndarray.MaxRank {
			return nil, fmt.Errorf("array %q: shape has %d axes: the limit is %d", entry.name, len(entry.Shape), ndarray.MaxRank)
		}
		if entries = append(entries, entry); len(entries) > maxArrays {
			return nil, errTooManyArrays
		}
	}
	if _, err := decoder.Token(); err != nil {
		return nil, err
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return nil, errors.New("text follows the JSON object")
	}
	return entries, nil
}

// locate checks that the entry starts at next and fits in dataSize bytes.
func (e safetensorsEntry) locate(next, dataSize int64) (storedArray, error) {
	array := storedArray{name: e.name, shape: e.Shape, element: parseSafetensorsType(e.DType)}
	begin, end := e.Offsets[0], e.Offsets[1]
	if begin != next || end < begin {
		return array, fmt.Errorf("its data is at [%d, %d) but the data before it ends at %d", begin, end, next)
	}
	if end > dataSize {
		return array, fmt.Errorf("the file is cut short: its data ends at %d of %d bytes", end, dataSize)
	}
	return array, array.checkSize(end - begin)
}

func parseSafetensorsType(name string) elementType {
	for dtype, known := range safetensorsTypes {
		if name == known {
			return nativeElement(dtype)
		}
	}
	switch name {
	case "F8_E4M3":
		return float8E4M3FN
	case "F8_E5M2":
		return float8E5M2
	}
	return foreignElement(name)
}

func writeSafetensors(w io.Writer, arrays []namedArray) error {
	// Widest elements first keeps every array aligned for readers that map the file.
	slices.SortStableFunc(arrays, func(a, b namedArray) int {
		return cmp.Compare(b.array.DType().Size(), a.array.DType().Size())
	})
	entries := make(map[string]safetensorsEntry, len(arrays))
	var next int64
	for _, named := range arrays {
		if named.name == safetensorsMetadata || !utf8.ValidString(named.name) {
			return fmt.Errorf("array %q: safetensors names are UTF-8 and not %s: rename it", named.name, safetensorsMetadata)
		}
		a := named.array
		end := next + int64(a.ByteSize())
		entries[named.name] = safetensorsEntry{
			DType:   safetensorsTypes[a.DType()],
			Shape:   append([]int{}, a.Shape()...),
			Offsets: []int64{next, end},
		}
		next = end
	}
	header, err := json.Marshal(entries)
	if err != nil {
		return err
	}
	header = append(header, bytes.Repeat([]byte(" "), -len(header)&7)...)
	if _, err := w.Write(append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header...)); err != nil {
		return err
	}
	for _, named := range arrays {
		if err := writeElements(w, named.array); err != nil {
			return aboutArray(named.name, err)
		}
	}
	return nil
}
