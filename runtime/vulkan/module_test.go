package vulkan

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/shadermap"
	"github.com/trivet/trivet/internal/testing/gputest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/serialize"
)

// tvmKernel returns one of v0.19.0's.
func tvmKernel(t *testing.T, name string) (serialize.FunctionInfo, Shader) {
	code := must(serialize.ReadDeviceCode(bytes.NewReader(fixture(t, "v0.19.0", "kernels.bin"))))
	shaders := must(shadermap.Parse(code.Code))
	return code.Functions[slices.IndexFunc(code.Functions, func(f serialize.FunctionInfo) bool { return f.Name == name })],
		Shader(shaders[slices.IndexFunc(shaders, func(s shadermap.Shader) bool { return s.Name == name })])
}

func TestAShaderMustAgreeWithItsFunction(t *testing.T) {
	type function = serialize.FunctionInfo
	for _, c := range []struct {
		kernel, message string
		change          func(*function, *Shader)
	}{
		{"myadd_kernel", "has no shader", func(f *function, _ *Shader) { f.Name = "other" }},
		{"myadd_kernel", "entry point", func(f *function, s *Shader) { f.Name, s.Name = "other", "other" }},
		{"myadd_kernel", "binding 1 of set 0", func(f *function, _ *Shader) { f.ArgTypes = f.ArgTypes[:1] }},
		{"myadd_kernel", "takes 2 buffers", func(_ *function, s *Shader) { s.Flags = shiftShader().Flags }},
		{"myadd_kernel", "tensor map", func(f *function, _ *Shader) { f.ArgExtraTags = []int32{0, 1} }},
		{"myadd_kernel", "does not end with a function", func(_ *function, s *Shader) { s.Words = s.Words[:len(s.Words)-1] }},
		{"myadd_kernel", "damaged", func(_ *function, s *Shader) { s.Words[headerWords] = opCapability }},
		{"myadd_kernel", "not SPIR-V", func(_ *function, s *Shader) { s.Words[0] = 0 }},
		{"myadd_kernel", "SPIR-V 1.7", func(_ *function, s *Shader) { s.Words[1] = 0x10700 }},
		{"affine_kernel", "takes 3 scalars", func(f *function, _ *Shader) { f.ArgTypes = f.ArgTypes[:4] }},
		{"affine_kernel", "argument 2 is not of type int32", func(f *function, _ *Shader) { f.ArgTypes[2] = "int32" }},
		{"affine_kernel", "argument 4 is not of type int64", func(f *function, _ *Shader) { f.ArgTypes[4] = "int64" }},
		{"affine_kernel", "has push constants", func(_ *function, s *Shader) { s.Flags = 1 }},
		{"many_kernel", "binding 2 of set 0", func(_ *function, s *Shader) { s.Flags = 0 }},
		{"shift", "48 bytes of push constants", func(f *function, _ *Shader) { f.ArgTypes = f.ArgTypes[:4] }},
		{"shift", "only handles and int64", func(f *function, _ *Shader) { f.ArgTypes = []string{"float32"} }},
	} {
		f, shader := gputest.Shift, shiftShader()
		if c.kernel != f.Name {
			f, shader = tvmKernel(t, c.kernel)
		}
		c.change(&f, &shader)
		_, err := NewModule([]function{f}, []Shader{shader})
		require.ErrorContains(t, err, c.message)
	}
}

// Before v0.8, TVM put scalars in slots of 4 bytes. No fixture has them, so this moves those of a later release.
func TestScalarsGoWhereTheShaderWantsThem(t *testing.T) {
	device := testenv.Vulkan(t)
	f, shader := tvmKernel(t, "affine_kernel")
	moved := 0
	for at := headerWords; at < len(shader.Words); at += int(shader.Words[at] >> lengthShift) {
		if words := shader.Words[at:]; words[0] == 5<<lengthShift|opMemberDecorate && words[3] == decorationOffset && words[4] > 0 {
			words[4] /= 2
			moved++
		}
	}
	require.Equal(t, 2, moved)
	module := must(NewModule([]serialize.FunctionInfo{f}, []Shader{shader}))
	defer module.Close()
	values := gputest.Upload(t, device, []float32{1, 2, 3})
	gputest.Call(t, module, f.Name, values, values, 10.0, 0.5, 2, 1, 64)
	require.Equal(t, []float32{10.5, 20.5, 3}, gputest.Download[float32](t, values))
}

// A lone function of one argument and a name of one letter looks most like a table with extra tags.
func TestStreamVariantIsToldApart(t *testing.T) {
	for _, tags := range [][]int32{nil, {0}} {
		for _, name := range []string{"f", string(bytes.Repeat([]byte("f"), 256))} {
			code := &serialize.DeviceCode{
				Format: "vulkan", Functions: []serialize.FunctionInfo{{Name: name, ArgTypes: []string{"handle"}, ArgExtraTags: tags}},
				Code: shadermap.File([]shadermap.Shader{{Name: name, Words: []uint32{shadermap.SPIRVMagic}}}),
			}
			var stream bytes.Buffer
			require.NoError(t, code.Write(&stream))
			read, err := serialize.ReadDeviceCode(&stream)
			require.NoError(t, err)
			require.Equal(t, code.Functions, read.Functions)
			require.Equal(t, code.Code, read.Code)
		}
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	for _, release := range releases {
		stream := fixture(t, release, "kernels.bin")
		for cut := 0; cut < len(stream); cut += 1 + cut/100 {
			_, err := runtime.LoadBinary("vulkan", bytes.NewReader(stream[:cut]))
			require.Error(t, err, "%s cut at %d", release, cut)
		}
	}
	path := filepath.Join(t.TempDir(), "kernels.vulkan")
	require.NoError(t, os.WriteFile(path, fixture(t, "v0.6.1", "kernels.vulkan"), 0o600))
	_, err := runtime.LoadFile(path, "")
	require.ErrorContains(t, err, "function table beside them")

	require.NoError(t, os.WriteFile(serialize.SidecarPath(path), fixture(t, "v0.6.1", "kernels.tvm_meta.json"), 0o600))
	require.NoError(t, os.WriteFile(path, shiftCode, 0o600))
	_, err = runtime.LoadFile(path, "")
	require.ErrorContains(t, err, "not bare SPIR-V")
}

func FuzzLoadBinary(f *testing.F) {
	for _, release := range releases {
		f.Add(fixture(f, release, "kernels.bin"))
	}
	f.Add(streamOf(f, shiftModule(f, shiftShader())))
	f.Fuzz(func(t *testing.T, stream []byte) {
		source := bytes.NewReader(stream)
		module, err := runtime.LoadBinary("vulkan", source)
		if err != nil {
			return
		}
		defer module.Close()
		require.Equal(t, stream[:len(stream)-source.Len()], streamOf(t, module))
	})
}
