package serialize_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/x448/float16"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

type expectedTensor struct {
	File, Name, DType string
	Shape             []int
	Values            json.RawMessage
	DataHex           string `json:"data_hex"`
}

func (want expectedTensor) isFloat8() bool { return strings.Contains(want.DType, "float8") }

func (want expectedTensor) check(t *testing.T, got *ndarray.NDArray) {
	t.Helper()
	assert.Equal(t, want.Shape, got.Shape())
	if !want.isFloat8() {
		assert.Equal(t, want.DType, got.DType().String())
		assert.Equal(t, want.DataHex, hex.EncodeToString(bytesOf(t, got)))
		return
	}
	var values []float32
	require.NoError(t, json.Unmarshal(want.Values, &values))
	halves, err := ndarray.Data[float16.Float16](got)
	require.NoError(t, err)
	for i, value := range values {
		assert.Equal(t, value, halves[i].Float32())
	}
}

func bytesOf(t testing.TB, a *ndarray.NDArray) []byte {
	t.Helper()
	data, err := a.Bytes()
	require.NoError(t, err)
	return data
}

func contentsOf(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

func TestTensorsThatTVMWrote(t *testing.T) {
	for _, release := range []string{"v0.6.1", "v0.19.0", "v0.22.0", "v0.26.0"} {
		dir, option := testenv.Testdata(t, "tvm", release), serialize.WithTVMRelease(release)
		var expected struct {
			Tensors, Lossy []expectedTensor
			Params         []struct {
				File    string
				Entries []expectedTensor
			}
		}
		require.NoError(t, json.Unmarshal(contentsOf(t, filepath.Join(dir, "expected.json")), &expected))
		require.NotEmpty(t, expected.Tensors)

		for _, want := range expected.Tensors {
			t.Run(release+"/"+want.File, func(t *testing.T) {
				path := filepath.Join(dir, want.File)
				got, err := serialize.LoadArray(path, option)
				require.NoError(t, err)
				want.check(t, got)
				if !want.isFloat8() {
					var rewritten bytes.Buffer
					require.NoError(t, serialize.WriteArrays(&rewritten, serialize.TVMTensor, arrays{"": got}, option))
					assert.Equal(t, contentsOf(t, path), rewritten.Bytes())
				}
			})
		}
		for _, params := range expected.Params {
			t.Run(release+"/"+params.File, func(t *testing.T) {
				file, err := openBytes(contentsOf(t, filepath.Join(dir, params.File)), option)
				require.NoError(t, err)
				require.Len(t, file.Arrays(), len(params.Entries))
				for i, want := range params.Entries {
					assert.Equal(t, serialize.ArrayInfo{Name: want.Name, DType: want.DType, Shape: want.Shape}, file.Arrays()[i])
					got, err := file.Read(want.Name)
					require.NoError(t, err)
					want.check(t, got)
				}
			})
		}
		for _, lossy := range expected.Lossy {
			_, err := serialize.LoadArray(filepath.Join(dir, lossy.File), option)
			assert.ErrorIs(t, err, serialize.ErrDataMissing, "%s/%s", release, lossy.File)
		}
	}
}

func TestAChangedCodeIsNeverGuessed(t *testing.T) {
	for _, file := range []string{"v0.19.0/f8e4m3_4.ndarray", "v0.26.0/bool_6.ndarray", "v0.26.0/model.params"} {
		_, err := serialize.LoadArrays(testenv.Testdata(t, "tvm", file))
		assert.ErrorIs(t, err, serialize.ErrNeedTVMRelease, file)
	}
	for _, file := range []string{"v0.19.0/bool_6.ndarray", "v0.26.0/f8e4m3_4.ndarray", "v0.19.0/model.params"} {
		_, err := serialize.LoadArrays(testenv.Testdata(t, "tvm", file))
		assert.NoError(t, err, "%s has only one meaning", file)
	}
	mask, err := ndarray.FromSlice([]bool{true}, 1)
	require.NoError(t, err)
	assert.ErrorIs(t, serialize.SaveArray(filepath.Join(t.TempDir(), "mask.params"), mask), serialize.ErrNeedTVMRelease)
}

func TestReleaseSpellings(t *testing.T) {
	path := testenv.Testdata(t, "tvm", "v0.26.0", "bool_6.ndarray")
	for release, want := range map[string]ndarray.DType{
		"0.19": ndarray.Float16, "V0.14.dev273": ndarray.Float16, "v0.20.0": ndarray.Float16,
		"v0.21.0": ndarray.Bool, "0.27.0.post1": ndarray.Bool, "v1.0.0": ndarray.Bool,
	} {
		for _, typed := range []string{release, " " + release} {
			got, err := serialize.LoadArray(path, serialize.WithTVMRelease(typed))
			require.NoError(t, err)
			assert.Equal(t, want, got.DType(), typed)
		}
	}
	for _, release := range []string{"latest", "19", "v0.x", "0.0"} {
		_, err := serialize.LoadArray(path, serialize.WithTVMRelease(release))
		assert.ErrorContains(t, err, "not a TVM release")
	}
}
