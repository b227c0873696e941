// Package embeddingtest makes small files for tests of programs that use package embedding.
package embeddingtest

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

const tokenizer = `{
	"normalizer": {"type": "BertNormalizer", "clean_text": true, "lowercase": true},
	"pre_tokenizer": {"type": "BertPreTokenizer"},
	"post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
	"model": {
		"type": "WordPiece", "unk_token": "[UNK]", "continuing_subword_prefix": "##", "max_input_chars_per_word": 100,
		"vocab": {"[PAD]": 0, "[UNK]": 1, "[CLS]": 2, "[SEP]": 3, "red": 4, "green": 5, "blue": 6, "##s": 7}
	}
}`

// Tokenizer writes a tokenizer.json with the tokens [PAD], [UNK], [CLS], [SEP], red, green, blue and ##s, in that order.
func Tokenizer(t testing.TB) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "tokenizer.json")
	require.NoError(t, os.WriteFile(path, []byte(tokenizer), 0o644))
	return path
}

// Files writes a [Tokenizer], and a module whose vector for a text counts each of its eight tokens.
func Files(t testing.TB) (modulePath, tokenizerPath string) {
	t.Helper()
	ids := te.Placeholder("input_ids", ndarray.Int64, te.Size("batch"), te.Size("sequence"))
	mask := te.Placeholder("attention_mask", ndarray.Int64, ids.Shape()...)
	hot := ops.Cast(ops.OneHot(ids, te.Const(8), -1), ndarray.Int64)
	counts := ops.Cast(ops.Sum(ops.Map(te.Expr.Mul, hot, ops.Unsqueeze(mask, -1)), 1), ndarray.Float32)
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}},
		te.NewFunc("embed", []*te.Tensor{ids, mask}, counts.Named("embedding")))
	require.NoError(t, err)
	defer module.Close()
	modulePath = filepath.Join(t.TempDir(), "counts.trivet")
	require.NoError(t, module.SaveToFile(modulePath, ""))
	return modulePath, Tokenizer(t)
}
