package cuda

import (
	"crypto/sha256"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/serialize"
)

func TestBareCodeStaysRefusedAfterAKilledSave(t *testing.T) {
	folder, code, table := t.TempDir(), []byte("old code"), []byte(`{"func_info": {}}`)
	path := filepath.Join(folder, "k.ptx")
	requireRefused := func() {
		_, err := loadFile(path, "ptx")
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.ErrorContains(t, err, "needs its function table")
		require.ErrorContains(t, err, "k.tvm_meta.json")
	}
	require.NoError(t, os.WriteFile(path, code, 0o600))
	requireRefused()

	// What a save leaves when it is killed before the code's rename.
	ofCode, ofTable := sha256.Sum256(code), sha256.Sum256(table)
	require.NoError(t, os.WriteFile(filepath.Join(folder, ".k.ptx.undo"), append(ofCode[:], ofTable[:]...), 0o600))
	require.NoError(t, os.WriteFile(serialize.SidecarPath(path), table, 0o600))
	requireRefused()
}
