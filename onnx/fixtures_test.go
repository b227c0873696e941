package onnx_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/serialize"
)

var fixtures = []string{"bert_tiny", "mobilenet_tiny", "resnet_tiny", "vit_tiny", "yolo_tiny"}

func loadFolder(t *testing.T, folder string) map[string]*ndarray.NDArray {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(folder, "*.npy"))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	arrays := map[string]*ndarray.NDArray{}
	for _, path := range paths {
		arrays[strings.TrimSuffix(filepath.Base(path), ".npy")], err = serialize.LoadArray(path)
		require.NoError(t, err)
	}
	return arrays
}

func TestFixturesMatchONNXRuntime(t *testing.T) {
	t.Parallel()
	for i, name := range fixtures {
		t.Run(name, func(t *testing.T) {
			if i > 0 {
				testenv.Slow(t)
			}
			t.Parallel()
			folder := testenv.Testdata(t, "onnx", name)
			fn, err := onnx.ReadFile(filepath.Join(folder, "model.onnx"))
			require.NoError(t, err)
			sizes, err := filepath.Glob(filepath.Join(folder, "inputs*"))
			require.NoError(t, err)
			require.NotEmpty(t, sizes)
			for _, inputs := range sizes {
				got, err := fn.Eval(t.Context(), loadFolder(t, inputs))
				require.NoError(t, err)
				outputs := strings.Replace(filepath.Base(inputs), "inputs", "outputs", 1)
				for output, want := range loadFolder(t, filepath.Join(folder, outputs)) {
					testenv.CloseArrays(t, want, got[output], testenv.Model)
				}
			}
		})
	}
}
