package main

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// described has the fields of inspect --json that programs may count on.
type described struct {
	Kind        string
	Functions   []struct{ Name string }
	Needs       []string
	Targets     []struct{ Name string }
	CodeObjects []struct {
		Target  string
		Kernels []map[string]any
	} `json:"code_objects"`
}

func TestInspectAModule(t *testing.T) {
	path := testenv.Testdata(t, "v1", "model.trivet")
	got := decode[described](t, succeed(t, "inspect", path, "--json"))
	assert.Equal(t, []struct{ Name string }{{"dense"}, {"lookup"}, {"outside"}}, got.Functions)
	assert.Equal(t, []string{"golden.copy"}, got.Needs)
	assert.Len(t, got.Targets, 6)
	require.NotEmpty(t, got.CodeObjects)
	assert.Equal(t, "gfx942", got.CodeObjects[0].Target)
	for _, field := range []string{"name", "kernarg_size", "lds_size", "vgprs", "vgpr_spills"} {
		assert.Contains(t, got.CodeObjects[0].Kernels[0], field)
	}
	assert.Regexp(t, `(?s)input +x +float32\[n, 48\].*Needs\n  golden.copy\n.*cuda:sm_90`, succeed(t, "inspect", path))
	assert.Regexp(t, `(?s)trivet_run_v1.*__global__`, succeed(t, "inspect", path, "--source"))
}

// samples has a file of each format, and the kind that inspect should call it.
var samples = map[string]string{
	"v1/host.trivet":                    "Trivet module",
	"v1/kernels.cpu":                    "Trivet module",
	"onnx/resnet_tiny/model.onnx":       "ONNX model",
	"amdgpu/a-gfx942-v5.hsaco":          "AMD code object",
	"amdgpu/ccob3.hipfb":                "offload bundle",
	"amdgpu/host-ccob.so":               "host binary with HIP kernels",
	"tvm/v0.19.0/kernels.bin":           "TVM module stream",
	"tvm/v0.19.0/kernels_cuda.bin":      "TVM module stream",
	"tvm/v0.19.0/kernels.tvm_meta.json": "TVM sidecar",
	"tvm/v0.19.0/model.params":          "params file",
	"tvm/v0.19.0/f32_2x3.ndarray":       "ndarray file",

	"../compiler/internal/tune/testdata/v1.json": "file of tuning records",
	"onnx/resnet_tiny/inputs/image.npy":          "npy file",
	"../runtime/tvmlib/testdata/v0.19.0/llvm.so": "TVM library",
}

func TestInspectKnowsAFileByItsContents(t *testing.T) {
	for name, kind := range samples {
		data := contentsOf(t, testenv.Testdata(t, name))
		for _, as := range []string{filepath.Base(name), "download"} {
			assert.Equal(t, kind, decode[described](t, succeed(t, "inspect", fileWith(t, as, data), "--json")).Kind, "%s as %s", name, as)
		}
	}
}

func TestInspectListsSidecarsAndTuningRecords(t *testing.T) {
	for _, release := range []string{"v0.19.0", "v0.22.0", "v0.26.0"} {
		code := decode[described](t, succeed(t, "inspect", testenv.Testdata(t, "tvm", release, "kernels.hsaco"), "--json"))
		sidecar := decode[described](t, succeed(t, "inspect", testenv.Testdata(t, "tvm", release, "kernels.tvm_meta.json"), "--json"))
		assert.NotEmpty(t, sidecar.Functions)
		assert.Equal(t, code.Functions, sidecar.Functions)
	}
	const sorted = "\ufeff{\r\n" + `"records": [{}, {"kernel": "k", "note": "y", "target": "cuda:sm_90", "time_ns": 1500}], "trivet_tuning": 1}`
	records := fileWith(t, "tuning.json", sorted)
	assert.Regexp(t, `(?s)ignored 1 of 2.*y +cuda:sm_90 .*1.5µs`, succeed(t, "inspect", records))
	assert.Contains(t, succeed(t, "inspect", records, "--json"), `"kernel": "k"`)
	assert.Contains(t, refuse(t, "precompile", records), "cannot precompile the file of tuning records")
}

func TestInspectRefusesACutFileByName(t *testing.T) {
	for name := range samples {
		data := contentsOf(t, testenv.Testdata(t, name))
		for _, size := range []int{0, 7, len(data) / 2, len(bytes.TrimSpace(data)) - 1} {
			path := fileWith(t, filepath.Base(name), data[:size])
			assert.Contains(t, refuse(t, "inspect", path), path)
		}
	}
}

// Opening reads one target, but inspecting reads them all.
func TestInspectFindsAChangedByteInAnyPartOfAModule(t *testing.T) {
	testenv.Slow(t)
	data := contentsOf(t, testenv.Testdata(t, "v1", "model.trivet"))
	path := filepath.Join(t.TempDir(), "changed.trivet")
	for at := 32; at < len(data); at += 997 {
		changed := slices.Clone(data)
		changed[at] ^= 0x10
		require.NoError(t, os.WriteFile(path, changed, 0o666))
		require.Contains(t, refuse(t, "inspect", path), "damaged", "byte %d", at)
	}
}

// FuzzInspect reaches every reader as a user's file does. Whatever it holds, a name must not drive the terminal.
func FuzzInspect(f *testing.F) {
	f.Add([]byte(softmaxSpec))
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		data, err := os.ReadFile(testenv.Testdata(f, name))
		require.NoError(f, err)
		if len(data) < 1<<16 {
			f.Add(data)
		}
	}
	path := filepath.Join(f.TempDir(), "file")
	f.Fuzz(func(t *testing.T, data []byte) {
		require.NoError(t, os.WriteFile(path, data, 0o666))
		var printed strings.Builder
		execute(t.Context(), []string{"inspect", path}, &printed, &printed)
		require.NotEmpty(t, printed.String())
		require.NotRegexp(t, "[\x00-\x08\x0b-\x1f\x7f]", printed.String())
	})
}
