package atomicfile

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestASaveWaitsForAReaderAndLosesNothingIfItStays(t *testing.T) {
	path := filepath.Join(t.TempDir(), "model")
	holds := func(want string) {
		got, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, want, string(got))
		files, err := os.ReadDir(filepath.Dir(path))
		require.NoError(t, err)
		assert.Len(t, files, 1)
	}
	require.NoError(t, WriteFile(path, []byte("old")))
	reader, err := os.Open(path)
	require.NoError(t, err)
	assert.ErrorContains(t, WriteFile(path, []byte("new")), "open in some program")
	holds("old")

	time.AfterFunc(patience/20, func() { assert.NoError(t, reader.Close()) })
	require.NoError(t, WriteFile(path, []byte("new")))
	holds("new")
}
