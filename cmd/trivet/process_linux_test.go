package main

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// process returns the command as a process of its own, started after a line of shell.
func process(t *testing.T, before string, args ...string) *exec.Cmd {
	self, err := os.Executable()
	assert.NoError(t, err)
	command := exec.CommandContext(t.Context(), "sh", append([]string{"-c", before + "\n" + `exec "$0" "$@"`, self}, args...)...)
	command.Env = append(os.Environ(), "TRIVET_TEST_AS_COMMAND=1")
	return command
}

func TestEightProcessesShareOneCache(t *testing.T) {
	spec, cache, out := fileWith(t, "spec.json", softmaxSpec), t.TempDir(), filepath.Join(t.TempDir(), "shared.trivet")
	want := contentsOf(t, compiled(t, spec))
	t.Setenv("XDG_CACHE_HOME", cache)
	var processes sync.WaitGroup
	for range 8 {
		processes.Go(func() {
			printed, err := process(t, "", "compile", spec, "-o", out, "-t", "cpu:native").CombinedOutput()
			assert.NoError(t, err, "%s", printed)
			got, err := os.ReadFile(out) // which the others are replacing
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(want, got))
		})
	}
	processes.Wait()
	info, err := os.Stat(filepath.Join(cache, "trivet"))
	require.NoError(t, err)
	assert.EqualValues(t, 0o700, info.Mode().Perm())
}

func TestAnInterruptEndsACompileAndLeavesNothing(t *testing.T) {
	cc := fileWith(t, "cc", "#!/bin/sh\n[ \"$1\" = --version ] && exec echo slow\necho $$ > \"$0.new\"; mv \"$0.new\" \"$0.pid\"; exec sleep 600\n")
	require.NoError(t, os.Chmod(cc, 0o700))
	spec, out, scratch := fileWith(t, "spec.json", softmaxSpec), fileWith(t, "old.trivet", "old"), t.TempDir()
	command := process(t, "", "compile", spec, "-o", out, "-t", "cpu:portable")
	var printed strings.Builder
	command.Env, command.Stderr = append(command.Env, "CC="+cc, "TMPDIR="+scratch), &printed
	require.NoError(t, command.Start())
	require.Eventually(t, func() bool { _, err := os.Stat(cc + ".pid"); return err == nil }, time.Minute, 10*time.Millisecond)
	require.NoError(t, command.Process.Signal(syscall.SIGINT))
	require.EqualError(t, command.Wait(), "exit status 1")

	assert.Contains(t, printed.String(), "trivet: interrupted\n")
	assert.NoDirExists(t, "/proc/"+strings.TrimSpace(string(contentsOf(t, cc+".pid"))))
	assert.Equal(t, "old", string(contentsOf(t, out)))
	left, err := os.ReadDir(scratch)
	require.NoError(t, err)
	assert.Empty(t, left)
}

// Reading a pipe that stays open stands for any work that heeds no context.
func TestAnInterruptEndsWorkThatHeedsNoContext(t *testing.T) {
	pipe := filepath.Join(t.TempDir(), "records.json")
	require.NoError(t, syscall.Mkfifo(pipe, 0o600))
	spec, out := fileWith(t, "spec.json", softmaxSpec), fileWith(t, "old.trivet", "old")
	command := process(t, "", "compile", spec, "-q", "-o", out, "--tune-records", pipe)
	var printed strings.Builder
	command.Stderr = &printed
	require.NoError(t, command.Start())
	writer, err := os.OpenFile(pipe, os.O_WRONLY, 0) // which waits for the command to open it
	require.NoError(t, err)
	defer writer.Close()
	require.NoError(t, command.Process.Signal(syscall.SIGINT))
	require.EqualError(t, command.Wait(), "exit status 1")
	assert.Equal(t, "trivet: interrupted\n", printed.String())
	assert.Equal(t, "old", string(contentsOf(t, out)))
}

