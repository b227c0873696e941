package serialize_test

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

type arrays = map[string]*ndarray.NDArray

var (
	arrayFormats = []serialize.ArrayFormat{serialize.NPY, serialize.NPZ, serialize.Safetensors, serialize.TVMTensor, serialize.TVMParams}
	recentTVM    = serialize.WithTVMRelease("v0.26.0")
)

func openBytes(data []byte, options ...serialize.ArrayOption) (*serialize.ArrayFile, error) {
	return serialize.OpenArrays(bytes.NewReader(data), int64(len(data)), options...)
}

func readBytes(data []byte) (arrays, error) {
	file, err := openBytes(data, recentTVM)
	if err != nil {
		return nil, err
	}
	return file.ReadAll()
}

func sampleFile(t testing.TB, format serialize.ArrayFormat) []byte {
	t.Helper()
	a, err := ndarray.FromSlice([]float32{1, 2, 3, 4, 5, 6}, 2, 3)
	require.NoError(t, err)
	var file bytes.Buffer
	require.NoError(t, serialize.WriteArrays(&file, format, arrays{"x": a}))
	return file.Bytes()
}

func npyFile(header, data string) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(header))), []byte(header+data))
}

func npyOf(descr, shape, data string) []byte {
	return npyFile(fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': %s}", descr, shape), data)
}

func safetensorsFile(header, data string) []byte {
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header+data...)
}

// zipOf stores data as one member, under whatever sizes the header claims.
func zipOf(t testing.TB, header zip.FileHeader, data []byte) []byte {
	t.Helper()
	var file bytes.Buffer
	archive := zip.NewWriter(&file)
	header.CompressedSize64 = uint64(len(data))
	member, err := archive.CreateRaw(&header)
	require.NoError(t, err)
	_, err = member.Write(data)
	require.NoError(t, err)
	require.NoError(t, archive.Close())
	return file.Bytes()
}

func patched(data []byte, offset int, word uint64) []byte {
	binary.LittleEndian.PutUint64(data[offset:], word)
	return data
}

func TestArraysSurviveEveryFormat(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		format := rapid.SampledFrom(arrayFormats).Draw(rt, "format")
		dtype := ndarray.DType(rapid.IntRange(int(ndarray.Bool), int(ndarray.Float64)).Draw(rt, "dtype"))
		want, err := ndarray.New(dtype, rapid.SliceOfN(rapid.IntRange(0, 4), 0, 4).Draw(rt, "shape")...)
		require.NoError(rt, err)
		element := rapid.Byte()
		if dtype == ndarray.Bool {
			element = rapid.ByteMax(1)
		}
		copy(bytesOf(t, want), rapid.SliceOfN(element, want.ByteSize(), want.ByteSize()).Draw(rt, "data"))
		name := rapid.SampledFrom([]string{"", "w", "a/b/", "../up", "\"q\"\n*/", "権重.npy", "x.pkl", "__MACOSX/a"}).Draw(rt, "name")

		var file bytes.Buffer
		err = serialize.WriteArrays(&file, format, arrays{name: want}, recentTVM)
		if dtype == ndarray.BFloat16 && (format == serialize.NPY || format == serialize.NPZ) {
			require.ErrorContains(rt, err, "NumPy has no bfloat16")
			return
		}
		require.NoError(rt, err)
		got, err := readBytes(file.Bytes())
		require.NoError(rt, err)
		if format == serialize.NPY || format == serialize.TVMTensor {
			name = ""
		}
		require.Equal(rt, arrays{name: want}, got)
	})
}

func TestACutFileIsRefusedOnOpening(t *testing.T) {
	for _, format := range arrayFormats {
		data := sampleFile(t, format)
		for length := range data {
			_, err := openBytes(data[:length])
			require.Error(t, err, "%s cut to %d of %d bytes", format, length, len(data))
		}
	}
}

