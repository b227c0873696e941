package serialize

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/ndarray"
)

// LoadArrays reads every array in a file of any [ArrayFormat]. In a format that has no names,
// the array is named after the file: "x" for "data/x.npy".
func LoadArrays(path string, options ...ArrayOption) (map[string]*ndarray.NDArray, error) {
	return withArrayFile(path, options, func(f *ArrayFile) (map[string]*ndarray.NDArray, error) {
		arrays, err := f.ReadAll()
		if err != nil || f.format.hasNames() {
			return arrays, err
		}
		return map[string]*ndarray.NDArray{fileStem(path): arrays[""]}, nil
	})
}

// LoadArray reads a file of any [ArrayFormat] that holds exactly one array.
func LoadArray(path string, options ...ArrayOption) (*ndarray.NDArray, error) {
	return withArrayFile(path, options, func(f *ArrayFile) (*ndarray.NDArray, error) {
		if len(f.arrays) != 1 {
			return nil, fmt.Errorf("the file holds %d arrays, not one", len(f.arrays))
		}
		return f.Read(f.arrays[0].name)
	})
}

func withArrayFile[T any](path string, options []ArrayOption, use func(*ArrayFile) (T, error)) (result T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return result, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return result, err
	}
	var f *ArrayFile
	if !info.Mode().IsRegular() {
		err = errors.New("not a regular file")
	} else if f, err = OpenArrays(file, info.Size(), options...); err == nil {
		result, err = use(f)
	}
	if err != nil {
		err = fmt.Errorf("read %s: %w", path, err)
	}
	return result, err
}

// SaveArrays writes arrays in the [ArrayFormat] that path's extension names.
// If it fails, a file already there is left whole.
func SaveArrays(path string, arrays map[string]*ndarray.NDArray, options ...ArrayOption) error {
	format := ArrayFormat(strings.ToLower(strings.TrimPrefix(filepath.Ext(path), ".")))
	if !slices.Contains(arrayFormats, format) {
		return fmt.Errorf("write %s: the extension names no array format: want .npy, .npz, .safetensors, .ndarray or .params", path)
	}
	return atomicfile.Write(path, func(w io.Writer) error { return WriteArrays(w, format, arrays, options...) })
}

// SaveArray is [SaveArrays] for one array, which is named after the file.
func SaveArray(path string, a *ndarray.NDArray, options ...ArrayOption) error {
	return SaveArrays(path, map[string]*ndarray.NDArray{fileStem(path): a}, options...)
}

func fileStem(path string) string { return strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)) }
