package convtest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/te"
)

// Model compiles the functions, and opens them until the test ends.
func Model(t testing.TB, options compiler.Options, fn *te.Func) *trivet.Model {
	module, err := compiler.Build(t.Context(), options, fn)
	require.NoError(t, err)
	model, err := trivet.FromModule(module)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

// ResNet checks a small ResNet against ONNX Runtime in float32 and float16, with its convolutions in the library.
func ResNet(t *testing.T, library te.Library, target string) {
	folder := testenv.Testdata(t, "onnx", "resnet_tiny")
	fn, err := onnx.ReadFile(filepath.Join(folder, "model.onnx"))
	require.NoError(t, err)
	inputs, err := serialize.LoadArrays(filepath.Join(folder, "inputs", "image.npy"))
	require.NoError(t, err)
	want, err := serialize.LoadArray(filepath.Join(folder, "outputs", "logits.npy"))
	require.NoError(t, err)
	for precision, tolerance := range map[string]testenv.Tolerance{"f32": testenv.Model, "f16": testenv.BFloat16} {
		t.Run(precision, func(t *testing.T) {
			counting, taken := library, map[string]int{}
			counting.Conv2D = func(x, w *te.Tensor, p te.Conv2DParams) *te.Tensor {
				y := library.Conv2D(x, w, p)
				taken[y.DType().String()]++
				return y
			}
			model := Model(t, compiler.Options{Targets: []string{target}, Precision: precision, Externs: []te.Library{counting}}, fn)
			require.Equal(t, map[string]int{"float" + precision[1:]: 15}, taken)
			for range 3 { // a GPU captures its graphs after the first run
				got, err := model.Run(t.Context(), inputs)
				require.NoError(t, err)
				testenv.CloseArrays(t, want, got["logits"], tolerance)
			}
		})
	}
}
