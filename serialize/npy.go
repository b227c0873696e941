package serialize

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/ndarray"
)

const (
	npyMagic     = "\x93NUMPY"
	npyAlignment = 64
	// NumPy itself refuses headers over 10,000 bytes unless told to trust the file.
	maxNPYHeader = 1 << 16
)

// npyTypes are NumPy's type strings without their byte order.
var npyTypes = map[ndarray.DType]string{
	ndarray.Bool: "b1",
	ndarray.Int8: "i1", ndarray.Int16: "i2", ndarray.Int32: "i4", ndarray.Int64: "i8",
	ndarray.Uint8: "u1", ndarray.Uint16: "u2", ndarray.Uint32: "u4", ndarray.Uint64: "u8",
	ndarray.Float16: "f2", ndarray.Float32: "f4", ndarray.Float64: "f8",
}

func indexNPY(file *io.SectionReader) ([]storedArray, error) {
	array, dataOffset, err := readNPYHeader(file, file.Size())
	if err != nil {
		return nil, err
	}
	array.fill = fillFromSection(file, dataOffset)
	return []storedArray{array}, nil
}

// readNPYHeader reads up to the data of a .npy file of the given size, and says where that is.
func readNPYHeader(r io.Reader, size int64) (array storedArray, dataOffset int64, err error) {
	var start [len(npyMagic) + 2]byte
	if _, err := io.ReadFull(r, start[:]); err != nil {
		return array, 0, cutShort("npy header", err)
	}
	if string(start[:len(npyMagic)]) != npyMagic {
		return array, 0, errors.New("not a .npy file")
	}
	major, minor := start[len(npyMagic)], start[len(npyMagic)+1]
	if major < 1 || major > 3 || minor != 0 {
		return array, 0, fmt.Errorf("npy version %d.%d is unknown: want 1.0, 2.0 or 3.0", major, minor)
	}
	var lengthField [4]byte
	width := min(2*int(major), len(lengthField))
	if _, err := io.ReadFull(r, lengthField[:width]); err != nil {
		return array, 0, cutShort("npy header", err)
	}
	length := int64(binary.LittleEndian.Uint32(lengthField[:]))
	dataOffset = int64(len(start)+width) + length
	if length > maxNPYHeader {
		return array, 0, fmt.Errorf("npy header of %d bytes is over the limit of %d", length, maxNPYHeader)
	}
	if dataOffset > size {
		return array, 0, cutShort("npy header", io.ErrUnexpectedEOF)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return array, 0, cutShort("npy header", err)
	}
	header, err := parseNPYHeader(string(text))
	if err != nil {
		return array, 0, err
	}
	array = storedArray{shape: header.shape, columnMajor: header.fortranOrder}
	if array.element, array.bigEndian, err = parseNPYType(header.descr); err != nil {
		return array, 0, err
	}
	if err := array.checkSize(size - dataOffset); err != nil {
		return array, 0, err
	}
	return array, dataOffset, nil
}

func parseNPYType(descr string) (element elementType, bigEndian bool, err error) {
	code := strings.TrimLeft(descr, "<>=|")
	for dtype, known := range npyTypes {
		if code == known {
			return nativeElement(dtype), strings.HasPrefix(descr, ">"), nil
		}
	}
	switch {
	case strings.HasPrefix(code, "O"):
		err = errors.New("the array holds pickled Python objects, which are never loaded: save numbers instead")
	case code == "V2":
		err = errors.New("NumPy stored the elements as 2 untyped bytes, as it does bfloat16: save float32, or use safetensors")
	default:
		err = fmt.Errorf("NumPy dtype %q is not supported: want bool, an integer, or a float of up to 64 bits", descr)
	}
	return element, false, err
}

// npyHeaderBytes returns what numpy.save writes before the data of a.
func npyHeaderBytes(a *ndarray.NDArray) ([]byte, error) {
	code, ok := npyTypes[a.DType()]
	if !ok {
		return nil, fmt.Errorf("NumPy has no %v: cast to float32, or save as .safetensors", a.DType())
	}
	order := "<"
	if a.DType().Size() == 1 {
		order = "|"
	}
	extents := make([]string, len(a.Shape()))
	for i, extent := range a.Shape() {
		extents[i] = strconv.Itoa(extent)
	}
	tuple := strings.Join(extents, ", ")
	if len(extents) == 1 {
		tuple += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, code, tuple)
	header := append([]byte(npyMagic), 1, 0)
	used := len(header) + 2 + len(text) + 1
	text += strings.Repeat(" ", -used&(npyAlignment-1)) + "\n"
	return slices.Concat(binary.LittleEndian.AppendUint16(header, uint16(len(text))), []byte(text)), nil
}

func writeNPY(w io.Writer, a *ndarray.NDArray) error {
	header, err := npyHeaderBytes(a)
	if err != nil {
		return err
	}
	if _, err := w.Write(header); err != nil {
		return err
	}
	return writeElements(w, a)
}