func TestWhatIsTooLargeIsRefusedUnderAGiB(t *testing.T) {
	if testing.Short() {
		t.Skip("writes and reads hundreds of megabytes")
	}
	if testenv.Race {
		t.Skip("the race detector needs more memory than that")
	}
	padded := func(name, head string, size int64) string { // with a hole, which takes no disk
		path := fileWith(t, name, head)
		require.NoError(t, os.Truncate(path, size))
		return path
	}
	npy := func(shape string, size int64) string {
		header := fmt.Sprintf("%-117s\n", "{'descr': '|u1', 'fortran_order': False, 'shape': ("+shape+"), }")
		return padded("x.npy", "\x93NUMPY\x01\x00\x76\x00"+header, 128+size)
	}
	bundle := func(size, expanded uint64) string {
		head := binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64([]byte("CCOB\x03\x00\x01\x00"), size), expanded)
		return padded("x.hipfb", string(head), int64(size))
	}
	spec := func(lens string) string { return fileWith(t, "x.json", strings.Replace(softmaxSpec, "2, 3", lens, 1)) }
	records := func(record string) string {
		return fileWith(t, "x.json", `{"trivet_tuning": 1, "records": [`+strings.Repeat(record+",", 60<<20/(len(record)+1))+"{}]}")
	}
	sidecar := func(table string) string { return fileWith(t, "x.tvm_meta.json", `{"func_info": {`+table+"}}") }
	const function = `"f": {"name": "f", "arg_types": []}`
	words := func(head string, values ...uint64) string {
		data, err := binary.Append([]byte(head), binary.LittleEndian, values)
		require.NoError(t, err)
		return string(data)
	}
	stream := words("", 5) + "hsaco"
	member := "PK\x01\x02" + strings.Repeat("\x00", 42)
	members := strings.Repeat(member, 1_500_000)
	archive := "PK\x03\x04" + members + "PK\x05\x06" + words("", 0, 4<<32|uint64(len(members))) + "\x00\x00"
	dense := []string{"run", testenv.Testdata(t, "v1", "model.trivet"), "-d", "cpu", "--function", "dense"}
	const noRoom = "the process's limit"
	for _, c := range []struct {
		args []string
		want string
	}{
		{[]string{"inspect", padded("x.onnx", "\x08\x08", 3<<30)}, "2 GiB"},
		{[]string{"inspect", padded("x.onnx", "\x08\x08", 1020<<20)}, noRoom},
		{[]string{"inspect", padded("x.hsaco", "\x7fELF", 2<<30)}, noRoom},
		{[]string{"inspect", padded("x.ptx", "//", 2<<30)}, noRoom},
		{[]string{"inspect", padded("x.json", "{", 2<<30)}, "limit"},
		{[]string{"inspect", fileWith(t, "x.json", strings.Repeat("{a: ", 100_000))}, "32"},
		{[]string{"inspect", spec(strings.Repeat("1, ", 100) + "1")}, "16"},
		{[]string{"inspect", spec("4000000000, 4000000000")}, "elements"},
		{[]string{"inspect", bundle(1<<10, 1<<40)}, "the limit is 512 times"},
		{[]string{"inspect", bundle(4<<20, 1020<<20)}, noRoom},
		{[]string{"compile", spec("2, 3"), "-o", filepath.Join(t.TempDir(), "x.trivet"), "--tune-records", records("{}")}, "524288 records"},
		{[]string{"inspect", records("null")}, "524288 records"},
		{[]string{"inspect", padded("x.json", `{"trivet_tuning"`, 2<<30)}, "67108864 bytes"},
		{[]string{"inspect", sidecar(strings.Repeat(function+",", 1<<20) + function)}, "more functions than the limit"},
		{[]string{"inspect", sidecar(`"f": {"name": "f", "arg_types": [` + strings.Repeat(`"",`, 20<<20) + `""]}`)}, "more arguments than the limit"},
		{[]string{"inspect", padded("x.bin", words(stream, 1, 0, 0, 50_000_000), 201_000_000)}, "more arguments than the limit"},
		{[]string{"inspect", padded("x.bin", words(stream, 0, 600<<20), 601<<20)}, noRoom},
		{[]string{"inspect", padded("x.params", words("", 0xF7E58D4F05049CB7, 0, 1, 700<<20), 701<<20)}, noRoom},
		{[]string{"inspect", padded("x.hipfb", words("__CLANG_OFFLOAD_BUNDLE__", 10_000_000), 250_000_000)}, "the limit is 4096"},
		{[]string{"inspect", fileWith(t, "x.hipfb", strings.Repeat(words("__CLANG_OFFLOAD_BUNDLE__", 0), 1<<20+1))}, "more entries than the limit"},
		{[]string{"inspect", fileWith(t, "x.npz", archive)}, "list of members is over the limit"},
		{slices.Concat(dense, []string{"-i", npy("1000000000000,", 0)}), "cut short"},
		{slices.Concat(dense, []string{"-i", npy("1070000000,", 1070_000_000)}), noRoom},
		{slices.Concat(dense, []string{"--random", "--shape", "x=3000000x48"}), noRoom}, // the input fits, and the rest does not
	} {
		command := process(t, "ulimit -d 1048576", c.args...)
		printed, err := command.CombinedOutput()
		assert.EqualError(t, err, "exit status 1", "%q", c.args)
		assert.Contains(t, string(printed[:min(len(printed), 1000)]), c.want, "%q", c.args)
		t.Logf("%v of processor time: %.300s", command.ProcessState.UserTime()+command.ProcessState.SystemTime(), printed)
	}
}
