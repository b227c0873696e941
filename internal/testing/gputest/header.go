package gputest

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// CheckHeader has the C compiler confirm that each expression has the value given, once header is included.
func CheckHeader(t *testing.T, header string, flags []string, values map[string]uintptr) {
	t.Helper()
	var source strings.Builder
	fmt.Fprintf(&source, "#include <stddef.h>\n#include <%s>\n", header)
	for _, expression := range slices.Sorted(maps.Keys(values)) {
		fmt.Fprintf(&source, "_Static_assert((size_t)(%s) == %d, %[1]q);\n", expression, values[expression])
	}
	command := exec.CommandContext(t.Context(), testenv.Program(t, "gcc", "clang"), append(flags, "-fsyntax-only", "-x", "c", "-")...)
	command.Stdin = strings.NewReader(source.String())
	output, err := command.CombinedOutput()
	require.NoError(t, err, string(output))
}

// HIPHeader is AMD's header.
const HIPHeader = "hip/hip_runtime_api.h"

// HIPFlags returns the C compiler's flags for HIPHeader: that of $ROCM_PATH, of /opt/rocm, or of Debian's package.
func HIPFlags(t testing.TB) []string {
	t.Helper()
	testenv.Linux(t)
	for _, root := range []string{os.Getenv("ROCM_PATH"), "/opt/rocm", "/usr"} {
		if _, err := os.Stat(filepath.Join(root, "include", HIPHeader)); err == nil {
			return []string{"-D__HIP_PLATFORM_AMD__", "-I" + filepath.Join(root, "include")}
		}
	}
	testenv.Missing(t, "needs %s: install libamdhip64-dev", HIPHeader)
	return nil
}
