package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/promise"
	"github.com/trivet/trivet/internal/testing/testenv"
)

const softmaxSpec = `{settings: {type: float, lens: [2, 3]}, precompile_op: {name: softmax, fields: {axis: 1}, inputs: [{}, {}]}}`

// TestMain lets a test start this binary as the command, for what only a process can show.
func TestMain(m *testing.M) {
	if os.Getenv("TRIVET_TEST_AS_COMMAND") != "" {
		main()
	}
	os.Exit(m.Run())
}

// succeed returns what a command line prints on standard output.
func succeed(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	require.Zero(t, execute(t.Context(), args, &stdout, &stderr), "%q: %s", args, &stderr)
	return stdout.String()
}

// refuse returns what a command line that fails prints on standard error.
func refuse(t *testing.T, args ...string) string {
	t.Helper()
	var stdout, stderr strings.Builder
	assert.Equal(t, 1, execute(t.Context(), args, &stdout, &stderr), "%q", args)
	assert.Empty(t, stdout.String(), "%q", args)
	return stderr.String()
}

func decode[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

func contentsOf(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return data
}

// fileWith returns the path of a new file, in a folder of its own.
func fileWith[T string | []byte](t *testing.T, name string, contents T) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	require.NoError(t, os.WriteFile(path, []byte(contents), 0o666))
	return path
}

func TestTheFlagsAreAsPromised(t *testing.T) {
	var lines []string
	for _, cmd := range newRoot(io.Discard, io.Discard).Commands() {
		lines = append(lines, cmd.Name())
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			lines = append(lines, fmt.Sprintf("%s --%s %s = %q", cmd.Name(), f.Name, f.Value.Type(), f.DefValue))
			if f.Shorthand != "" {
				lines = append(lines, fmt.Sprintf("%s -%s is --%s", cmd.Name(), f.Shorthand, f.Name))
			}
		})
	}
	promise.Keep(t, "testdata/flags.txt", lines)
}

var shellWord = regexp.MustCompile(`"[^"]*"|\S+`)

func TestEveryCommandHasExamplesThatParseAndFlagsInTheManual(t *testing.T) {
	manual := ""
	for _, page := range []string{"command.md", "arrays.md", "generation.md"} {
		manual += string(contentsOf(t, filepath.Join(testenv.Root(t), "docs", page)))
	}
	for _, cmd := range newRoot(io.Discard, io.Discard).Commands() {
		if cmd.Name() == "completion" {
			continue
		}
		assert.Contains(t, succeed(t, cmd.Name(), "--help"), "Examples:\n  trivet "+cmd.Name())
		for example := range strings.Lines(cmd.Example) {
			line, _, _ := strings.Cut(example, "|")
			require.NoError(t, cmd.ParseFlags(shellWord.FindAllString(line, -1)[2:]), example)
			assert.NoError(t, cmd.ValidateArgs(cmd.Flags().Args()), example)
		}
		cmd.Flags().VisitAll(func(f *pflag.Flag) {
			assert.True(t, strings.Contains(manual, "--"+f.Name), "the manual lacks %s --%s", cmd.Name(), f.Name)
		})
	}
}

func TestVersion(t *testing.T) {
	assert.Regexp(t, `^trivet version (v\d\S+|\(devel\))\n$`, succeed(t, "--version"))
}

func TestCompletion(t *testing.T) {
	for _, shell := range []string{"bash", "fish", "powershell", "zsh"} {
		assert.Contains(t, succeed(t, "completion", shell), "__complete", shell)
	}
	assert.Contains(t, refuse(t, "completion", "csh"), "name a shell: bash")
	assert.Contains(t, succeed(t, "__complete", "ins"), "inspect\t")
	assert.Contains(t, succeed(t, "__complete", "compile", "--target", ""), "\nrocm:gfx942\n")
	assert.Contains(t, succeed(t, "__complete", "run", "--device", ""), "\ncuda:0\n")
}

func TestFuncsListsTheLoaders(t *testing.T) {
	names := strings.Fields(succeed(t, "funcs"))
	assert.True(t, slices.IsSorted(names))
	assert.Subset(t, names, []string{
		"module.loadfile_hsaco", "module.loadfile_hip", "module.loadbinary_hsaco", "module.loadbinary_hip",
		"module.loadfile_ptx", "module.loadfile_cubin", "module.loadfile_so", "module.loadfile_trivet", "tvm.contrib.miopen.conv2d.forward",
	})
}

func TestMistakesOnTheCommandLine(t *testing.T) {
	for want, args := range map[string][]string{
		"Did you mean this?\n\tcompile":                    {"complie"},
		"unknown flag: --taget: see trivet compile --help": {"compile", "--taget", "cpu"},
		"the usage is: trivet run FILE":                    {"run"},
		"the usage is: trivet devices":                     {"devices", "all"},
	} {
		assert.Contains(t, refuse(t, args...), want)
	}
}

func TestShapesAsOtherToolsPrintThem(t *testing.T) {
	for flag, want := range map[string][]int{
		"a=b=1x3": {1, 3}, "a=b=[1, 3]": {1, 3}, "a=b=(7,)": {7}, "a=b=?x3": {-1, 3}, "a=b=-1,3": {-1, 3}, "a=b=1×3": {1, 3}, "a=b=[]": {},
	} {
		name, shape, err := parseShape(flag)
		require.NoError(t, err)
		assert.Equal(t, "a=b", name)
		assert.Equal(t, want, shape, flag)
	}
	for _, flag := range []string{"1x3", "=1", "a=1xx3", "a=1.5", "a=-2", "a=batch", "a=99999999999999999999"} {
		_, _, err := parseShape(flag)
		assert.ErrorContains(t, err, "as in image=1x3x224x224", flag)
	}
}
