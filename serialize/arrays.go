package serialize

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
)

// ArrayFormat is a kind of file that holds arrays. Its value is the usual file extension.
type ArrayFormat string

// The formats of array files. NPY and TVMTensor hold one array, with no name.
const (
	NPY         ArrayFormat = "npy"
	NPZ         ArrayFormat = "npz"
	Safetensors ArrayFormat = "safetensors"
	TVMTensor   ArrayFormat = "ndarray"
	TVMParams   ArrayFormat = "params"
)

var arrayFormats = []ArrayFormat{NPY, NPZ, Safetensors, TVMTensor, TVMParams}

func (f ArrayFormat) hasNames() bool { return f != NPY && f != TVMTensor }

const maxArrays = 1 << 18

var (
	// ErrNotArrays is the error of opening a file that is in none of the array formats.
	ErrNotArrays = errors.New("not a .npy, .npz, safetensors or TVM tensor or parameter file")

	errPickle        = errors.New("the file holds pickled Python objects, which are never loaded: save the arrays as .safetensors or .npz")
	errTooManyArrays = fmt.Errorf("the file has more arrays than the limit of %d", maxArrays)
)

// ArrayOption changes how arrays are read or written.
type ArrayOption func(*arrayOptions)

type arrayOptions struct{ tvmRelease string }

// WithTVMRelease names the TVM release, such as "v0.19.0", that wrote a file or is to read it.
// It is needed for bool and 8-bit floats, whose codes TVM has changed.
func WithTVMRelease(release string) ArrayOption {
	return func(o *arrayOptions) { o.tvmRelease = release }
}

func releaseFrom(options []ArrayOption) (tvmRelease, error) {
	var o arrayOptions
	for _, apply := range options {
		if apply != nil {
			apply(&o)
		}
	}
	return parseTVMRelease(o.tvmRelease)
}

// ArrayInfo describes an array as a file stores it.
type ArrayInfo struct {
	Name  string `json:"name"`
	DType string `json:"dtype"` // may name a type that ndarray lacks
	Shape []int  `json:"shape"`
}

// ArrayFile is a file whose headers have been checked, and whose arrays are read on request.
// It is safe for goroutines.
type ArrayFile struct {
	format ArrayFormat
	arrays []storedArray
	byName map[string]int
}

// OpenArrays reads the headers of the size bytes in r, telling the format from the contents.
// A file that is cut short or whose lengths do not add up is refused here, before any array is allocated.
func OpenArrays(r io.ReaderAt, size int64, options ...ArrayOption) (*ArrayFile, error) {
	release, err := releaseFrom(options)
	if err != nil {
		return nil, err
	}
	file := io.NewSectionReader(r, 0, max(size, 0))
	f := &ArrayFile{byName: map[string]int{}}
	if f.format, err = sniffArrayFormat(file); err != nil {
		return nil, err
	}
	switch f.format {
	case NPY:
		f.arrays, err = indexNPY(file)
	case NPZ:
		f.arrays, err = indexNPZ(file)
	case Safetensors:
		f.arrays, err = indexSafetensors(file)
	case TVMTensor, TVMParams:
		f.arrays, err = indexTVM(file, f.format, release)
	}
	if err != nil {
		return nil, err
	}
	for i, array := range f.arrays {
		if _, repeated := f.byName[array.name]; repeated {
			return nil, fmt.Errorf("two arrays are named %q", array.name)
		}
		f.byName[array.name] = i
	}
	return f, nil
}

