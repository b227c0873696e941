package tune

import (
	"bytes"
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/schedule"
)

// golden is a file of format version 1. Users commit such files, so it never changes.
const golden = "testdata/v1.json"

func goldenText(t testing.TB) string {
	text, err := os.ReadFile(golden)
	require.NoError(t, err)
	return string(text)
}

func fileWith(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "records.json")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestRecordsAreWrittenBackAsTheyWere(t *testing.T) {
	text := goldenText(t)
	var indented bytes.Buffer
	require.NoError(t, json.Indent(&indented, []byte(text), "", "\t"))
	for name, saved := range map[string]string{
		"as it is": text, "on Windows": "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n"), "by a formatter": indented.String(),
	} {
		records, err := Open(fileWith(t, saved), false)
		require.NoError(t, err, name)
		var written strings.Builder
		require.NoError(t, records.write(&written))
		assert.Equal(t, text, written.String(), name)
	}
}

func TestWhichRecordIsFollowed(t *testing.T) {
	records, err := Open(golden, false)
	require.NoError(t, err)
	everyField := schedule.Schedule{TileM: 128, TileN: 256, TileK: 64, TaskM: 2, Threads: 384, RowThreads: 32, Stages: 4, Split: 2, TMA: true}
	for name, c := range map[string]struct {
		kernel     string
		machine    Machine
		candidates []schedule.Schedule
		want       int
	}{
		"this machine's":               {"a", here, candidates(5), 3},
		"this device's":                {"a", Machine{Target: "cpu:avx2", Device: "another", Compiler: "cc 0"}, candidates(5), 1},
		"this compiler's":              {"a", Machine{Target: "cpu:avx2", Device: "", Compiler: "cc 0"}, candidates(5), 2},
		"the fastest":                  {"a", Machine{Target: "cpu:avx2", Device: "", Compiler: "cc 2"}, candidates(5), 1},
		"one that is still valid":      {"a", here, candidates(3), 2},
		"none of another target":       {"a", Machine{Target: "cpu:avx512", Device: "this one", Compiler: "cc 1"}, candidates(5), 0},
		"none with an unknown field":   {"b", here, candidates(5), 0},
		"none for an unknown kernel":   {"d", here, candidates(5), 0},
		"a GPU's, with no GPU at hand": {"c", Machine{Target: "cuda:sm_90"}, []schedule.Schedule{{}, everyField}, 1},
	} {
		_, position := records.Choose(c.kernel, c.machine, c.candidates)
		assert.Equal(t, c.want, position, name)
	}
}

func TestTwoSearchesShareAFile(t *testing.T) {
	path := fileWith(t, goldenText(t))
	first, err := Open(path, true)
	require.NoError(t, err)
	second, err := Open(path, true)
	require.NoError(t, err)
	require.NoError(t, first.Add(Record{Kernel: "a", Machine: here, Schedule: json.RawMessage(`{"tile_m":5}`)}))
	require.NoError(t, second.Add(Record{Kernel: "d", Machine: here, Schedule: json.RawMessage(`{"tile_m":2}`)}))

	both, err := Open(path, false)
	require.NoError(t, err)
	assert.Len(t, both.byKernel["a"], 3, "the record of the same machine is replaced")
	for kernel, want := range map[string]int{"a": 4, "d": 1} {
		_, position := both.Choose(kernel, here, candidates(5))
		assert.Equal(t, want, position, kernel)
	}
}

func TestOtherFilesAreRefusedAndLeftAlone(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(goldenText(t), "\n", "\n<<<<<<< HEAD\n", 1): "line 2: invalid character '<'",
		goldenText(t)[:300]:                   "delete it and tune again",
		`{"trivet_tuning": 2, "records": {}}`: "upgrade Trivet",
		`{"name": "a package"}`:               "some other file",
	} {
		path := fileWith(t, text)
		_, err := Open(path, true)
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, path)
		after, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, text, string(after))
	}
	_, err := Open(filepath.Join(t.TempDir(), "mistyped.json"), false)
	assert.ErrorIs(t, err, fs.ErrNotExist)
}

func FuzzRead(f *testing.F) {
	f.Add(goldenText(f))
	f.Add(`{"trivet_tuning": 1, "records": [null, {"kernel": "a", "target": "cpu:avx2", "tried": -1}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		records, err := Open(fileWith(t, text), false)
		if err != nil {
			return
		}
		_, position := records.Choose("a", here, candidates(5))
		require.True(t, position >= 0 && position < 5)
		var written bytes.Buffer
		require.NoError(t, records.write(&written))
		_, err = Open(fileWith(t, written.String()), false)
		require.NoError(t, err)
	})
}
