package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

func bert(t *testing.T, elem ...string) string {
	return testenv.Testdata(t, "onnx", "bert_tiny", filepath.Join(elem...))
}

// compiled returns the path of a new module for this processor.
func compiled(t *testing.T, source string, flags ...string) string {
	t.Helper()
	testenv.Program(t, "cc")
	path := filepath.Join(t.TempDir(), "a model.trivet")
	assert.Contains(t, succeed(t, append([]string{"compile", source, "-o", path, "-t", "cpu:native"}, flags...)...), "wrote "+path+" for cpu:")
	return path
}

// matchONNXRuntime runs a command line that lacks only its --output.
func matchONNXRuntime(t *testing.T, folder string, args ...string) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "out.npz")
	assert.Empty(t, succeed(t, append(args, "--output", path)...))
	want, err := command.ReadArrays([]string{folder})
	require.NoError(t, err)
	got, err := serialize.LoadArrays(path)
	require.NoError(t, err)
	require.Len(t, got, len(want))
	for name := range want {
		testenv.CloseArrays(t, want[name], got[name], testenv.Model)
	}
}

func TestOneModuleRunsAtTwoSizesFromEveryFormOfInput(t *testing.T) {
	module := compiled(t, bert(t, "model.onnx"))
	matchONNXRuntime(t, bert(t, "outputs"), "run", bert(t, "model.onnx"), "-i", bert(t, "inputs"))

	t.Setenv("PATH", "")
	matchONNXRuntime(t, bert(t, "outputs_2"), "run", module, "-i", bert(t, "inputs_2"), "--threads", "1")
	inputs, err := command.ReadArrays([]string{bert(t, "inputs")})
	require.NoError(t, err)
	want := bert(t, "outputs")
	t.Chdir(filepath.Dir(module))
	require.NoError(t, serialize.SaveArrays("all.npz", inputs))
	matchONNXRuntime(t, want, "run", "a model.trivet", "--device", "cpu", "--input", "all.npz")

	require.NoError(t, serialize.SaveArray("n=2.npy", inputs["input_ids"]))
	delete(inputs, "input_ids")
	require.NoError(t, serialize.SaveArrays("rest.safetensors", inputs))
	matchONNXRuntime(t, want, "run", "a model.trivet", "-i", "input_ids=n=2.npy", "-i", "rest.safetensors")
}

func TestShapesAndConstantsAreCompiledIn(t *testing.T) {
	module := compiled(t, bert(t, "model.onnx"), "--constant", "token_type_ids="+bert(t, "inputs", "token_type_ids.npy"),
		"--constant", "attention_mask="+bert(t, "inputs", "attention_mask.npy"))
	matchONNXRuntime(t, bert(t, "outputs"), "run", module, "-i", bert(t, "inputs", "input_ids.npy"))

	printed := succeed(t, "inspect", bert(t, "model.onnx"), "--shape", "input_ids=?x5")
	assert.Regexp(t, `output +last_hidden_state +float32\[batch, 5, 64\]`, printed)
}

func TestCompilingTwiceGivesTheSameBytes(t *testing.T) {
	first := contentsOf(t, compiled(t, fileWith(t, "spec.json", softmaxSpec)))
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	dump := filepath.Join(t.TempDir(), "dump")
	onWindows := "\ufeff" + strings.ReplaceAll(softmaxSpec, ", ", ",\r\n") + "\r\n"
	assert.Equal(t, first, contentsOf(t, compiled(t, fileWith(t, "spec.json", onWindows), "--dump", dump)))
	dumped, err := os.ReadDir(dump)
	require.NoError(t, err)
	assert.NotEmpty(t, dumped)
}

func TestRunPrintsASummaryAndChecks(t *testing.T) {
	golden := testenv.Testdata(t, "v1", "model.trivet")
	ids, err := ndarray.FromSlice([]int64{0, 9, 2, 3, 1}, 5)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "ids.npy")
	require.NoError(t, serialize.SaveArray(path, ids))
	for _, device := range []string{"cpu", "rocm-emu"} {
		printed := succeed(t, "run", golden, "--function", "lookup", "-i", path, "-d", device)
		assert.Regexp(t, `^rows: float32\[5 4\]\n(?s:.*)min 0, mean 3.375, max 9.75 at element 7\n$`, printed)
	}
	testenv.Program(t, "cc")
	assert.Contains(t, succeed(t, "run", fileWith(t, "spec.json", softmaxSpec), "--check"), "the outputs match the interpreter's")
	assert.Contains(t, refuse(t, "run", bert(t, "model.onnx"), "-i", bert(t, "inputs"), "--check", "--tolerance", "1e-30", "-o", path+".npz"),
		"the first node that differs is")
}

