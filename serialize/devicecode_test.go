package serialize

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

type deviceFixture struct {
	Format      string
	CodeFile    string   `json:"code_file"`
	MetaFile    string   `json:"meta_file"`
	StreamFile  string   `json:"stream_file"`
	StreamOrder []string `json:"stream_order"`
	Functions   map[string]struct {
		ArgTypes []string `json:"arg_types"`
		Tags     []string `json:"launch_param_tags"`
	}
	folder string
}

func (f deviceFixture) read(t testing.TB, name string) []byte {
	data, err := os.ReadFile(filepath.Join(f.folder, name))
	require.NoError(t, err)
	return data
}

func deviceFixtures(t testing.TB) (fixtures []deviceFixture) {
	for _, release := range []string{"v0.6.1", "v0.19.0", "v0.22.0", "v0.26.0"} {
		folder := testenv.Testdata(t, "tvm", release)
		var expected struct{ Modules []deviceFixture }
		require.NoError(t, json.Unmarshal(deviceFixture{folder: folder}.read(t, "expected.json"), &expected))
		require.Len(t, expected.Modules, 2)
		for _, fixture := range expected.Modules {
			fixture.folder = folder
			fixtures = append(fixtures, fixture)
		}
	}
	return fixtures
}

func TestDeviceCodeSavesBackAsTVMWroteIt(t *testing.T) {
	for _, f := range deviceFixtures(t) {
		t.Run(filepath.Base(f.folder)+"/"+f.Format, func(t *testing.T) {
			fromFile, err := ReadDeviceCodeFile(filepath.Join(f.folder, f.CodeFile), f.Format)
			require.NoError(t, err)
			source := bytes.NewBuffer(append(f.read(t, f.StreamFile), "next"...))
			fromStream, err := ReadDeviceCode(iotest.OneByteReader(source))
			require.NoError(t, err)
			require.Equal(t, "next", source.String())

			for _, d := range []*DeviceCode{fromFile, fromStream} {
				require.Len(t, d.Functions, len(f.StreamOrder))
				for i, function := range d.Functions {
					require.Equal(t, f.StreamOrder[i], function.Name)
					require.Equal(t, f.Functions[function.Name].ArgTypes, append([]string{}, function.ArgTypes...))
					require.Equal(t, f.Functions[function.Name].Tags, append([]string{}, function.LaunchTags...))
				}
				var stream bytes.Buffer
				require.NoError(t, d.Write(&stream))
				require.Equal(t, f.read(t, f.StreamFile), stream.Bytes())

				saved := deviceFixture{folder: t.TempDir()}
				require.NoError(t, d.WriteFile(filepath.Join(saved.folder, f.CodeFile)))
				require.Equal(t, f.read(t, f.CodeFile), saved.read(t, f.CodeFile))
				require.Equal(t, string(f.read(t, f.MetaFile)), string(saved.read(t, f.MetaFile)))
			}
		})
	}
}

func TestNewSidecarSuitsEveryRelease(t *testing.T) {
	d := &DeviceCode{Format: "ptx", Code: []byte("code"), Functions: []FunctionInfo{
		{Name: "a<b>&\"\n", ArgTypes: []string{"handle"}},
	}}
	require.Equal(t, strings.Join([]string{
		`{`,
		`  "tvm_version": "0.1.0", `,
		`  "func_info": {"a<b>&\"\n": {`,
		`      "name": "a<b>&\"\n", `,
		`      "arg_types": [`,
		`        "handle"`,
		`      ], `,
		`      "thread_axis_tags": []}}`,
		`}`,
	}, "\n"), string(d.sidecar()))
}

// A name or code as long as the first function's argument list is the one case that lengths do not settle.
func TestStreamVariantIsToldApart(t *testing.T) {
	for _, tags := range [][]int32{nil, {0, 0}, {1, 0}} {
		for count := range 3 {
			functions := []FunctionInfo{{Name: "fn", ArgTypes: []string{"handle", "int8x4"}, ArgExtraTags: tags}, {Name: "gn"}}
			d := &DeviceCode{Format: "ptx", Code: []byte("//"), Functions: append([]FunctionInfo(nil), functions[:count]...)}
			var stream bytes.Buffer
			require.NoError(t, d.Write(&stream))
			read, err := ReadDeviceCode(&stream)
			require.NoError(t, err)
			require.Equal(t, d.Functions, read.Functions)
			require.Equal(t, d.Code, read.Code)
		}
	}
}

func TestCutDeviceCodeIsRefused(t *testing.T) {
	for _, f := range deviceFixtures(t)[:6] {
		stream, sidecar := f.read(t, f.StreamFile), f.read(t, f.MetaFile)
		for cut := range min(len(stream), 700) {
			_, err := ReadDeviceCode(bytes.NewReader(stream[:cut]))
			require.ErrorContains(t, err, "cut short")
		}
		for cut := range sidecar {
			require.Error(t, (&DeviceCode{Code: stream}).parseSidecar(sidecar[:cut]))
		}
	}
}

func TestSidecarSavedOnWindows(t *testing.T) {
	for _, f := range deviceFixtures(t) {
		clean := string(f.read(t, f.MetaFile))
		d := &DeviceCode{Code: []byte("code")}
		require.NoError(t, d.parseSidecar([]byte("\ufeff"+strings.ReplaceAll(clean, "\n", "\r\n")+"\r\n")))
		require.Equal(t, clean, string(d.sidecar()))
	}
}

func TestBadSidecars(t *testing.T) {
	for text, want := range map[string]string{
		`{}`: `no object named "func_info"`,
		`{"func_info": {"a": {"name": "b", "arg_types": []}}}`:                                      "must be the same",
		`{"func_info": {"a": {"name": "a"}}}`:                                                       `no "arg_types"`,
		`{"func_info": {"a": {"name": "a", "arg_types": [], "arg_extra_tags": [0]}}}`:               "0 arguments but 1 extra tags",
		`{"func_info": {"a": {"name": "a", "arg_types": []}, "a": {"name": "a", "arg_types": []}}}`: "listed twice",
	} {
		require.ErrorContains(t, (&DeviceCode{Code: []byte("code")}).parseSidecar([]byte(text)), want)
	}
}

func TestSidecarPath(t *testing.T) {
	require.Equal(t, "a.b.tvm_meta.json", SidecarPath("a.b.hsaco"))
	require.Equal(t, "out.d/k.tvm_meta.json", SidecarPath("out.d/k"))
}

func FuzzDeviceCodeStream(f *testing.F) {
	for _, fixture := range deviceFixtures(f) {
		f.Add(fixture.read(f, fixture.StreamFile))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		source := bytes.NewReader(data)
		d, err := ReadDeviceCode(source)
		if err != nil {
			return
		}
		var saved bytes.Buffer
		require.NoError(t, d.Write(&saved))
		require.Equal(t, data[:len(data)-source.Len()], saved.Bytes())
	})
}

func FuzzSidecar(f *testing.F) {
	for _, fixture := range deviceFixtures(f) {
		f.Add(fixture.read(f, fixture.MetaFile))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		first, second := &DeviceCode{Code: []byte("code")}, &DeviceCode{Code: []byte("code")}
		if first.parseSidecar(text) == nil {
			require.NoError(t, second.parseSidecar(first.sidecar()))
			require.Equal(t, first.Functions, second.Functions)
		}
	})
}
