package main

import (
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/serialize"
)

func TestConvertBetweenEveryPairOfFormats(t *testing.T) {
	original := testenv.Testdata(t, "tvm", "v0.19.0", "f32_2x3.ndarray")
	want, err := os.ReadFile(original)
	require.NoError(t, err)
	formats := []string{"npy", "npz", "safetensors", "ndarray", "params"}
	for _, from := range formats {
		for _, to := range formats {
			in, out := filepath.Join(t.TempDir(), "f32_2x3."+from), filepath.Join(t.TempDir(), "f32_2x3."+to)
			succeed(t, "convert", original, in)
			assert.Equal(t, "wrote 1 array to "+out+"\n", succeed(t, "convert", in, out))

			report := decode[struct{ Arrays json.RawMessage }](t, succeed(t, "inspect", out, "--json"))
			assert.JSONEq(t, `[{"name": "f32_2x3", "dtype": "float32", "shape": [2, 3]}]`, string(report.Arrays))

			back := filepath.Join(t.TempDir(), "a name with spaces.NDARRAY")
			succeed(t, "convert", out, back)
			got, err := os.ReadFile(back)
			require.NoError(t, err)
			assert.Equal(t, want, got, "%s to %s", from, to)
		}
	}
}

func TestConvertParameters(t *testing.T) {
	in, out := testenv.Testdata(t, "tvm", "v0.26.0", "model.params"), filepath.Join(t.TempDir(), "model.safetensors")
	want, err := serialize.LoadArrays(in, serialize.WithTVMRelease("v0.26.0"))
	require.NoError(t, err)
	succeed(t, "convert", in, out, "--tvm", "v0.26.0")
	got, err := serialize.LoadArrays(out)
	require.NoError(t, err)
	assert.Equal(t, want, got)

	for name, array := range want {
		one := filepath.Join(t.TempDir(), "one.ndarray")
		succeed(t, "convert", out, one, "--array", name, "--tvm", "v0.19.0")
		got, err := serialize.LoadArray(one, serialize.WithTVMRelease("v0.19.0"))
		require.NoError(t, err)
		assert.Equal(t, array, got, name)
	}
}

func TestConvertSaysWhenATypeIsWidened(t *testing.T) {
	var warnings strings.Builder
	args := []string{"convert", testenv.Testdata(t, "tvm", "v0.26.0", "f8e4m3_4.ndarray"), filepath.Join(t.TempDir(), "x.npy")}
	require.Zero(t, execute(t.Context(), args, io.Discard, &warnings))
	assert.Contains(t, warnings.String(), `warning: array "f8e4m3_4" is float8_e4m3fn, and is written as float16`)
}

func TestARefusedConversionKeepsTheOldFile(t *testing.T) {
	t.Chdir(testenv.Testdata(t, "tvm"))
	dir := t.TempDir()
	old := filepath.Join(dir, "old.npy")
	succeed(t, "convert", "v0.19.0/i64_4.ndarray", old)
	want, err := os.ReadFile(old)
	require.NoError(t, err)
	for cause, args := range map[string][]string{
		"v0.19.0, with --tvm":      {"v0.26.0/bool_6.ndarray", old},
		"holds one array":          {"v0.19.0/model.params", old},
		"bfloat16":                 {"v0.19.0/bf16_3.ndarray", old},
		"missing":                  {"v0.19.0/lossy_f32x4.ndarray", old},
		`no array is named "i64"`:  {"v0.19.0/i64_4.ndarray", old, "--array", "i64"},
		"want a file of arrays":    {"v0.19.0/kernels.hsaco", old},
		"the file being converted": {old, old},
		"names no array format":    {old, filepath.Join(dir, "new.txt")},
		"it is a folder":           {old, dir},
		"convert IN OUT":           {old},
	} {
		assert.Contains(t, refuse(t, append([]string{"convert"}, args...)...), cause)
	}
	got, err := os.ReadFile(old)
	require.NoError(t, err)
	assert.Equal(t, want, got)
	left, err := os.ReadDir(dir)
	require.NoError(t, err)
	assert.Len(t, left, 1)
}
