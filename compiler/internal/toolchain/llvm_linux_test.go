package toolchain

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/elfview"
	"github.com/trivet/trivet/internal/testing/testenv"
)

// install puts a shell script at a path under root.
func install(t *testing.T, root, path, script string) {
	path = filepath.Join(root, path)
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o755))
	require.NoError(t, os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755))
}

// The folders are laid out as on the other systems, and hold this machine's clang and lld.
func TestClangAndLLDAreFoundWhereInstallersPutThem(t *testing.T) {
	clang, lld := testenv.Program(t, "clang-19", "clang"), testenv.Program(t, "ld.lld-19", "ld.lld")
	for _, c := range []struct {
		system               system
		variable, clang, lld string
		advice               string
	}{
		{"darwin", "HOMEBREW_PREFIX", "opt/llvm/bin", "opt/lld/bin", "brew install llvm lld"},
		{"darwin", "HOMEBREW_PREFIX", "opt/llvm@20/bin", "opt/lld@20/bin", "brew install llvm lld"},
		{"windows", "ProgramFiles", "LLVM/bin", "LLVM/bin", "winget install LLVM.LLVM"},
		{"windows", "USERPROFILE", "scoop/apps/llvm/current/bin", "scoop/apps/llvm/current/bin", "winget install LLVM.LLVM"},
	} {
		t.Run(c.clang, func(t *testing.T) {
			root := filepath.Join(t.TempDir(), "Program Files [x]")
			t.Setenv("PATH", "")
			t.Setenv(c.variable, root)
			_, err := c.system.crossCC(t.Context(), "arm64")
			assert.ErrorContains(t, err, c.advice)

			// This clang denies the lld that lies beside the real one.
			install(t, root, c.clang+"/clang", `case $1 in -print-prog-name=*) echo ld.lld;; *) exec '`+clang+`' "$@";; esac`)
			_, err = c.system.crossCC(t.Context(), "arm64")
			assert.ErrorContains(t, err, "has no ld.lld")

			install(t, root, c.lld+"/ld.lld", `: >"$0.ran"; exec '`+lld+`' "$@"`)
			cc, err := c.system.crossCC(t.Context(), "arm64")
			require.NoError(t, err)
			outputs, err := cc.do(t.Context(), job{
				inputs:  map[string][]byte{"f.c": []byte("void f(void) {}")},
				runs:    [][]string{slices.Concat(linkFlags, []string{"-fuse-ld=lld", "f.c", "-o", "f.so"})},
				outputs: []string{"f.so"},
			})
			require.NoError(t, err)
			assert.True(t, elfview.Is(outputs[0]))
			assert.FileExists(t, filepath.Join(root, c.lld, "ld.lld.ran"))
		})
	}
}
