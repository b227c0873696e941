//go:build linux

package atomicfile

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// oldPair returns a folder that holds the files "code" and "sidecar".
func oldPair(t *testing.T) string {
	folder := t.TempDir()
	for _, name := range []string{"code", "sidecar"} {
		require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte("old"), 0o640))
	}
	return folder
}

func contents(t *testing.T, folder string) map[string]string {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	files := map[string]string{}
	for _, entry := range entries {
		data, err := os.ReadFile(filepath.Join(folder, entry.Name()))
		require.NoError(t, err)
		files[entry.Name()] = string(data[:min(len(data), 10)])
	}
	return files
}

var untouched = map[string]string{"code": "old", "sidecar": "old"}

func replacePair(folder string, writeSidecar func(io.Writer) error) error {
	return writeAll(fromBytes(filepath.Join(folder, "code"), []byte("new")),
		replacement{Path: filepath.Join(folder, "sidecar"), Write: writeSidecar})
}

func TestAFailureLeavesBothFilesAndNoOther(t *testing.T) {
	folder, failure := oldPair(t), errors.New("no luck")
	assert.ErrorIs(t, replacePair(folder, func(io.Writer) error { return failure }), failure)
	assert.Equal(t, untouched, contents(t, folder))
	assert.EqualError(t, WriteFile("no/such/folder", nil), "write no/such/folder: no such file or directory")
}

func TestPermissionsAndLinksSurvive(t *testing.T) {
	folder := oldPair(t)
	link := filepath.Join(folder, "link")
	require.NoError(t, os.Symlink("code", link))
	require.NoError(t, WriteFile(link, []byte("new")))
	assert.Equal(t, map[string]string{"code": "new", "link": "new", "sidecar": "old"}, contents(t, folder))
	info, err := os.Stat(link)
	require.NoError(t, err)
	assert.EqualValues(t, 0o640, info.Mode())
}

func TestAFullDeviceIsAnError(t *testing.T) {
	assert.ErrorIs(t, WriteFile("/dev/full", []byte("new")), syscall.ENOSPC)
}

// inChild runs the calling test again in a new process, which gets the folder.
func inChild(t *testing.T, folder string) ([]byte, error) {
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "ATOMICFILE_FOLDER="+folder)
	return child.CombinedOutput()
}

func writeMegabyte(w io.Writer) error {
	_, err := w.Write(make([]byte, 1<<20))
	return err
}

func TestAKillLeavesBothFiles(t *testing.T) {
	if folder := os.Getenv("ATOMICFILE_FOLDER"); folder != "" {
		t.Fatal(replacePair(folder, func(w io.Writer) error {
			return errors.Join(writeMegabyte(w), syscall.Kill(os.Getpid(), syscall.SIGKILL))
		}))
	}
	folder := oldPair(t)
	_, err := inChild(t, folder)
	require.ErrorContains(t, err, "killed")
	assert.Subset(t, contents(t, folder), untouched)
}

// A limit on file size stands in for a disk that fills up half way.
func TestAFullDiskLeavesBothFilesAndNoOther(t *testing.T) {
	if folder := os.Getenv("ATOMICFILE_FOLDER"); folder != "" {
		require.NoError(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 1 << 19, Max: 1 << 19}))
		err := replacePair(folder, writeMegabyte)
		require.ErrorIs(t, err, syscall.EFBIG)
		require.NotContains(t, err.Error(), ".tmp")
		return
	}
	folder := oldPair(t)
	output, err := inChild(t, folder)
	require.NoError(t, err, "%s", output)
	assert.Equal(t, untouched, contents(t, folder))
}
