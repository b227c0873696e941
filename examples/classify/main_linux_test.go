package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/serialize"
)

func output(t *testing.T, environment []string, name string, args ...string) string {
	command := exec.CommandContext(t.Context(), name, args...)
	command.Env = environment
	text, err := command.CombinedOutput()
	require.NoError(t, err, "%s", text)
	return string(text)
}

func onnxRuntime(t *testing.T, model string, input *ndarray.NDArray) []float32 {
	const script = `import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
numpy.save(sys.argv[2], session.run(None, {"image": numpy.load(sys.argv[2])})[0])`
	path := filepath.Join(t.TempDir(), "array.npy")
	require.NoError(t, serialize.SaveArray(path, input))
	output(t, nil, testenv.Python(t, "onnxruntime"), "-c", script, model, path)
	array, err := serialize.LoadArray(path)
	require.NoError(t, err)
	logits, err := ndarray.Data[float32](array)
	require.NoError(t, err)
	return logits
}

// classify checks the logits against ONNX Runtime's, and returns those and what the program prints with no tools.
func classify(t *testing.T, model, labels, photograph string, targets ...string) (want []float32, printed string) {
	testenv.Program(t, "cc")
	dir := t.TempDir()
	program, path := filepath.Join(dir, "classify"), filepath.Join(dir, "model.trivet")
	fn, err := onnx.ReadFile(model)
	require.NoError(t, err)
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: targets}, fn)
	require.NoError(t, err)
	defer module.Close()
	require.NoError(t, module.SaveToFile(path, ""))

	c, err := open(path, labels, "")
	require.NoError(t, err)
	defer c.model.Close()
	input, err := c.input(photograph)
	require.NoError(t, err)
	got, err := c.logits(t.Context(), photograph)
	require.NoError(t, err)
	want = onnxRuntime(t, model, input)
	testenv.Close(t, want, got, testenv.Model)

	output(t, append(os.Environ(), "CGO_ENABLED=0"), testenv.Program(t, "go"), "build", "-o", program)
	return want, output(t, []string{"PATH="}, program, "-top=1", path, labels, photograph)
}

func TestSmallModel(t *testing.T) {
	labels, text := filepath.Join(t.TempDir(), "saved on Windows.txt"), "\ufeff"
	for class := range 10 {
		text += fmt.Sprintf("class %d\r\n", class)
	}
	require.NoError(t, os.WriteFile(labels, []byte(text), 0o600))
	root := strings.TrimSpace(output(t, nil, testenv.Program(t, "go"), "env", "GOROOT"))
	photograph := filepath.Join(root, "src", "image", "testdata", "video-001.jpeg")
	want, printed := classify(t, testenv.Testdata(t, "onnx", "resnet_tiny", "model.onnx"), labels, photograph, "cpu:native")
	assert.Contains(t, printed, fmt.Sprintf("%%  class %d\n", slices.Index(want, slices.Max(want))))
}

func TestResNet50(t *testing.T) {
	models := os.Getenv("TRIVET_MODELS")
	if models == "" {
		t.Skip("needs TRIVET_MODELS to name the folder that `bench/run export` wrote")
	}
	testenv.Program(t, "clang-19")
	testenv.NVRTC(t)
	in := func(name string) string { return filepath.Join(models, name) }
	_, printed := classify(t, in("resnet50.onnx"), in("imagenet-labels.txt"), in("photograph.jpg"), "cpu", "rocm:gfx942", "cuda:sm_90")
	t.Log(printed)
	assert.Contains(t, printed, "military uniform")
}
