package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io"
	"io/fs"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// goOption matches the name of an option in Go.
const goOption = `\bWith[A-Z]|\b(Options|Tuning)\.[A-Z]|\bSetThreads\b`

// phrasesIn returns the string literals of several words in a Go file.
func phrasesIn(t *testing.T, path string) (phrases []string) {
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
	require.NoError(t, err)
	for node := range ast.Preorder(file) {
		if literal, ok := node.(*ast.BasicLit); ok && literal.Kind == token.STRING && strings.Contains(literal.Value, " ") {
			phrase, err := strconv.Unquote(literal.Value)
			require.NoError(t, err)
			phrases = append(phrases, phrase)
		}
	}
	return phrases
}

func TestEveryOptionThatAMessageNamesBecomesAFlag(t *testing.T) {
	run, _, err := newRoot(io.Discard, io.Discard).Find([]string{"run"})
	require.NoError(t, err)
	reworded := 0
	require.NoError(t, filepath.WalkDir(testenv.Root(t), func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bench", "embed", "examples", "testdata", "tests"}, entry.Name()):
			return fs.SkipDir
		case !strings.HasSuffix(path, ".go") || strings.HasSuffix(path, "_test.go"):
			return nil
		}
		for _, phrase := range phrasesIn(t, path) {
			message := inFlags(run, phrase)
			assert.NotRegexp(t, goOption, message, "%s: add the option to flagsByOption", path)
			if message != phrase {
				reworded++
			}
		}
		return nil
	}))
	assert.Positive(t, reworded)
	for option, flag := range flagsByOption {
		hasFlag := func(cmd *cobra.Command) bool { return cmd.Flags().Lookup(flag) != nil }
		assert.True(t, slices.ContainsFunc(run.Root().Commands(), hasFlag), option)
	}
}

func TestOnlyOptionsAreReworded(t *testing.T) {
	run, _, err := newRoot(io.Discard, io.Discard).Find([]string{"run"})
	require.NoError(t, err)
	for message, want := range map[string]string{
		"(fix them with WithShape) or onnx.WithConstant.":   "(fix them with --shape) or --constant.",
		"set compiler.Options.Strict, or Options.Strict":    "set --strict, or --strict",
		"with serialize.WithTVMRelease":                     "with trivet convert --tvm",
		`import a/WithShape: input "a \" WithShape" is odd`: `import a/WithShape: input "a \" WithShape" is odd`,
		"import WithShape.onnx":                             "import WithShape.onnx",
	} {
		assert.Equal(t, want, inFlags(run, message))
	}
}
