package proto

import (
	"fmt"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// Limits on a file. The largest published graphs hold a few hundred thousand items.
const (
	// MaxFileSize is protobuf's own limit; larger models keep their weights in external files.
	MaxFileSize = math.MaxInt32
	// MaxRank is the most axes that a tensor may have.
	MaxRank = 16
	// MaxNesting is how deep graphs may lie inside graphs.
	MaxNesting = 32
	// maxItems bounds nodes, names, attributes and list entries together, since each takes more memory than file.
	maxItems = 1 << 21
)

// field is one field of a message: value holds a number, data a string, a message or a packed list.
type field struct {
	number protowire.Number
	wire   protowire.Type
	value  uint64
	data   []byte
}

// decoder keeps the first error, after which every message reads as empty.
type decoder struct {
	err            error
	items, nesting int
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *decoder) countItem() {
	if d.items++; d.items > maxItems {
		d.failf("it has more than %d nodes, names and attribute values", maxItems)
	}
}

func (d *decoder) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 && d.err == nil {
			number, wire, n := protowire.ConsumeTag(message)
			if !d.advance(&message, n) {
				return
			}
			f := field{number: number, wire: wire}
			if !d.advance(&message, f.consume(message)) || !yield(f) {
				return
			}
		}
	}
}

func (d *decoder) advance(data *[]byte, n int) bool {
	if n < 0 {
		d.failf("it is cut short, damaged or not ONNX: %w", protowire.ParseError(n))
		return false
	}
	*data = (*data)[n:]
	return true
}

// consume reads the field's value and returns its length, or one of protowire's negative error codes.
func (f *field) consume(data []byte) (n int) {
	switch f.wire {
	case protowire.VarintType:
		f.value, n = protowire.ConsumeVarint(data)
	case protowire.Fixed32Type:
		var bits uint32
		bits, n = protowire.ConsumeFixed32(data)
		f.value = uint64(bits)
	case protowire.Fixed64Type:
		f.value, n = protowire.ConsumeFixed64(data)
	case protowire.BytesType:
		f.data, n = protowire.ConsumeBytes(data)
	default:
		n = protowire.ConsumeFieldValue(f.number, f.wire, data)
	}
	return n
}

func (d *decoder) expect(f field, wire protowire.Type) {
	if f.wire != wire {
		d.failf("it is damaged or not ONNX: field %d has wire type %d, want %d", f.number, f.wire, wire)
	}
}

func (d *decoder) message(f field) iter.Seq[field] {
	d.countItem()
	d.expect(f, protowire.BytesType)
	return d.fields(f.data)
}

func (d *decoder) text(f field) string {
	d.countItem()
	d.expect(f, protowire.BytesType)
	return string(f.data)
}

func (d *decoder) integer(f field) int64 {
	d.expect(f, protowire.VarintType)
	return int64(f.value)
}

// numbers yields the entries of a repeated field, packed or not.
func (d *decoder) numbers(f field, wire protowire.Type) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.wire != protowire.BytesType {
			d.expect(f, wire)
			yield(f.value)
			return
		}
		for data := f.data; len(data) > 0 && d.err == nil; {
			entry := field{wire: wire}
			if !d.advance(&data, entry.consume(data)) || !yield(entry.value) {
				return
			}
		}
	}
}
