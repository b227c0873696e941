package command

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/serialize"
)

// ReadSamples reads a file of arrays, or each such file in a folder.
func ReadSamples(path string) ([]compiler.Sample, error) {
	files, err := sampleFiles(path)
	if err != nil {
		return nil, err
	}
	samples := make([]compiler.Sample, len(files))
	for i, file := range files {
		samples[i].Name = file
		if samples[i].Inputs, err = serialize.LoadArrays(file); err != nil {
			return nil, err
		}
	}
	return samples, nil
}

func sampleFiles(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if name := entry.Name(); slices.Contains([]string{"npz", "npy", "safetensors"}, extension(name)) && !strings.HasPrefix(name, ".") {
			files = append(files, filepath.Join(path, name))
		}
	}
	if err == nil && len(files) == 0 {
		err = fmt.Errorf("the folder %s holds no .npz file: save each sample's inputs in one, under their names", path)
	}
	return files, err
}
