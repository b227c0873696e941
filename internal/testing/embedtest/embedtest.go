// Package embedtest makes a small model and tokenizer, for tests of programs that embed texts.
package embedtest

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// Tokenizer returns the path of a tokenizer.json with the tokens [PAD], [UNK], [CLS], [SEP], red, green, blue and ##s,
// in that order.
func Tokenizer(t testing.TB) string {
	return filepath.Join(testenv.Root(t), "text", "tokenizer", "testdata", "small.json")
}

// Counter writes a module whose vector for a text counts each of those eight tokens, and returns its path.
func Counter(t testing.TB) string {
	t.Helper()
	ids := te.Placeholder("input_ids", ndarray.Int64, te.Size("batch"), te.Size("sequence"))
	mask := te.Placeholder("attention_mask", ndarray.Int64, ids.Shape()...)
	hot := ops.Cast(ops.OneHot(ids, te.Const(8), -1), ndarray.Int64)
	counts := ops.Cast(ops.Sum(ops.Map(te.Expr.Mul, hot, ops.Unsqueeze(mask, -1)), 1), ndarray.Float32)
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}},
		te.NewFunc("embed", []*te.Tensor{ids, mask}, counts.Named("embedding")))
	require.NoError(t, err)
	defer module.Close()
	path := filepath.Join(t.TempDir(), "counts.trivet")
	require.NoError(t, module.SaveToFile(path, ""))
	return path
}
