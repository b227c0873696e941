package tests

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/isatest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

var wine struct {
	sync.Mutex
	prefix string
	// shell is the input of an idle program that keeps Wine's server up, and ends with this process.
	shell io.Closer
}

func underWine(t *testing.T) launcher {
	if testing.Short() {
		t.Skip("Wine is slow to start")
	}
	program := testenv.Program(t, "wine64", "wine")
	wine.Lock()
	defer wine.Unlock()
	if wine.shell == nil {
		wine.prefix = winePrefix(t, program)
		wine.shell = startShell(t, wineCommand(context.Background(), wine.prefix, program, "cmd"))
	}
	return func(exe string, args ...string) *exec.Cmd {
		return wineCommand(t.Context(), wine.prefix, program, append([]string{exe}, args...)...)
	}
}

func wineCommand(ctx context.Context, prefix, program string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, program, args...)
	command.Env = append(os.Environ(), "WINEPREFIX="+prefix, "WINEDEBUG=-all", "DISPLAY=",
		"WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe,winedbg.exe=", "CI=") // no compiler is installed there
	return command
}

func startShell(t *testing.T, shell *exec.Cmd) io.Closer {
	input, err := shell.StdinPipe()
	require.NoError(t, err)
	output, err := shell.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, shell.Start())
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err, "Wine's shell gave no prompt: remove %s, and try again", wine.prefix)
	go func() { _, _ = io.Copy(io.Discard, output) }()
	return input
}

// winePrefix returns a folder with Windows' files. It takes 700 MB and several seconds to make, so it is kept.
func winePrefix(t *testing.T, program string) string {
	cache, err := os.UserCacheDir()
	require.NoError(t, err)
	prefix := filepath.Join(cache, "trivet-tests", "wine")
	if _, err := os.Stat(prefix); err == nil {
		return prefix
	}
	require.NoError(t, os.MkdirAll(filepath.Dir(prefix), 0o700))
	fresh, err := os.MkdirTemp(filepath.Dir(prefix), "wine") //nolint:usetesting // It is renamed, within one file system.
	require.NoError(t, err)
	defer os.RemoveAll(fresh) //nolint:errcheck // It is gone, unless something failed.
	require.NoError(t, wineCommand(t.Context(), fresh, program, "wineboot", "--init").Run())
	require.NoError(t, wineCommand(t.Context(), fresh, testenv.Program(t, "wineserver"), "--wait").Run())
	random := filepath.Join(fresh, "drive_c", "windows", "system32", "bcryptprimitives.dll")
	if _, err := os.Stat(random); err != nil {
		buildDLL(t, random, processPrng)
	}
	if err := os.Rename(fresh, prefix); err != nil {
		require.DirExists(t, prefix, "only another process's prefix may be in the way: %v", err)
	}
	return prefix
}

// processPrng is the one function that Go needs and Wine 8 lacks. It is fit for tests only.
const processPrng = `__declspec(dllexport) int ProcessPrng(unsigned char *bytes, unsigned long long count) {
  static unsigned long long state;
  for (state += __builtin_ia32_rdtsc(); count; count--) *bytes++ = (state = state * 6364136223846793005 + 1) >> 56;
  return 1;
}`

// buildDLL compiles C that needs no C library.
func buildDLL(t *testing.T, path, source string) {
	flags := []string{"--target=x86_64-pc-windows-msvc", "-O1", "-ffreestanding", "-shared", "-nostdlib", "-fuse-ld=lld", "-Wl,/noentry,/noimplib"}
	isatest.Run(t, "clang", source, slices.Concat(flags, []string{"-xc", "-", "-o", path})...)
}

// olderDeletion has os.RemoveAll delete as it does on older Windows. Wine 8 lacks the newer way, and says so in words that
// Go does not expect.
const olderDeletion = `package %s
import _ "unsafe"
//go:linkname olderDeletion internal/syscall/windows.TestDeleteatFallback
var olderDeletion bool
func init() { olderDeletion = true }
`

// testsForWine builds the tests of some packages, and returns the programs.
func testsForWine(t *testing.T, packages ...string) []string {
	folder, added := t.TempDir(), map[string]string{}
	overlay := filepath.Join(folder, "overlay.json")
	args := []string{"-c", "-vet=off", "-ldflags=-w -checklinkname=0", "-overlay", overlay, "-o", folder + "/"}
	for _, name := range packages {
		source, dir := filepath.Join(folder, filepath.Base(name)+".go"), filepath.Join(testenv.Root(t), name)
		require.NoError(t, os.WriteFile(source, fmt.Appendf(nil, olderDeletion, filepath.Base(name)), 0o600))
		added[filepath.Join(dir, "wine_test.go")], args = source, append(args, dir)
	}
	encoded, err := json.Marshal(struct{ Replace map[string]string }{added})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(overlay, encoded, 0o600))
	windows.goTool(t, "test", args...)
	return glob(t, folder, "*.exe")
}
