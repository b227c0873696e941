package proto

import (
	"fmt"
	"math"

	"github.com/trivet/trivet/ndarray"
)

// The types that arrays do not have, but whose codes can be read as bytes.
const (
	Float8E4M3FN   DataType = 17
	Float8E4M3FNUZ DataType = 18
	Float8E5M2     DataType = 19
	Float8E5M2FNUZ DataType = 20
	Uint4          DataType = 21
	Int4           DataType = 22
	Uint2          DataType = 25
	Int2           DataType = 26
)

var narrowBits = map[DataType]int{
	Float8E4M3FN: 8, Float8E4M3FNUZ: 8, Float8E5M2: 8, Float8E5M2FNUZ: 8, Uint4: 4, Int4: 4, Uint2: 2, Int2: 2,
}

// NarrowBits returns the width of a type that Packed reads, or 0 for any other.
func (t DataType) NarrowBits() int { return narrowBits[t] }

func (t DataType) String() string {
	if dtype, ok := dtypes[t]; ok {
		return dtype.String()
	}
	if name, ok := otherTypes[t]; ok {
		return name
	}
	return fmt.Sprint("number ", int(t))
}

// Packed returns the bytes of a tensor of a narrow type, as a list. Its elements follow each other with no padding
// between rows, the first in the lowest bits.
func (t *Tensor) Packed(folder *Folder) (*ndarray.NDArray, error) {
	if t.array != nil {
		return t.array, nil
	}
	bits, err := t.scaledLength(t.Type.NarrowBits())
	if err != nil {
		return nil, err
	}
	size := bits/8 + min(bits%8, 1)
	data, err := t.bytes(folder, ndarray.Uint8, size)
	if err != nil {
		return nil, err
	}
	t.array, err = ndarray.FromBytes(ndarray.Uint8, data, size)
	return t.array, err
}

// scaledLength returns the number of elements times a width.
func (t *Tensor) scaledLength(width int) (int, error) {
	for _, extent := range t.Dims {
		if extent < 0 || extent > 0 && width > math.MaxInt/extent {
			return 0, fmt.Errorf("shape %v is not possible", t.Dims)
		}
		width *= extent
	}
	return width, nil
}
