package atomicfile

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const renamesOfAPair = 3

// newPair writes the main file "old", and its sidecar unless that is empty.
func newPair(t *testing.T, sidecar string) Pair {
	folder := t.TempDir()
	p := Pair{Main: filepath.Join(folder, "code"), Sidecar: filepath.Join(folder, "sidecar")}
	require.NoError(t, WriteFile(p.Main, []byte("old")))
	if sidecar != "" {
		require.NoError(t, WriteFile(p.Sidecar, []byte(sidecar)))
	}
	return p
}

// interrupt leaves what a write of text to both files would, if it were killed after so many renames.
func interrupt(t *testing.T, p Pair, text string, renames int) {
	files, err := p.prepare([]byte(text), []byte(text))
	require.NoError(t, err)
	require.Len(t, files, renamesOfAPair)
	require.NoError(t, writeAll(files[:renames]...))
}

func load(t *testing.T, p Pair) [2]string {
	main, err := os.ReadFile(p.Main)
	require.NoError(t, err)
	sidecar, err := p.ReadSidecar(main)
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err)
		require.NotEmpty(t, sidecar)
	}
	return [2]string{string(main), string(sidecar)}
}

func TestAPairSurvivesTwoKillsAtAnyRenames(t *testing.T) {
	for _, oldSidecar := range []string{"old", ""} {
		for first := range renamesOfAPair + 1 {
			for second := range renamesOfAPair + 1 {
				p, want := newPair(t, oldSidecar), [2]string{"old", oldSidecar}
				for i, renames := range []int{first, second} {
					text := []string{"first", "second"}[i]
					interrupt(t, p, text, renames)
					if renames == renamesOfAPair {
						want = [2]string{text, text}
					}
					require.Equal(t, want, load(t, p), "write %d, of kills after %d and %d renames", i, first, second)
				}
				require.NoError(t, p.Write([]byte("last"), []byte("last")))
				assert.Equal(t, [2]string{"last", "last"}, load(t, p))
				assert.NoFileExists(t, p.recordPath())
			}
		}
	}
}

func TestARecordDoesNotHideAnotherProgramsSidecar(t *testing.T) {
	p := newPair(t, "old")
	interrupt(t, p, "new", renamesOfAPair-1)
	require.NoError(t, WriteFile(p.Sidecar, []byte("edited")))
	assert.Equal(t, [2]string{"old", "edited"}, load(t, p))
}