func TestBench(t *testing.T) {
	type timing struct {
		Device   string
		Threads  int
		Runs     int
		MinMS    float64 `json:"min_ms"`
		MedianMS float64 `json:"median_ms"`
		Inputs   []struct{ Shape []int }
	}
	module := compiled(t, bert(t, "model.onnx"))
	got := decode[timing](t, succeed(t, "bench", module, "--shape", "input_ids=2x7", "--threads", "1", "--time", "1ms", "--json"))
	assert.Equal(t, "cpu", got.Device)
	assert.Equal(t, 1, got.Threads)
	assert.GreaterOrEqual(t, got.Runs, 5)
	assert.Positive(t, got.MinMS)
	assert.GreaterOrEqual(t, got.MedianMS, got.MinMS)
	assert.Equal(t, []int{2, 7}, got.Inputs[2].Shape, "the other inputs follow")

	// The model has 64 positions, and the usual length is 128.
	printed := succeed(t, "bench", module, "--time", "1ms", "--profile")
	assert.Regexp(t, `(?s)^kernel .*LayerNorm.*input_ids  int64\[1 64\].*\nmin .* ms, median`, printed)
}

func TestRefusalsNameTheCauseAndKeepTheOldModule(t *testing.T) {
	model, ids := bert(t, "model.onnx"), bert(t, "inputs", "input_ids.npy")
	module := compiled(t, model)
	old := contentsOf(t, module)
	image := testenv.Testdata(t, "onnx", "resnet_tiny", "inputs", "image.npy")
	for want, args := range map[string][]string{
		"as in -o model.trivet":              {"compile", model},
		"end its name in .trivet":            {"compile", model, "-o", model},
		"cannot write no/such.trivet":        {"compile", model, "-o", "no/such.trivet"},
		"absent.onnx: no such file":          {"compile", "absent.onnx", "-o", module},
		"cannot compile the Trivet module":   {"compile", module, "-o", module},
		`write "rocm:gfx942"`:                {"compile", model, "-o", module, "-t", "gfx942"},
		`unknown precision "f8"`:             {"compile", model, "-o", module, "--precision", "f8"},
		`did you mean "miopen"`:              {"compile", model, "-o", module, "--extern", "miopn"},
		`did you mean "input_ids"`:           {"compile", model, "-o", module, "--shape", "input_id=1x2"},
		"give it with --input input_ids=":    {"run", module},
		`there is no input "image"`:          {"run", module, "-i", image},
		"has dtype float32: want int64":      {"run", module, "--random", "-i", "input_ids=" + image},
		`as axis 0 of input "input_ids" is`:  {"run", module, "--random", "-i", ids, "-i", bert(t, "inputs_2", "attention_mask.npy")},
		`"input_ids" is given twice`:         {"run", module, "-i", ids, "-i", ids},
		"sequence = 65":                      {"run", module, "--random", "--shape", "input_ids=1x65"},
		"compile it with --target cuda":      {"run", module, "--random", "-d", "cuda:0"},
		"together are the device cpu":        {"run", module, "--random", "-d", "cpu:1"},
		"is compiled already":                {"run", module, "--check"},
		"names no array format":              {"run", module, "--random", "-o", module},
		"cannot run the file of arrays":      {"run", ids},
		"cut short or damaged: it has 5000":  {"run", fileWith(t, "cut.trivet", old[:5000])},
		"in no format that Trivet reads":     {"run", fileWith(t, "notes", "some text")},
		`does not fit input "input_ids"`:     {"bench", module, "--shape", "input_ids=3"},
		"--threads -1":                       {"bench", module, "--threads", "-1"},
		`has the functions ["dense" "lookup`: {"bench", testenv.Testdata(t, "v1", "model.trivet"), "-d", "cpu"},
	} {
		assert.Contains(t, refuse(t, args...), want)
	}
	assert.Equal(t, old, contentsOf(t, module))
}

func TestDevicesSaysWhatIsMissing(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("CC", "")
	printed := succeed(t, "devices")
	assert.Regexp(t, `(?m)^  cpu +cpu:\w+ .*threads$`, printed)
	assert.Regexp(t, `(?m)^  cuda(:0 +cuda:sm_| +none +\S)`, printed)
	assert.Regexp(t, `(?m)^  cpu +none: no C compiler found: install`, printed)
}
