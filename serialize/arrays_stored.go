package serialize

import (
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"

	"github.com/x448/float16"
	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/ndarray"
)

// elementType is the type of an array's elements as a file stores them.
type elementType struct {
	name       string
	dtype      ndarray.DType              // what holds the stored bits
	widen      func(byte) float16.Float16 // set for 8-bit floats
	unreadable error                      // set if the array can only be listed
}

func nativeElement(dtype ndarray.DType) elementType {
	return elementType{name: dtype.String(), dtype: dtype}
}

func foreignElement(name string) elementType {
	return elementType{name: name, unreadable: fmt.Errorf("dtype %q is not supported: cast it to float16 or float32 before saving", name)}
}

var (
	float8E5M2 = elementType{name: "float8_e5m2", dtype: ndarray.Uint8, widen: func(b byte) float16.Float16 {
		return float16.Frombits(uint16(b) << 8)
	}}
	float8E4M3FN = elementType{name: "float8_e4m3fn", dtype: ndarray.Uint8, widen: func(b byte) float16.Float16 {
		if b&0x7f == 0x7f {
			return float16.NaN()
		}
		// Moved into a float16's fields, the exponent is read with a bias of 15 instead of 7.
		scaled := float16.Frombits(uint16(b&0x80)<<8 | uint16(b&0x7f)<<7)
		return float16.Fromfloat32(scaled.Float32() * (1 << (15 - 7)))
	}}
)

// storedArray is what every format's headers come down to.
type storedArray struct {
	name        string
	element     elementType
	shape       []int
	bigEndian   bool
	columnMajor bool
	fill        func(data []byte) error // reads the stored bytes
}

// checkSize tests the shape, and that it takes exactly the stored number of bytes.
func (s storedArray) checkSize(stored int64) error {
	if s.element.unreadable != nil {
		_, err := ndarray.ByteSize(ndarray.Uint8, s.shape...)
		return err
	}
	size, err := ndarray.ByteSize(s.element.dtype, s.shape...)
	switch {
	case err != nil:
		return err
	case int64(size) > stored:
		return fmt.Errorf("%s%v takes %d bytes but only %d are stored, so the file is damaged or cut short", s.element.name, s.shape, size, stored)
	case int64(size) < stored:
		return fmt.Errorf("%s%v takes %d bytes but %d are stored, so the file is damaged or holds something more", s.element.name, s.shape, size, stored)
	}
	return nil
}

func (s storedArray) read() (*ndarray.NDArray, error) {
	if s.element.unreadable != nil {
		return nil, s.element.unreadable
	}
	a, data, err := newArray(s.element.dtype, s.shape)
	if err != nil {
		return nil, err
	}
	if err := s.fill(data); err != nil {
		return nil, cutShort("data", err)
	}
	if s.bigEndian {
		for element := range slices.Chunk(data, a.DType().Size()) {
			slices.Reverse(element)
		}
	}
	if a.DType() == ndarray.Bool {
		for i, b := range data {
			data[i] = min(b, 1) // Go and compiled kernels know only 0 and 1
		}
	}
	switch {
	case s.element.widen != nil:
		return widened(data, s.shape, s.element.widen)
	case s.columnMajor && len(s.shape) > 1:
		return rowMajor(data, a.DType(), s.shape)
	}
	return a, nil
}

func newArray(dtype ndarray.DType, shape []int) (*ndarray.NDArray, []byte, error) {
	a, err := ndarray.New(dtype, shape...)
	if err != nil {
		return nil, nil, err
	}
	data, err := a.Bytes()
	return a, data, err
}

func widened(narrow []byte, shape []int, widen func(byte) float16.Float16) (*ndarray.NDArray, error) {
	var table [math.MaxUint8 + 1]float16.Float16
	for b := range table {
		table[b] = widen(byte(b))
	}
	a, err := ndarray.New(ndarray.Float16, shape...)
	if err != nil {
		return nil, err
	}
	wide, err := ndarray.Data[float16.Float16](a)
	for i := range wide {
		wide[i] = table[narrow[i]]
	}
	return a, err
}

// rowMajor reorders elements that are stored with the first axis varying fastest.
func rowMajor(stored []byte, dtype ndarray.DType, shape []int) (*ndarray.NDArray, error) {
	a, data, err := newArray(dtype, shape)
	if err != nil {
		return nil, err
	}
	strides, stride := make([]int, len(shape)), dtype.Size()
	for axis, extent := range shape {
		strides[axis], stride = stride, stride*extent
	}
	index, from := make([]int, len(shape)), 0
	for element := range slices.Chunk(data, dtype.Size()) {
		copy(element, stored[from:])
		for axis := len(shape) - 1; axis >= 0; axis-- {
			from += strides[axis]
			if index[axis]++; index[axis] < shape[axis] {
				break
			}
			index[axis], from = 0, from-strides[axis]*shape[axis]
		}
	}
	return a, nil
}

// readers is how many reads run at once. Page faults bound one read; a few together reach the memory's speed.
func readers() int { return min(runtime.GOMAXPROCS(0), 4) }

// fillFromSection returns the fill function for data stored plainly at offset.
func fillFromSection(file io.ReaderAt, offset int64) func([]byte) error {
	const piece = 32 << 20
	return func(data []byte) error {
		var group errgroup.Group
		group.SetLimit(readers())
		for start := 0; start < len(data); start += piece {
			part := data[start:min(start+piece, len(data))]
			group.Go(func() error {
				_, err := io.ReadFull(io.NewSectionReader(file, offset+int64(start), int64(len(part))), part)
				return err
			})
		}
		return group.Wait()
	}
}

// writeElements writes a's data, little-endian like every machine that Trivet builds for.
func writeElements(w io.Writer, a *ndarray.NDArray) error {
	if err := a.Acquire(); err != nil {
		return err
	}
	defer a.Release()
	data, err := a.Bytes()
	if err == nil {
		_, err = w.Write(data)
	}
	return err
}

// cutShort says in which part of a file the end came too soon. Other errors pass through.
func cutShort(part string, err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("the file is cut short in its %s: %w", part, io.ErrUnexpectedEOF)
	}
	return err
}
