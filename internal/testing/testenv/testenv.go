// Package testenv finds what tests need from the machine, and compares numbers.
//
// A missing tool fails the test when CI=true, so that CI cannot pass by skipping.
// Elsewhere the test is skipped with the reason. A missing GPU always skips.
package testenv

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/trivet/trivet/internal/dl"
)

// Missing ends a test that lacks a tool: with a failure in CI, and a skip elsewhere.
func Missing(t testing.TB, format string, args ...any) {
	t.Helper()
	reason := fmt.Sprintf(format, args...)
	if os.Getenv("CI") == "true" {
		t.Fatalf("%s (.ci/run must install it)", reason)
	}
	t.Skip(reason)
}

// GPU skips the test, in CI too, if err is not nil. Pass the error of opening the device.
func GPU(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Skipf("needs a GPU: %v", err)
	}
}

// Linux skips the test on other systems, in CI too.
func Linux(t testing.TB) {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("needs Linux")
	}
}

// Program returns the path of the first of names that is on PATH.
func Program(t testing.TB, names ...string) string {
	t.Helper()
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	Missing(t, "needs a program on PATH, one of %q", names)
	return ""
}

// Library requires that the dynamic loader can open the shared library name, a soname or a path,
// and returns name. The library stays loaded.
func Library(t testing.TB, name string) string {
	t.Helper()
	if _, err := dl.Open(name); err != nil {
		Missing(t, "needs the library %s: %v", name, err)
	}
	return name
}

// NVRTC returns the name that opens NVIDIA's compiler library: $TRIVET_NVRTC, or else its soname.
func NVRTC(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("TRIVET_NVRTC"); path != "" {
		return Library(t, path)
	}
	for _, soname := range []string{"libnvrtc.so.13", "libnvrtc.so.12"} {
		if _, err := dl.Open(soname); err == nil {
			return soname
		}
	}
	Missing(t, "needs NVRTC: pip install nvidia-cuda-nvrtc, and set TRIVET_NVRTC to its libnvrtc.so.13")
	return ""
}

// Python returns the path of an interpreter that has the given top-level modules:
// $TRIVET_PYTHON, or else python3.
func Python(t testing.TB, modules ...string) string {
	t.Helper()
	const printAbsent = `import importlib.util, sys
print(*(name for name in sys.argv[1:] if not importlib.util.find_spec(name)), end="")`
	// ONNX Runtime reports its use to its makers otherwise. Unlike t.Setenv, this suits parallel tests.
	if err := os.Setenv("ORT_DISABLE_TELEMETRY", "1"); err != nil { //nolint:usetesting // see above
		t.Fatal(err)
	}
	python := Program(t, cmp.Or(os.Getenv("TRIVET_PYTHON"), "python3"))
	absent, err := exec.CommandContext(t.Context(), python, append([]string{"-c", printAbsent}, modules...)...).Output()
	if err != nil {
		t.Fatalf("run %s: %v", python, err)
	}
	if len(absent) > 0 {
		Missing(t, "needs Python with %s: set TRIVET_PYTHON to an interpreter that has it", absent)
	}
	return python
}

// Root returns the repository's top folder: the nearest one above the working directory with a go.mod.
// A test binary run outside the repository gets its working directory, so it can travel with its fixtures.
func Root(t testing.TB) string {
	t.Helper()
	start, err := os.Getwd()
	if err != nil {
		t.Fatal(err)
	}
	for dir := start; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return dir
		}
	}
	return start
}

// Testdata returns the path of a file or folder under the repository's top-level testdata.
func Testdata(t testing.TB, elem ...string) string {
	t.Helper()
	return filepath.Join(Root(t), "testdata", filepath.Join(elem...))
}
