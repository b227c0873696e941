// Package onnx imports ONNX models as tensor expressions, ready to be compiled or wrapped in more Go code.
//
// It reads opsets 7 to 29, and older ones wherever it knows an operator's older meaning. Symbolic input sizes
// stay symbolic, and the shape arithmetic in a graph becomes arithmetic on them. Everything that keeps a model
// from being imported is reported in one error, by node name.
//
// A model is untrusted data: a damaged or hostile file gives an error.
package onnx

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"
)

// Option changes how a model is imported.
type Option func(*settings)

type settings struct {
	shapes    map[string][]int
	constants map[string]*ndarray.NDArray
	supplied  suppliedOperators
}

// WithShape fixes the shape of an input. The symbolic sizes that it settles are fixed in the other inputs too.
// An extent of −1 stays as the model declares it.
func WithShape(input string, shape ...int) Option {
	return func(s *settings) { s.shapes[input] = slices.Clone(shape) }
}

// WithConstant replaces an input with a constant, which an input that names axes has to be.
// The array is not copied, and must not change afterwards. One with no axes suits any input of one element whose
// type can hold its value.
func WithConstant(input string, value *ndarray.NDArray) Option {
	return func(s *settings) { s.constants[input] = value }
}

// ReadFile imports the model at path as a function named "main", with the model's own names for its inputs and
// outputs. Weights in external data files are read from the model's folder, and from nowhere outside it,
// except that links may lead to the folder "blobs" that the model is itself a link into, as in Hugging Face's cache.
//
// A decoder's genai_config.json, generation_config.json and config.json go into its metadata, for package generate. They are
// beside it, or beside its folder if that is called "onnx".
func ReadFile(path string, options ...Option) (*te.Func, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("import ONNX model: %w", err)
	}
	defer file.Close()
	fn, err := importModel(file, proto.NewFolder(path), options)
	if err == nil {
		fn, err = withConfiguration(fn, path)
	}
	if err != nil {
		return nil, fmt.Errorf("import %s: %w", path, err)
	}
	return fn, nil
}

// Read is [ReadFile] for a model that holds all its weights.
func Read(r io.Reader, options ...Option) (*te.Func, error) {
	fn, err := importModel(r, nil, options)
	if err != nil {
		return nil, fmt.Errorf("import ONNX model: %w", err)
	}
	return fn, nil
}

// readAll holds a model's bytes just once, if r can tell how many there are.
func readAll(r io.Reader) ([]byte, error) {
	var size int64
	switch r := r.(type) {
	case fs.File:
		if info, err := r.Stat(); err == nil {
			size = info.Size()
		}
	case *bytes.Reader:
		size = int64(r.Len())
	}
	if size > proto.MaxFileSize {
		return nil, errTooLarge
	}
	data, err := hostmem.ReadAll(io.LimitReader(r, proto.MaxFileSize), int(size))
	if len(data) == proto.MaxFileSize {
		return nil, errTooLarge
	}
	return data, err
}

func importModel(r io.Reader, folder *proto.Folder, options []Option) (*te.Func, error) {
	data, err := readAll(r)
	if err != nil {
		return nil, err
	}
	model, err := proto.DecodeModel(data)
	if err != nil {
		return nil, err
	}
	return convertModel(model, folder, options)
}

func convertModel(model *proto.Model, folder *proto.Folder, options []Option) (*te.Func, error) {
	s := settings{shapes: map[string][]int{}, constants: map[string]*ndarray.NDArray{}, supplied: suppliedOperators{}}
	for _, option := range options {
		if option != nil {
			option(&s)
		}
	}
	fn, err := convertGraph(model, folder, s)
	if _, refused := errors.AsType[problems](err); refused && len(s.shapes) > 0 {
		if limits := exceededLimits(model, folder, s); limits != "" {
			err = fmt.Errorf("%s: %w", limits, err)
		}
	}
	return fn, err
}

// exceededLimits says which of the sizes that were fixed are too large. Only with symbols does the graph show its limits.
func exceededLimits(model *proto.Model, folder *proto.Folder, s settings) string {
	fixed, err := s.fixedSizes(model.Graph.Inputs)
	if err != nil {
		return ""
	}
	sizes := map[string]int{}
	for name, size := range fixed {
		sizes[name] = size.extent
	}
	symbolic, err := convertGraph(model, folder, settings{constants: s.constants, supplied: s.supplied})
	if err != nil {
		return ""
	}
	fn, _ := (*ir.Handle)(symbolic).Func()
	return interp.Limits(fn, sizes)
}

func convertGraph(model *proto.Model, folder *proto.Folder, s settings) (*te.Func, error) {
	im, err := newImporter(model, folder)
	if err != nil {
		return nil, err
	}
	im.supplied = s.supplied
	main := im.newScope(nil, model.Opsets, model.Graph.Nodes, model.Graph.Initializers)
	inputs, err := main.declareInputs(model.Graph, s)
	if err != nil {
		return nil, err
	}
	outputs := main.outputs(model.Graph.Outputs)
	if len(im.problems) > 0 {
		return nil, im.problems
	}
	fn := te.NewFunc("main", inputs, outputs...).Typical(typicalSizes(inputs)).WithMetadata(model.Metadata)
	return fn, fn.Err()
}
