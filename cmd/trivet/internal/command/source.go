package command

import (
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/opspec"
	"github.com/trivet/trivet/te"
)

// Bindings settles some of a model's inputs before it is compiled.
type Bindings struct {
	Shapes    map[string][]int // an extent of −1 stays as it is
	Constants map[string]*ndarray.NDArray
}

// Source is an ONNX model or an operator spec.
type Source struct {
	Funcs    []*te.Func
	Warnings []string
	actions  []*opspec.Action // of a spec, one for each function
}

// ReadSource reads the model or the spec at path.
func ReadSource(path string, bindings Bindings) (*Source, error) {
	switch kind, err := Identify(path); {
	case err != nil:
		return nil, err
	case kind == Model:
		return readModel(path, bindings)
	case kind != Spec:
		return nil, fmt.Errorf("cannot compile the %s %s: want an ONNX model or an operator spec", kind, path)
	case len(bindings.Shapes)+len(bindings.Constants) > 0:
		return nil, fmt.Errorf("%s is an operator spec, which states its own shapes: leave out --shape and --constant", path)
	}
	spec, err := opspec.ReadFile(path)
	if err != nil {
		return nil, err
	}
	source := &Source{Warnings: spec.Warnings, actions: spec.Actions}
	for _, action := range spec.Actions {
		source.Funcs = append(source.Funcs, action.Func)
	}
	return source, nil
}

func readModel(path string, bindings Bindings) (*Source, error) {
	var options []onnx.Option
	for _, name := range slices.Sorted(maps.Keys(bindings.Shapes)) {
		options = append(options, onnx.WithShape(name, bindings.Shapes[name]...))
	}
	for _, name := range slices.Sorted(maps.Keys(bindings.Constants)) {
		options = append(options, onnx.WithConstant(name, bindings.Constants[name]))
	}
	fn, err := onnx.ReadFile(path, options...)
	if err != nil {
		return nil, err
	}
	return &Source{Funcs: []*te.Func{fn}}, nil
}

// Func returns the named function, or the only one for "".
func (s *Source) Func(name string) (*te.Func, error) {
	var names []string
	for _, fn := range s.Funcs {
		if fn.Name() == name || name == "" && len(s.Funcs) == 1 {
			return fn, nil
		}
		names = append(names, fn.Name())
	}
	if name == "" {
		return nil, fmt.Errorf("the source has the functions %q: name one with --function", names)
	}
	return nil, fmt.Errorf("the source has no function %q%s: it has %q", name, suggest.Hint(name, names), names)
}

// IsExhaustive reports whether fn is from a spec that asks for a search of its schedules.
func (s *Source) IsExhaustive(fn *te.Func) bool {
	return slices.ContainsFunc(s.actions, func(a *opspec.Action) bool { return a.Func == fn && a.Exhaustive })
}

// SampleInputs returns inputs at which a spec's operator is defined, and none for a model.
func (s *Source) SampleInputs(fn *te.Func) (map[string]*ndarray.NDArray, error) {
	for _, action := range s.actions {
		if action.Func == fn {
			return action.RandomInputs()
		}
	}
	return nil, nil
}
