package main

import (
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

func resnet(t *testing.T, elem ...string) string {
	return testenv.Testdata(t, "onnx", "resnet_tiny", filepath.Join(elem...))
}

func valuesIn(t *testing.T, path string) (values []float64, shape []int) {
	t.Helper()
	array, err := serialize.LoadArray(path)
	require.NoError(t, err)
	wide, err := array.Cast(ndarray.Float64)
	require.NoError(t, err)
	values, err = ndarray.Data[float64](wide)
	require.NoError(t, err)
	return values, array.Shape()
}

func npzWith(t *testing.T, arrays map[string]*ndarray.NDArray) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "sample.npz")
	require.NoError(t, serialize.SaveArrays(path, arrays))
	return path
}

func TestTheReportedErrorIsTheModules(t *testing.T) {
	testenv.Slow(t)
	testenv.Program(t, "cc")
	image, shape := valuesIn(t, resnet(t, "inputs", "image.npy"))
	one := npzWith(t, map[string]*ndarray.NDArray{"image": tetest.Array(ndarray.Float32, shape, image...)})
	module, logits := filepath.Join(t.TempDir(), "m.trivet"), filepath.Join(t.TempDir(), "logits.npy")
	compile := []string{"compile", resnet(t, "model.onnx"), "-o", module, "-t", "cpu:native", "--quantize", "int8", "--calibrate"}
	report := regexp.MustCompile(`output "logits": error against float32 over 1 sample: (\S+)% RMS`).FindStringSubmatch(succeed(t, append(compile, one)...))
	require.NotNil(t, report)
	reported, err := strconv.ParseFloat(report[1], 64)
	require.NoError(t, err)

	succeed(t, "run", module, "-i", one, "-o", logits)
	got, _ := valuesIn(t, logits)
	want, _ := valuesIn(t, resnet(t, "outputs", "logits.npy"))
	assert.InEpsilon(t, 100*floats.Distance(want, got, 2)/floats.Norm(want, 2), reported, 0.01)

	// A folder, with litter, and with two batches in one array that was saved under no name.
	first, folder := contentsOf(t, module), filepath.Dir(one)
	shape[0] *= 2
	stacked := map[string]*ndarray.NDArray{"arr_0": tetest.Array(ndarray.Float32, shape, slices.Concat(image, image)...)}
	require.NoError(t, serialize.SaveArrays(filepath.Join(folder, "two.NPZ"), stacked))
	for _, litter := range []string{"._two.npz", "notes.txt"} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, litter), []byte("litter"), 0o666))
	}
	assert.Contains(t, succeed(t, append(compile, folder)...), "over 3 samples: "+report[1])
	assert.Equal(t, first, contentsOf(t, module))
}

func TestQuantizeSaysWhatItLacks(t *testing.T) {
	testenv.Program(t, "cc")
	image, shape := valuesIn(t, resnet(t, "inputs", "image.npy"))
	good := tetest.Array(ndarray.Float32, shape, image...)
	image[0] = math.NaN()
	sample := func(arrays map[string]*ndarray.NDArray) []string {
		return []string{"--quantize", "int8", "--calibrate", npzWith(t, arrays)}
	}
	module := filepath.Join(t.TempDir(), "m.trivet")
	for want, flags := range map[string][]string{
		"convolutions need the ranges of their inputs: give some real inputs with --calibrate": {"--quantize", "int8"},
		`"int3" for --quantize: want int8, int4 or fp8`:                                        {"--quantize", "int3"},
		"choose int8, int4 or fp8 with --quantize":                                             {"--calibrate", resnet(t, "inputs")},
		"holds no .npz file":                     {"--quantize", "int8", "--calibrate", t.TempDir()},
		"no such file":                           {"--quantize", "int8", "--calibrate", "absent.npz"},
		"--calibrate has an empty path":          {"--quantize", "int8", "--calibrate", ""},
		`sample.npz: there is no input "labels"`: sample(map[string]*ndarray.NDArray{"image": good, "labels": good}),
		`sample.npz: it puts NaN in "image"`:     sample(map[string]*ndarray.NDArray{"image": tetest.Array(ndarray.Float32, shape, image...)}),
		`input "image" has dtype float64`:        sample(map[string]*ndarray.NDArray{"image": tetest.Array(ndarray.Float64, shape, image...)}),
	} {
		assert.Contains(t, refuse(t, append([]string{"compile", resnet(t, "model.onnx"), "-o", module, "-q", "-t", "cpu:native"}, flags...)...), want)
		assert.NoFileExists(t, module)
	}
	assert.Contains(t, refuse(t, "run", bert(t, "model.onnx"), "--quantize", "int8", "--check"), "--tolerance 0.1")
	assert.Contains(t, refuse(t, "compile", bert(t, "model.onnx"), "-o", module, "--quantize", "int8", "--calibrate", bert(t, "inputs")),
		`attention_mask.npy: input "input_ids" is missing`)
}

func TestQuantizeWarnsOfWhatItLeaves(t *testing.T) {
	testenv.Program(t, "cc")
	for source, want := range map[string]string{
		testenv.Testdata(t, "onnx", "vit_tiny", "model.onnx"):                  "warning: convolutions stay in floats (1, with ",
		testenv.Testdata(t, "onnx", "quantised", "int4_blocked", "model.onnx"): "warning: --quantize changes nothing",
	} {
		var stdout, stderr strings.Builder
		require.Zero(t, execute(t.Context(), []string{"run", source, "--random", "-q", "--quantize", "int8"}, &stdout, &stderr), &stderr)
		assert.Contains(t, stderr.String(), want)
	}
}
