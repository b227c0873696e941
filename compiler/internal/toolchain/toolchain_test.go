//go:build linux

package toolchain

import (
	"bytes"
	"context"
	"debug/elf"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func named(t *testing.T, name string) target.Target {
	t.Helper()
	targets, err := target.Parse([]string{name}, nil)
	require.NoError(t, err)
	return targets[0]
}

func installed(t *testing.T, name string) target.Target {
	t.Helper()
	machine := named(t, name)
	if _, err := Version(t.Context(), machine); err != nil {
		testenv.Missing(t, "%v", err)
	}
	return machine
}

var cUnits = []string{"int first(int x) { return x + 1; }", "int second(int x) { return x * 2; }"}

func TestEachToolchainRepeatsItsBytes(t *testing.T) {
	for _, c := range []struct {
		target  string
		units   []string
		machine elf.Machine
		text    string
	}{
		{"cpu:avx2", cUnits, elf.EM_X86_64, ""},
		{"cpu:neon", cUnits, elf.EM_AARCH64, ""},
		{"rocm:gfx942:xnack-", []string{`extern "C" __attribute__((global)) void second(int *x) { *x = 1; }`}, elf.EM_AMDGPU, "s_endpgm"},
		{"cuda:sm_90", []string{`extern "C" __global__ void second(int *x) { *x = 1; }`}, elf.EM_CUDA, ".entry second"},
	} {
		t.Run(c.target, func(t *testing.T) {
			machine, done := installed(t, c.target), 0
			options := Options{NoCache: true, Progress: func(n, _ int) { done = n }}
			codes, err := Compile(t.Context(), machine, c.units, options)
			require.NoError(t, err)
			require.Len(t, codes, 1)
			assert.Equal(t, len(c.units), done)
			assert.Contains(t, codes[0].Assembly, c.text)
			file, err := elf.NewFile(bytes.NewReader(codes[0].Binary))
			require.NoError(t, err)
			assert.Equal(t, c.machine, file.Machine)
			assert.Contains(t, string(codes[0].Binary), "second")

			again, err := Compile(t.Context(), machine, c.units, options)
			require.NoError(t, err)
			assert.Equal(t, codes, again)

			_, err = Compile(t.Context(), machine, []string{"int x = undeclared_name;"}, options)
			assert.ErrorContains(t, err, "undeclared_name")
		})
	}
}

func TestUndefinedSymbolsFailTheLink(t *testing.T) {
	source := "float sinf(float); float f(float x) { return sinf(x); }"
	_, err := Compile(t.Context(), installed(t, "cpu:portable"), []string{source}, Options{NoCache: true})
	assert.ErrorContains(t, err, "sinf")
}

func TestMissingToolchainSaysWhatToInstall(t *testing.T) {
	t.Setenv("PATH", "")
	t.Setenv("CC", "")
	t.Setenv("TRIVET_NVRTC", filepath.Join(t.TempDir(), "absent.so"))
	for name, want := range map[string]string{"cpu:portable": "install gcc", "cuda:sm_90": "TRIVET_NVRTC"} {
		_, err := Compile(t.Context(), named(t, name), cUnits, Options{NoCache: true})
		assert.ErrorContains(t, err, want)
	}
}

// scriptedCC makes CC a script that runs body for each compilation and link, in a folder with a space in its name.
func scriptedCC(t *testing.T, body string) (folder string) {
	t.Helper()
	folder = filepath.Join(t.TempDir(), "my tools")
	require.NoError(t, os.Mkdir(folder, 0o700))
	script := "#!/bin/sh\n[ \"$1\" = --version ] && exec cc --version\nhere=$(dirname \"$0\")\n" + body
	require.NoError(t, os.WriteFile(filepath.Join(folder, "cc"), []byte(script), 0o700))
	t.Setenv("CC", filepath.Join(folder, "cc"))
	return folder
}

func TestCancellingKillsGrandchildren(t *testing.T) {
	folder := scriptedCC(t, `sleep 100 & echo $! > "$here/new"; mv "$here/new" "$here/pid"; wait`)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var group errgroup.Group
	machine := named(t, "cpu:portable")
	group.Go(func() error {
		_, err := Compile(ctx, machine, cUnits[:1], Options{NoCache: true})
		return err
	})
	var pid []byte
	require.Eventually(t, func() bool {
		pid, _ = os.ReadFile(filepath.Join(folder, "pid"))
		return pid != nil
	}, time.Minute, 10*time.Millisecond)
	cancel()
	require.ErrorIs(t, group.Wait(), context.Canceled)
	assert.Eventually(t, func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(string(pid)) + "/stat")
		return err != nil || strings.Contains(string(stat), ") Z")
	}, 30*time.Second, 10*time.Millisecond)
}

func TestCacheOnlyEverCostsTime(t *testing.T) {
	machine := installed(t, "cpu:portable")
	folder := scriptedCC(t, `printf x >> "$here/runs"; exec cc "$@"`)
	options := Options{CacheDir: t.TempDir()}
	want, err := Compile(t.Context(), machine, cUnits, options)
	require.NoError(t, err)
	runsOfBuild := func() int {
		require.NoError(t, os.WriteFile(filepath.Join(folder, "runs"), nil, 0o600))
		got, err := Compile(t.Context(), machine, cUnits, options)
		require.NoError(t, err)
		require.Equal(t, want, got)
		runs, err := os.ReadFile(filepath.Join(folder, "runs"))
		require.NoError(t, err)
		return len(runs)
	}
	assert.Zero(t, runsOfBuild())

	entries, err := filepath.Glob(filepath.Join(options.CacheDir, "code", "*"))
	require.NoError(t, err)
	require.Len(t, entries, 3)
	require.NoError(t, os.Rename(entries[0], entries[1]))
	require.NoError(t, os.Truncate(entries[2], 100))
	assert.Equal(t, 3, runsOfBuild(), "damaged entries are rebuilt")
	assert.Zero(t, runsOfBuild(), "and replaced")

	require.NoError(t, os.Chmod(filepath.Join(options.CacheDir, "code"), 0o777))
	assert.Equal(t, 3, runsOfBuild(), "a cache that others can write is not trusted")
	options.CacheDir = entries[0]
	assert.Equal(t, 3, runsOfBuild(), "a cache that cannot be made is left out")
}
