package temporary_test

import (
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/internal/temporary"
)

func TestAnExitDuringASaveLeavesOnlyTheOldFile(t *testing.T) {
	t.Cleanup(temporary.Resume)
	path := filepath.Join(t.TempDir(), "model")
	require.NoError(t, atomicfile.WriteFile(path, []byte("old")))
	assert.Error(t, atomicfile.Write(path, func(io.Writer) error {
		temporary.RemoveAll()
		assert.ErrorContains(t, atomicfile.WriteFile(path, []byte("later")), "exiting")
		left, err := os.ReadDir(filepath.Dir(path))
		assert.Len(t, left, 1)
		return err
	}))
	contents, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Equal(t, "old", string(contents))
}
