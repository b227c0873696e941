package onnx

import (
	"errors"
	"io/fs"
	"os"
	"slices"

	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/te"
)

// maxConfiguration is some ten times the largest that models have. Anything larger is another kind of file.
const maxConfiguration = 1 << 20

// withConfiguration keeps the files that say how to generate with the model at path, if it is a decoder. It does not read
// them: a fault in one is no reason to refuse the model.
func withConfiguration(fn *te.Func, path string) (*te.Func, error) {
	isCache := func(input *te.Tensor) bool { _, is := decoder.PresentOf(input.Name()); return is }
	if !slices.ContainsFunc(fn.Inputs(), isCache) {
		return fn, nil
	}
	texts := map[string]string{}
	for _, name := range []string{decoder.GenAIConfig, decoder.GenerationConfig, decoder.ModelConfig} {
		file := decoder.Beside(path, name)
		info, err := os.Stat(file)
		if errors.Is(err, fs.ErrNotExist) || err == nil && (!info.Mode().IsRegular() || info.Size() > maxConfiguration) {
			continue
		}
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		texts[name] = string(text)
	}
	return fn.WithMetadata(texts), nil
}
