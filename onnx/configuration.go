package onnx

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/te"
)

// maxConfiguration is some ten times the largest that models have. Anything larger is another kind of file.
const maxConfiguration = 1 << 20

// withConfiguration keeps the files that say how to generate with the model at path, if it is a decoder. It does not parse
// them: a fault in one is no reason to refuse the model.
func withConfiguration(fn *te.Func, path string) (*te.Func, error) {
	isCache := func(input *te.Tensor) bool { _, is := decoder.PresentOf(input.Name()); return is }
	if !slices.ContainsFunc(fn.Inputs(), isCache) {
		return fn, nil
	}
	texts := map[string]string{}
	for _, name := range []string{decoder.GenAIConfig, decoder.GenerationConfig, decoder.ModelConfig} {
		file := decoder.Beside(path, name)
		if !belongsTo(path, file) {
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

// belongsTo reports whether a file is small and regular, and no link to elsewhere than the model is. Such a link could copy any
// of the user's files into a module.
func belongsTo(model, file string) bool {
	info, err := os.Stat(file)
	if err != nil || !info.Mode().IsRegular() || info.Size() > maxConfiguration {
		return false
	}
	if _, err := os.Readlink(file); err != nil {
		return true
	}
	folderOf := func(path string) fs.FileInfo {
		target, _ := filepath.EvalSymlinks(path) // both have been opened
		folder, _ := os.Stat(filepath.Dir(target))
		return folder
	}
	return os.SameFile(folderOf(model), folderOf(file))
}
