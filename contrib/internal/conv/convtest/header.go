package convtest

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// Header checks the working directory's api.h against the vendor's header that the lines of include bring in,
// as through $CPATH. The compiler compares the prototypes. Each of facts, an integer expression in C, must have
// the same value with and without the vendor's header.
func Header(t *testing.T, include string, facts ...string) {
	cc, program := testenv.Program(t, "cc"), filepath.Join(t.TempDir(), "facts")
	compile := func(source string) ([]byte, error) {
		command := exec.CommandContext(t.Context(), cc, "-D__HIP_PLATFORM_AMD__", "-I.", "-o", program, "-xc", "-")
		command.Stdin = strings.NewReader(source)
		return command.CombinedOutput()
	}
	if output, err := compile(include + "int main(void) {}"); err != nil {
		t.Skipf("needs the vendor's headers in $CPATH; CI does not have them: %s", output)
	}

	source := "#include \"api.h\"\n#include <stdio.h>\nint main(void) {\n"
	for _, fact := range facts {
		source += fmt.Sprintf("printf(\"%s = %%ld\\n\", (long)(%[1]s));\n", fact)
	}
	values := func(source string) string {
		output, err := compile(source + "}")
		require.NoError(t, err, "%s", output)
		output, err = exec.CommandContext(t.Context(), program).Output()
		require.NoError(t, err)
		return string(output)
	}
	assert.Equal(t, values(include+source), values(source))
}

// Layout returns the facts that describe a struct.
func Layout(name string, fields ...string) []string {
	facts := []string{fmt.Sprintf("sizeof(%s)", name)}
	for _, field := range fields {
		facts = append(facts, fmt.Sprintf("offsetof(%s, %s)", name, field), fmt.Sprintf("sizeof((%s *)0)->%s", name, field))
	}
	return facts
}
