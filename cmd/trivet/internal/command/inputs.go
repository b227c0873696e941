package command

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/scalar"
	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/serialize"
)

// ReadArrays reads arrays by name. Each argument is NAME=FILE, NAME=NUMBER, a file of named arrays, or a folder of
// .npy files.
func ReadArrays(arguments []string) (map[string]*ndarray.NDArray, error) {
	all := map[string]*ndarray.NDArray{}
	for _, argument := range arguments {
		arrays, err := readArgument(argument)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(arrays)) {
			if all[name] != nil {
				return nil, fmt.Errorf("%q is given twice, the second time by %s", name, argument)
			}
			all[name] = arrays[name]
		}
	}
	return all, nil
}

func readArgument(argument string) (map[string]*ndarray.NDArray, error) {
	info, err := os.Stat(argument)
	switch {
	case err == nil && info.IsDir():
		return readFolder(argument)
	case err == nil || !strings.Contains(argument, "="):
		return serialize.LoadArrays(argument)
	}
	name, path := splitAtFile(argument)
	array, err := serialize.LoadArray(path)
	if errors.Is(err, fs.ErrNotExist) {
		at := strings.LastIndexByte(argument, '=')
		if value, err := scalar.Parse(argument[at+1:]); err == nil {
			return map[string]*ndarray.NDArray{argument[:at]: value}, nil
		}
		err = fmt.Errorf("%w: want NAME=FILE, or one value, as in NAME=16000, NAME=0.5 or NAME=true", err)
	}
	return map[string]*ndarray.NDArray{name: array}, err
}

// splitAtFile splits NAME=FILE, either of which may hold an equals sign.
func splitAtFile(argument string) (name, path string) {
	for i := range argument {
		if argument[i] != '=' {
			continue
		}
		if _, err := os.Stat(argument[i+1:]); err == nil {
			return argument[:i], argument[i+1:]
		}
	}
	name, path, _ = strings.Cut(argument, "=")
	return name, path
}

func readFolder(folder string) (map[string]*ndarray.NDArray, error) {
	entries, err := os.ReadDir(folder)
	var files []string
	for _, entry := range entries {
		if extension(entry.Name()) == "npy" && !strings.HasPrefix(entry.Name(), ".") {
			files = append(files, filepath.Join(folder, entry.Name()))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("the folder %s holds no .npy file", folder)
	}
	if err != nil {
		return nil, err
	}
	return ReadArrays(files)
}

// Inputs says where a function's inputs come from.
type Inputs struct {
	Given map[string]*ndarray.NDArray
	// MakeUp fills the rest: with Samples where it has them, and otherwise with floats from −1 to 1 or with ones,
	// which suit token ids and masks alike.
	MakeUp  bool
	Samples map[string]*ndarray.NDArray
	// Shapes are those of the inputs that are made up. A size that nothing decides has its typical value.
	Shapes map[string][]int
}

// Arrange returns an array for each of params.
func (in Inputs) Arrange(params []plan.Param) ([]*ndarray.NDArray, error) {
	names := make([]string, len(params))
	for i, param := range params {
		names[i] = param.Name
	}
	for _, name := range slices.Concat(slices.Sorted(maps.Keys(in.Given)), slices.Sorted(maps.Keys(in.Shapes))) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no input %q%s: the inputs are %q", name, suggest.Hint(name, names), names)
		}
	}
	in.Given = maps.Clone(in.Given)
	for _, param := range params {
		if given := in.Given[param.Name]; given != nil {
			fitted, err := scalar.Fit(given, param.DType, len(param.Shape))
			if err != nil {
				return nil, fmt.Errorf("input %q: %w", param.Name, err)
			}
			in.Given[param.Name] = fitted
		}
	}
	sizes, err := in.sizes(params)
	if err != nil {
		return nil, err
	}
	arrays, problems := make([]*ndarray.NDArray, len(params)), make([]error, len(params))
	random := rand.New(rand.NewPCG(1, 1))
	for i, param := range params {
		switch {
		case in.Given[param.Name] != nil:
			arrays[i] = in.Given[param.Name]
		case !in.MakeUp:
			problems[i] = fmt.Errorf("input %q, %s, is missing: give it with --input %s=FILE.npy", param.Name, param.Type(), printable(param.Name))
		case in.Samples[param.Name] != nil:
			arrays[i] = in.Samples[param.Name]
		default:
			if arrays[i], err = makeUp(param, sizes, random); err != nil {
				return nil, fmt.Errorf("input %q: %w", param.Name, err)
			}
		}
	}
	return arrays, errors.Join(problems...)
}

// sizes returns the symbolic sizes that the given arrays and shapes decide.
func (in Inputs) sizes(params []plan.Param) (map[string]int, error) {
	sizes := map[string]int{}
	for _, param := range params {
		if given := in.Given[param.Name]; given != nil && given.Rank() == len(param.Shape) {
			for axis, dim := range param.Shape {
				if dim.Name != "" {
					sizes[dim.Name] = given.Dim(axis)
				}
			}
		}
	}
	for _, param := range params {
		shape, chosen := in.Shapes[param.Name]
		if chosen && len(shape) != len(param.Shape) {
			return nil, fmt.Errorf("the shape %v does not fit input %q, %s", shape, param.Name, param.Type())
		}
		for axis, extent := range shape {
			dim := param.Shape[axis]
			settled, known := sizes[dim.Name]
			switch {
			case extent < 0:
			case dim.Name == "" && extent != dim.Size:
				return nil, fmt.Errorf("the shape %v does not fit input %q, %s", shape, param.Name, param.Type())
			case known && extent != settled:
				return nil, fmt.Errorf("the shape %v of input %q makes %s %d, and it is %d elsewhere", shape, param.Name, dim.Name, extent, settled)
			case dim.Name != "":
				sizes[dim.Name] = extent
			}
		}
	}
	return sizes, nil
}

func makeUp(param plan.Param, sizes map[string]int, random *rand.Rand) (*ndarray.NDArray, error) {
	shape := make([]int, len(param.Shape))
	for axis, dim := range param.Shape {
		shape[axis] = dim.Size
		if size, ok := sizes[dim.Name]; ok {
			shape[axis] = size
		}
	}
	if param.DType.IsFloat() {
		return filled(param.DType, shape, func() float32 { return 2*random.Float32() - 1 })
	}
	return filled(param.DType, shape, func() uint8 { return 1 })
}

func filled[T ndarray.Element](dtype ndarray.DType, shape []int, next func() T) (*ndarray.NDArray, error) {
	array, err := ndarray.New(ndarray.DTypeOf[T](), shape...)
	if err != nil {
		return nil, err
	}
	values, err := ndarray.Data[T](array)
	for i := range values {
		values[i] = next()
	}
	if err != nil || array.DType() == dtype {
		return array, err
	}
	return array.Cast(dtype)
}
