package codeobject

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

const flagsOffset = 48

func TestVersions(t *testing.T) {
	data := fixture(t, "a-gfx906-v4.hsaco")
	data[elf.EI_ABIVERSION] = 0
	_, err := Read(data)
	assert.ErrorContains(t, err, "code object v2")
	data[elf.EI_ABIVERSION] = 5
	_, err = Read(data)
	assert.ErrorContains(t, err, "code object v7")

	// No current compiler emits v3, which differs from v4 in its flags.
	data[elf.EI_ABIVERSION] = 1
	binary.LittleEndian.PutUint32(data[flagsOffset:], 0x22f)
	object, err := Parse(data)
	require.NoError(t, err)
	assert.Equal(t, 3, object.Version)
	assert.Equal(t, "gfx906:sramecc+:xnack-", object.Target.String())
}

func TestUnknownProcessorIsNamedByTheMetadata(t *testing.T) {
	data := fixture(t, "a-gfx1100-v5.hsaco")
	data[flagsOffset] = 0xf0
	object, err := Parse(data)
	require.NoError(t, err)
	assert.Equal(t, "gfx1100", object.Target.String())
}

func TestCutFilesAreRefused(t *testing.T) {
	for _, name := range fixtureNames(t) {
		data := fixture(t, name)
		for cut := len(data) - 1; cut >= 0; cut -= 1 + cut/64 {
			_, err := Read(data[:cut])
			require.Error(t, err, "%s cut at %d", name, cut)
		}
	}
}

func TestBundlesOfEveryKindInARow(t *testing.T) {
	v2 := fixture(t, "ccob2.hipfb")
	zstdV1 := slices.Concat([]byte("CCOB\x01\x00\x01\x00"), v2[12:])
	var section []byte
	var offsets []int
	for _, bundle := range [][]byte{zstdV1, fixture(t, "ccob1-zlib.hipfb"), v2, fixture(t, "plain.hipfb"), fixture(t, "ccob3.hipfb")} {
		section = append(section, make([]byte, -len(section)&4095)...)
		offsets = append(offsets, len(section))
		section = append(section, bundle...)
	}
	fat, err := Read(append(section, "the rest of a larger file"...))
	require.NoError(t, err)
	require.Len(t, fat.Bundles, len(offsets))
	for i, bundle := range fat.Bundles {
		assert.Equal(t, offsets[i], bundle.Offset)
	}
	assert.Equal(t, []string{"gfx11-generic", "gfx1100", "gfx90a", "gfx90a:xnack+", "gfx90a:xnack-", "gfx942"}, fat.Targets())
}

func TestDamagedBundles(t *testing.T) {
	for _, c := range []struct {
		file   string
		offset int
		value  byte
		want   string
	}{
		{"ccob3.hipfb", 4, 4, "version 4"},
		{"ccob3.hipfb", 6, 2, "compression method 2"},
		{"ccob3.hipfb", 19, 0x40, "claims to expand"},
		{"ccob3.hipfb", 16, 0, "size or hash"},
		{"ccob3.hipfb", 24, 0, "size or hash"},
		{"ccob1-zlib.hipfb", 500, 0, "zlib stream is damaged"},
		{"plain.hipfb", 55, 0x7f, "table of entries"},
		{"plain.hipfb", 39, 0x7f, "cut short"},
	} {
		data := fixture(t, c.file)
		data[c.offset] = c.value
		_, err := Read(data)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestLLVMReadsOurBundles(t *testing.T) {
	bundler := testenv.Program(t, "clang-offload-bundler-19", "clang-offload-bundler")
	objects := []*CodeObject{fixtureObject(t, "a-gfx90a-xnack_off-v4.hsaco"), fixtureObject(t, "a-gfx942-v5.hsaco")}
	var written bytes.Buffer
	require.NoError(t, WriteBundle(&written, objects...))
	input, output := filepath.Join(t.TempDir(), "k.hipfb"), filepath.Join(t.TempDir(), "k.hsaco")
	require.NoError(t, os.WriteFile(input, written.Bytes(), 0o600))
	for i, id := range []string{"gfx90a:xnack-", "gfx942"} {
		log, err := exec.Command(bundler, "--unbundle", "--type=o", "--input="+input, "--output="+output,
			"--targets=hipv4-amdgcn-amd-amdhsa--"+id).CombinedOutput()
		require.NoError(t, err, string(log))
		unbundled, err := os.ReadFile(output)
		require.NoError(t, err)
		assert.Equal(t, objects[i].Data, unbundled)
	}
}

func TestWriteBundleRefusesAmbiguity(t *testing.T) {
	plain := fixtureObject(t, "a-gfx90a-v5.hsaco")
	assert.ErrorContains(t, WriteBundle(io.Discard, plain, plain), "cannot share")
	assert.ErrorContains(t, WriteBundle(io.Discard, plain, fixtureObject(t, "a-gfx90a-xnack_off-v4.hsaco")), "cannot share")
}

func FuzzRead(f *testing.F) {
	for _, name := range fixtureNames(f) {
		f.Add(fixture(f, name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		fat, err := Read(data)
		if err != nil {
			return
		}
		for _, object := range fat.Objects() {
			var written bytes.Buffer
			require.NoError(t, WriteBundle(&written, object))
			again, err := Read(written.Bytes())
			require.NoError(t, err)
			require.Equal(t, object, again.Objects()[0])
		}
	})
}

func FuzzParseTarget(f *testing.F) {
	f.Add("gfx90a:sramecc+:xnack-")
	f.Add("gfx906+xnack")
	f.Fuzz(func(t *testing.T, id string) {
		if parsed, err := ParseTarget(id); err == nil {
			require.Equal(t, parsed, target(t, parsed.String()))
		}
	})
}

func BenchmarkRead(b *testing.B) {
	for _, name := range []string{"a-gfx942-v5.hsaco", "plain.hipfb", "ccob3.hipfb", "host-ccob.so"} {
		b.Run(name, func(b *testing.B) {
			data := fixture(b, name)
			b.SetBytes(int64(len(data)))
			for b.Loop() {
				if _, err := Read(data); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
