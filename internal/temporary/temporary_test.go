package temporary_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/internal/temporary"
)

func TestAnExitDuringASaveLeavesOnlyTheOldFile(t *testing.T) {
	const variable, status = "TRIVET_TEST_SAVE", 3
	if path := os.Getenv(variable); path != "" {
		t.Fatal(atomicfile.Write(path, func(io.Writer) error {
			temporary.RemoveAll()
			require.ErrorContains(t, atomicfile.WriteFile(path, []byte("later")), "exiting")
			os.Exit(status)
			return nil
		}))
	}
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, atomicfile.WriteFile(path, []byte("old")))
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"="+path)
	output, err := child.CombinedOutput()
	require.Equal(t, status, child.ProcessState.ExitCode(), "%v: %s", err, output)

	left, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	assert.Len(t, left, 1)
	contents, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "old", string(contents))
}
