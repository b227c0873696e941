// Package cctest compiles C that tests write by hand, into the kind of library that a CPU module holds.
package cctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

var machines = map[string]struct {
	triple   string
	reserved []string
}{
	"amd64": {"x86_64-linux-gnu", []string{"-mno-red-zone"}},
	"arm64": {"aarch64-linux-gnu", []string{"-ffixed-x18", "-ffixed-x28", "-mno-outline-atomics"}},
}

// Library returns an ELF library for this architecture and any system. It uses the first of compilers that is installed,
// or else the usual one.
func Library(t testing.TB, source string, compilers ...string) []byte {
	t.Helper()
	machine, path := machines[runtime.GOARCH], filepath.Join(t.TempDir(), "library.so")
	args := append([]string{"-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-nostdlib", "-ffreestanding", "-fno-stack-protector"}, machine.reserved...)
	usual := []string{"cc", "gcc", "clang"}
	if runtime.GOOS != "linux" {
		usual, args = []string{"clang"}, append(args, "--target="+machine.triple, "-fuse-ld=lld")
	}
	if len(compilers) == 0 {
		compilers = usual
	}
	command := exec.CommandContext(t.Context(), testenv.Program(t, compilers...), append(args, "-xc", "-", "-o", path)...)
	command.Stdin = strings.NewReader(source)
	output, err := command.CombinedOutput()
	require.NoError(t, err, "%s", output)
	library, err := os.ReadFile(path)
	require.NoError(t, err)
	return library
}
