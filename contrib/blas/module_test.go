//go:build linux

package blas_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/contrib/blas"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/te"
)

func TestOneBERTModuleAtTwoSizes(t *testing.T) {
	testenv.Program(t, "cc")
	folder, path := testenv.Testdata(t, "onnx", "bert_tiny"), filepath.Join(t.TempDir(), "bert.trivet")
	fn, err := onnx.ReadFile(filepath.Join(folder, "model.onnx"))
	require.NoError(t, err)
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}, Externs: []te.Library{blas.Library()}}, fn)
	require.NoError(t, err)
	defer module.Close()
	require.NoError(t, module.SaveToFile(path, ""))

	calls, original := 0, registry.Lookup(matMul)
	require.NoError(t, registry.Override(matMul, func(a, b, c *ndarray.NDArray) error {
		calls++
		_, err := original.Call(a, b, c)
		return err
	}))
	defer func() { require.NoError(t, registry.Override(matMul, original)) }()
	model, err := trivet.Open(path)
	require.NoError(t, err)
	defer model.Close()

	load := func(subfolder string, tensors []*te.Tensor) map[string]*ndarray.NDArray {
		arrays := map[string]*ndarray.NDArray{}
		for _, tensor := range tensors {
			arrays[tensor.Name()], err = serialize.LoadArray(filepath.Join(folder, subfolder, tensor.Name()+".npy"))
			require.NoError(t, err)
		}
		return arrays
	}
	for _, size := range []string{"", "_2"} {
		got, err := model.Run(t.Context(), load("inputs"+size, fn.Inputs()))
		require.NoError(t, err)
		for name, want := range load("outputs"+size, fn.Outputs()) {
			testenv.CloseArrays(t, want, got[name], testenv.Model)
		}
	}
	assert.Equal(t, 2*13, calls, "every dense layer")
}

func TestALibraryNeedsATargetOfItsKind(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Dims(2, 2)...)
	options := compiler.Options{Targets: []string{"cuda:sm_90"}, Externs: []te.Library{blas.Library()}}
	_, err := compiler.Build(t.Context(), options, te.NewFunc("f", []*te.Tensor{x}, x.Named("y")))
	assert.ErrorContains(t, err, "the extern library blas runs on cpu, and no target does")
}