func sniffArrayFormat(file io.ReaderAt) (ArrayFormat, error) {
	var start [9]byte
	n, err := file.ReadAt(start[:], 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	text, word := string(start[:n]), binary.LittleEndian.Uint64(start[:])
	switch {
	case strings.HasPrefix(text, npyMagic):
		return NPY, nil
	case word == tvmTensorMagic:
		return TVMTensor, nil
	case word == tvmParamsMagic:
		return TVMParams, nil
	case start[8] == '{' && start[7] == 0: // no magic: a length, then JSON
		return Safetensors, nil
	case strings.HasPrefix(text, "PK\x03\x04"), strings.HasPrefix(text, "PK\x05\x06"):
		return NPZ, nil
	case start[0] == 0x80 && start[1] >= 2 && start[1] <= 5: // a pickle's protocol number
		return "", errPickle
	case text == "version h":
		return "", fmt.Errorf("%w: it looks like a Git LFS pointer, so run git lfs pull", ErrNotArrays)
	}
	return "", ErrNotArrays
}

// Format returns the file's format.
func (f *ArrayFile) Format() ArrayFormat { return f.format }

// Arrays describes the arrays, in the order of their data.
func (f *ArrayFile) Arrays() []ArrayInfo {
	infos := make([]ArrayInfo, len(f.arrays))
	for i, array := range f.arrays {
		infos[i] = ArrayInfo{Name: array.name, DType: array.element.name, Shape: slices.Clone(array.shape)}
	}
	return infos
}

// Read returns the named array, row-major and in this machine's byte order. The array does not refer to
// the file. Eight-bit floats become float16, which holds them exactly.
func (f *ArrayFile) Read(name string) (*ndarray.NDArray, error) {
	i, ok := f.byName[name]
	if !ok {
		return nil, fmt.Errorf("no array is named %q%s", name, suggest.Hint(name, slices.Sorted(maps.Keys(f.byName))))
	}
	a, err := f.arrays[i].read()
	return a, aboutArray(name, err)
}

// ReadAll returns every array by name.
func (f *ArrayFile) ReadAll() (map[string]*ndarray.NDArray, error) {
	for _, array := range f.arrays {
		if err := array.element.unreadable; err != nil {
			return nil, aboutArray(array.name, err)
		}
	}
	read := make([]*ndarray.NDArray, len(f.arrays))
	var group errgroup.Group
	group.SetLimit(readers())
	for i, array := range f.arrays {
		group.Go(func() (err error) {
			read[i], err = f.Read(array.name)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	arrays := make(map[string]*ndarray.NDArray, len(read))
	for name, i := range f.byName {
		arrays[name] = read[i]
	}
	return arrays, nil
}

type namedArray struct {
	name  string
	array *ndarray.NDArray
}

// WriteArrays writes arrays that are on the CPU to w. The same arrays always give the same bytes.
// A format that has no names takes exactly one array.
func WriteArrays(w io.Writer, format ArrayFormat, arrays map[string]*ndarray.NDArray, options ...ArrayOption) error {
	release, err := releaseFrom(options)
	if err != nil {
		return err
	}
	if !format.hasNames() && len(arrays) != 1 {
		return fmt.Errorf("a .%s file holds one array, not %d: use .npz, .safetensors or .params", format, len(arrays))
	}
	if len(arrays) > maxArrays {
		return errTooManyArrays
	}
	sorted := make([]namedArray, 0, len(arrays))
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		if _, err := arrays[name].Bytes(); err != nil {
			return aboutArray(name, err)
		}
		sorted = append(sorted, namedArray{name, arrays[name]})
	}
	switch format {
	case NPY:
		return writeNPY(w, sorted[0].array)
	case NPZ:
		return writeNPZ(w, sorted)
	case Safetensors:
		return writeSafetensors(w, sorted)
	case TVMTensor:
		return writeTVMTensor(w, sorted[0].array, release)
	case TVMParams:
		return writeTVMParams(w, sorted, release)
	}
	return fmt.Errorf("unknown array format %q: want one of %v", format, arrayFormats)
}

// aboutArray puts an array's name, if it has one, in front of err.
func aboutArray(name string, err error) error {
	if err == nil || name == "" {
		return err
	}
	return fmt.Errorf("array %q: %w", name, err)
}
