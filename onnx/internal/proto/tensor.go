package proto

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/ndarray"
)

// DataType is TensorProto.DataType.
type DataType int

var dtypes = map[DataType]ndarray.DType{
	1: ndarray.Float32, 2: ndarray.Uint8, 3: ndarray.Int8, 4: ndarray.Uint16, 5: ndarray.Int16, 6: ndarray.Int32,
	7: ndarray.Int64, 9: ndarray.Bool, 10: ndarray.Float16, 11: ndarray.Float64, 12: ndarray.Uint32,
	13: ndarray.Uint64, 16: ndarray.BFloat16,
}

var otherTypes = map[DataType]string{
	0: "undefined", 8: "string", 14: "complex64", 15: "complex128", 17: "float8e4m3fn", 18: "float8e4m3fnuz",
	19: "float8e5m2", 20: "float8e5m2fnuz", 21: "uint4", 22: "int4", 23: "float4e2m1", 24: "float8e8m0",
	25: "uint2", 26: "int2", 27: "float6e2m3", 28: "float6e3m2",
}

// ErrType marks an element type that arrays do not have.
var ErrType = errors.New("unsupported type")

// DType returns the array type that t stands for, or an error that wraps ErrType.
func (t DataType) DType() (ndarray.DType, error) {
	if dtype, ok := dtypes[t]; ok {
		return dtype, nil
	}
	return 0, fmt.Errorf("%w %v", ErrType, t)
}

// Tensor is a TensorProto, whose elements are decoded on first use.
type Tensor struct {
	Name string
	Type DataType
	Dims []int

	message    []byte
	raw        []byte // raw_data, inside message
	isExternal bool
	external   externalData
	array      *ndarray.NDArray
}

// DecodeTensor parses a file that holds one tensor, and takes ownership of data as DecodeModel does.
func DecodeTensor(data []byte) (*Tensor, error) {
	var d decoder
	t := d.tensor(field{wire: protowire.BytesType, data: data})
	return t, d.err
}

func (d *decoder) tensor(message field) *Tensor {
	t := &Tensor{message: message.data}
	for f := range d.message(message) {
		switch f.number {
		case 1:
			for extent := range d.numbers(f, protowire.VarintType) {
				if t.Dims = append(t.Dims, int(extent)); len(t.Dims) > MaxRank {
					d.failf("a tensor has more than the limit of %d axes", MaxRank)
				}
			}
		case 2:
			t.Type = DataType(d.integer(f))
		case 8:
			t.Name = d.text(f)
		case 9:
			d.expect(f, protowire.BytesType)
			t.raw = f.data
		case 13:
			d.externalEntry(f, &t.external)
		case 14:
			t.isExternal = d.integer(f) == 1
		}
	}
	return t
}

// Array returns the tensor's value, reading it from folder if it is stored outside the model.
func (t *Tensor) Array(folder *Folder) (*ndarray.NDArray, error) {
	dtype, err := t.Type.DType()
	if err != nil {
		return nil, err
	}
	if t.array != nil {
		return t.array, nil
	}
	size, err := t.scaledLength(dtype.Size())
	if err != nil {
		return nil, err
	}
	data, err := t.bytes(folder, dtype, size)
	if err != nil {
		return nil, err
	}
	if dtype == ndarray.Bool && slices.ContainsFunc(data, func(b byte) bool { return b > 1 }) {
		if t.isExternal { // other tensors may share its bytes
			if err := hostmem.Check(size); err != nil {
				return nil, err
			}
			data = slices.Clone(data)
		}
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	t.array, err = ndarray.FromBytes(dtype, data, t.Dims...)
	return t.array, err
}

// bytes returns the tensor's data, which must be size bytes, stored as elements of dtype.
func (t *Tensor) bytes(folder *Folder, dtype ndarray.DType, size int) ([]byte, error) {
	switch {
	case t.isExternal:
		return folder.read(t.external, size, dtype.Size())
	case len(t.raw) == 0:
		return t.listedBytes(dtype, size)
	case len(t.raw) != size:
		return nil, fmt.Errorf("%v%v takes %d bytes, but it holds %d", t.Type, t.Dims, size, len(t.raw))
	}
	return t.alignedRaw(dtype.Size()), nil
}

// alignedRaw slides raw_data over the rest of its message, which has been read, to where its elements are aligned.
func (t *Tensor) alignedRaw(alignment int) []byte {
	padding := func(b []byte) int { return int(-uintptr(unsafe.Pointer(&b[0])) % uintptr(alignment)) }
	if padding(t.raw) == 0 {
		return t.raw
	}
	var aligned []byte
	if start := padding(t.message); start+len(t.raw) <= len(t.message) {
		aligned = t.message[start : start+len(t.raw)]
	} else {
		aligned = alignedBytes(len(t.raw))
	}
	copy(aligned, t.raw)
	t.raw = aligned
	return aligned
}

func alignedBytes(size int) []byte {
	words := make([]uint64, size/8+1)
	return unsafe.Slice((*byte)(unsafe.Pointer(&words[0])), size)
}

// listedBytes decodes elements that are stored as a list of numbers.
func (t *Tensor) listedBytes(dtype ndarray.DType, size int) ([]byte, error) {
	count := size / dtype.Size()
	if count > len(t.message) {
		return nil, fmt.Errorf("shape %v has more elements than it holds", t.Dims)
	}
	number, wire := listField(dtype)
	var d decoder
	var element [8]byte
	data, found := alignedBytes(size), 0
	for f := range d.fields(t.message) {
		if f.number != number {
			continue
		}
		for bits := range d.numbers(f, wire) {
			if found < count {
				binary.LittleEndian.PutUint64(element[:], bits)
				copy(data[found*dtype.Size():], element[:dtype.Size()])
			}
			found++
		}
	}
	if found != count && t.Type.NarrowBits() > 0 {
		d.failf("%v%v takes %d bytes, but it holds %d", t.Type, t.Dims, count, found)
	} else if found != count {
		d.failf("shape %v has %d elements, but it holds %d", t.Dims, count, found)
	}
	return data, d.err
}

func listField(dtype ndarray.DType) (protowire.Number, protowire.Type) {
	switch dtype {
	case ndarray.Float32:
		return 4, protowire.Fixed32Type
	case ndarray.Int64:
		return 7, protowire.VarintType
	case ndarray.Float64:
		return 10, protowire.Fixed64Type
	case ndarray.Uint32, ndarray.Uint64:
		return 11, protowire.VarintType
	default: // int32_data holds every narrower type, halves by their bits
		return 5, protowire.VarintType
	}
}
