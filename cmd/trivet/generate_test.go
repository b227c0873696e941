package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/cmd/trivet/internal/command"
	"github.com/trivet/trivet/internal/testing/decodertest"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func listed(tokens []int) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(tokens), "[]"), " ", ",")
}

func TestGenerate(t *testing.T) {
	testenv.Program(t, "cc")
	const name = "llama_optimum"
	source, module := decodertest.Path(t, name), filepath.Join(t.TempDir(), "decoder.trivet")
	prompt, want := decodertest.Greedy(t, name)
	succeed(t, "compile", source, "-o", module, "--target", "cpu:native")
	assert.Equal(t, listed(want[:5])+"\n", succeed(t, "generate", source, "--tokens", listed(prompt), "--max-tokens", "5"))

	written := decode[command.Written](t, succeed(t, "generate", module, "--tokens", listed(prompt), "--max-tokens", "24", "--json"))
	assert.Equal(t, want, written.Tokens)
	assert.Positive(t, written.PromptTokensPerS)
	assert.Positive(t, written.TokensPerS)

	assert.Contains(t, refuse(t, "generate", module), "give either a prompt")
	assert.Contains(t, refuse(t, "generate", module, "red"), "--tokenizer can name")
	assert.Contains(t, refuse(t, "generate", module, "--tokens", "1", "--top-p", "0.9"), "set --temperature too")
	assert.Contains(t, refuse(t, "generate", module, "--tokens", "1", "--quantize", "int8"), "is compiled already")
	assert.Contains(t, refuse(t, "generate", module, "--tokens", "1", "--ignore-eos", "--json"), "at the limit of 128")

	t.Run("text", func(t *testing.T) {
		words, path := make([]string, 128), filepath.Join(t.TempDir(), "words.json")
		for i := range words {
			words[i] = fmt.Sprintf(`"w%d": %[1]d`, i)
		}
		file := `{"pre_tokenizer": {"type": "WhitespaceSplit"}, "model": {"type": "WordPiece", "unk_token": "w0", "max_input_chars_per_word": 9, "vocab": {` + strings.Join(words, ",") + `}}}`
		require.NoError(t, os.WriteFile(path, []byte(file), 0o600))
		asText := func(tokens []int) string { return " w" + strings.ReplaceAll(listed(tokens), ",", " w") }
		assert.Equal(t, asText(want[:3])+"\n", succeed(t, "generate", module, asText(prompt), "--tokenizer", path, "--max-tokens", "3"))
	})
}
