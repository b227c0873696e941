package tests

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

func glob(t *testing.T, elem ...string) []string {
	paths, err := filepath.Glob(filepath.Join(elem...))
	require.NoError(t, err)
	require.NotEmpty(t, paths, elem)
	return paths
}

func arraysIn(t *testing.T, folder string) trial.Arrays {
	arrays := trial.Arrays{}
	for _, path := range glob(t, folder, "*.npy") {
		array, err := serialize.LoadArray(path)
		require.NoError(t, err)
		arrays[strings.TrimSuffix(filepath.Base(path), ".npy")] = array
	}
	return arrays
}

// model returns a network with ONNX Runtime's outputs at each of its sizes.
func model(t *testing.T, name string, tolerance testenv.Tolerance) subject {
	folder := testenv.Testdata(t, "onnx", name)
	imported, err := onnx.ReadFile(filepath.Join(folder, "model.onnx"))
	require.NoError(t, err)
	s := subject{fn: te.NewFunc(name, imported.Inputs(), imported.Outputs()...)}
	for _, inputs := range glob(t, folder, "inputs*") {
		outputs := filepath.Join(folder, strings.Replace(filepath.Base(inputs), "inputs", "outputs", 1))
		s.calls = append(s.calls, trial.Call{Inputs: arraysIn(t, inputs), Want: arraysIn(t, outputs), Tolerance: tolerance})
	}
	return s
}

// checkModels tries every network, or else the two that hold every family of kernels: the rest take long to compile.
func (b backend) checkModels(t *testing.T, every bool, options compiler.Options, tolerance testenv.Tolerance) {
	names := []string{"bert_tiny", "resnet_tiny"}
	if every && !testing.Short() {
		names = append(names, "mobilenet_tiny", "vit_tiny", "yolo_tiny")
	}
	var subjects []subject
	for _, name := range shareOf(b, names) {
		subjects = append(subjects, model(t, name, tolerance))
	}
	b.checkAll(t, options, subjects...)
}

func TestModels(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) {
		isNative := b.device == "cpu" && b.name != "portable"
		b.checkModels(t, isNative || b.isRealGPU() || b.isEmulatedGPU(), compiler.Options{}, testenv.Model)
	})
}

func TestModelsInHalfPrecision(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) {
		if b.vendor() == "cpu" {
			t.Skip("CPU code is always float32")
		}
		b.checkModels(t, b.isRealGPU(), compiler.Options{Precision: "f16"}, testenv.BFloat16)
	})
}