func badArrayFiles(t testing.TB) map[string][]byte {
	const f32, huge = `{"x":{"dtype":"F32","shape":`, "4294967296, 4294967296"
	return map[string][]byte{
		"only 4 are stored":     npyOf("'<f4'", "(1000000000,)", "abcd"),
		"holds something more":  npyOf("'<f4'", "(1,)", "abcdefgh"),
		"is too large":          npyOf("'<f4'", "("+huge+")", ""),
		"want an extent":        npyOf("'<f4'", "(-1,)", ""),
		"has 33 axes":           npyOf("'<f4'", "("+strings.Repeat("1,", 33)+")", "abcd"),
		"array holds pickled":   npyOf("'|O'", "(1,)", "\x80\x04."),
		"records with fields":   npyOf("[('a', '<f4')]", "(1,)", "abcd"),
		`"<c8" is not support`:  npyOf("'<c8'", "(0,)", ""),
		"as it does bfloat16":   npyOf("'<V2'", "(1,)", "ab"),
		"want the keys":         npyFile("{'descr': '<f4'}", ""),
		"npy version 4.0":       []byte("\x93NUMPY\x04\x00\x00\x00"),
		"over the limit of 655": []byte("\x93NUMPY\x02\x00\xff\xff\xff\x7f"),

		"claims more bytes":     zipOf(t, zip.FileHeader{Name: "x.npy", Method: zip.Deflate, UncompressedSize64: 1 << 40}, []byte("x")),
		"expands past":          zipOf(t, zip.FileHeader{Name: "x.npy", Method: zip.Deflate, UncompressedSize64: 400 << 20}, make([]byte, 420<<10)),
		"checksum error":        zipOf(t, zip.FileHeader{Name: "x.npy", CRC32: 1, UncompressedSize64: 152}, sampleFile(t, serialize.NPY)),
		"file holds pickled":    zipOf(t, zip.FileHeader{Name: "model/data.pkl"}, nil),
		"which are never load":  []byte("\x80\x04\x95\x05\x00\x00\x00\x00\x00\x00\x00K\x01."),
		"git lfs pull":          []byte("version https://git-lfs.github.com/spec/v1\n"),
		"over the limit of 100": patched(safetensorsFile("{}", ""), 0, 1<<40),

		"its data ends at 4000000000": safetensorsFile(f32+`[1000000000],"data_offsets":[0,4000000000]}}`, "abcd"),
		"the limit is 2^48":           safetensorsFile(f32+`[`+huge+`],"data_offsets":[0,0]}}`, ""),
		"the data before it ends":     safetensorsFile(f32+`[1],"data_offsets":[0,4]},"y":{"dtype":"U8","shape":[4],"data_offsets":[0,4]}}`, "abcd"),
		"two arrays are named":        safetensorsFile(f32+`[0],"data_offsets":[0,0]},`+f32[1:]+`[0],"data_offsets":[0,0]}}`, ""),
		"follow the last array":       safetensorsFile("{}", "abcd"),
		"want a dtype":                safetensorsFile(`{"x":{}}`, ""),
		`"C64" is not supported`:      safetensorsFile(`{"x":{"dtype":"C64","shape":[0],"data_offsets":[0,0]}}`, ""),

		"only 24 are stored":        patched(sampleFile(t, serialize.TVMTensor), 32, 1<<28),
		"negative extent":           patched(sampleFile(t, serialize.TVMTensor), 32, 1<<63),
		"a length of 1073741824":    patched(sampleFile(t, serialize.TVMTensor), 48, 1<<30),
		"2147483647 axes":           patched(sampleFile(t, serialize.TVMTensor), 24, 1<<31-1),
		"a length of 1099511627776": patched(sampleFile(t, serialize.TVMParams), 16, 1<<40),
		"1 names but 0 tensors":     patched(sampleFile(t, serialize.TVMParams), 33, 0),
	}
}

func TestBadFilesAreRefusedWithoutAllocating(t *testing.T) {
	for message, data := range badArrayFiles(t) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := readBytes(data)
		runtime.ReadMemStats(&after)
		assert.ErrorContains(t, err, message)
		assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<20), message)
	}
}

func TestHeadersThatOtherWritersProduce(t *testing.T) {
	want, err := ndarray.FromSlice([]int16{1, 2}, 2)
	require.NoError(t, err)
	for _, header := range []string{
		"{'descr': '<i2', 'fortran_order': False, 'shape': (2L,), }  \n",
		`{"shape":(2),"fortran_order":True,"descr":"=i2"}`,
	} {
		got, err := readBytes(npyFile(header, "\x01\x00\x02\x00"))
		require.NoError(t, err)
		assert.Equal(t, want, got[""])
	}
	got, err := readBytes(npyOf("'|b1'", "(3,)", "\x00\x01\xff"))
	require.NoError(t, err)
	assert.Equal(t, []byte{0, 1, 1}, bytesOf(t, got[""]), "any byte but 0 is true")
}

func TestAFailedSaveKeepsTheOldFile(t *testing.T) {
	path, old := filepath.Join(t.TempDir(), "my weights.NPZ"), sampleFile(t, serialize.NPZ)
	require.NoError(t, os.WriteFile(path, old, 0o600))
	halves, err := ndarray.New(ndarray.BFloat16, 2)
	require.NoError(t, err)
	require.ErrorContains(t, serialize.SaveArrays(path, arrays{"h": halves}), `array "h": NumPy has no bfloat16`)
	require.ErrorContains(t, serialize.SaveArrays(path, arrays{"h": nil}), "nil")
	assert.Equal(t, old, contentsOf(t, path))

	assert.ErrorContains(t, serialize.SaveArrays(path+".npy", arrays{"a": halves, "b": halves}), "holds one array, not 2")
	assert.ErrorContains(t, serialize.SaveArray(path+".csv", halves), "names no array format")
}

func FuzzOpenArrays(f *testing.F) {
	for _, format := range arrayFormats {
		f.Add(sampleFile(f, format))
	}
	for _, data := range badArrayFiles(f) {
		if len(data) < 1<<10 {
			f.Add(data)
		}
	}
	f.Add(npyFile("{'descr': '>i2', 'fortran_order': True, 'shape': (2, 1, 2)}", "abcdefgh"))
	f.Add(contentsOf(f, testenv.Testdata(f, "tvm", "v0.26.0", "model.params")))
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := readBytes(data)
		if err != nil {
			return
		}
		var file bytes.Buffer
		require.NoError(t, serialize.WriteArrays(&file, serialize.TVMParams, first, recentTVM))
		second, err := readBytes(file.Bytes())
		require.NoError(t, err)
		require.Equal(t, first, second)
	})
}
