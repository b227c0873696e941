package command

import (
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/dustin/go-humanize/english"

	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

// ConvertOptions chooses the arrays to convert, all by default, and the TVM release that both files belong to.
type ConvertOptions struct {
	Names      []string
	TVMRelease string
}

// Conversion is what Convert wrote.
type Conversion struct {
	Path     string
	Arrays   int
	Warnings []string
}

// Print writes one line.
func (c *Conversion) Print(w io.Writer) error {
	_, err := fmt.Fprintf(w, "wrote %s to %s\n", english.Plural(c.Arrays, "array", ""), c.Path)
	return err
}

// Convert writes the arrays of the file from in the format that the extension of to names.
func Convert(from, to string, options ConvertOptions) (*Conversion, error) {
	if kind, err := Identify(from); err != nil {
		return nil, err
	} else if kind != Arrays {
		return nil, fmt.Errorf("cannot convert the %s %s: want a %s", kind, from, Arrays)
	}
	file, err := os.Open(from)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if existing, err := os.Stat(to); err == nil && os.SameFile(info, existing) {
		return nil, fmt.Errorf("cannot write %s: it is the file being converted", to)
	}
	release := serialize.WithTVMRelease(options.TVMRelease)
	stored, err := serialize.OpenArrays(file, info.Size(), release)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", from, err)
	}
	arrays, warnings, err := readChosen(stored, from, options.Names)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", from, err)
	}
	return &Conversion{Path: to, Arrays: len(arrays), Warnings: warnings}, serialize.SaveArrays(to, arrays, release)
}

func readChosen(stored *serialize.ArrayFile, path string, chosen []string) (arrays map[string]*ndarray.NDArray, warnings []string, err error) {
	infos, named := stored.Arrays(), namedArrays(stored, path)
	names := make([]string, len(named))
	for i, info := range named {
		names[i] = info.Name
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return nil, nil, fmt.Errorf("no array is named %q%s", name, suggest.Hint(name, names))
		}
	}
	arrays = map[string]*ndarray.NDArray{}
	for i, name := range names {
		if len(chosen) > 0 && !slices.Contains(chosen, name) {
			continue
		}
		if arrays[name], err = stored.Read(infos[i].Name); err != nil {
			return nil, nil, err
		}
		if dtype := arrays[name].DType(); dtype.String() != infos[i].DType {
			warnings = append(warnings, fmt.Sprintf("array %q is %s, and is written as %s with the same values", name, infos[i].DType, dtype))
		}
	}
	return arrays, warnings, nil
}

// namedArrays names an array after its file if the format has no names, as --input does.
func namedArrays(stored *serialize.ArrayFile, path string) []Array {
	arrays := stored.Arrays()
	if format := stored.Format(); format == serialize.NPY || format == serialize.TVMTensor {
		arrays[0].Name = stem(path)
	}
	return arrays
}
