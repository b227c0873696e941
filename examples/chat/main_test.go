package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/published"
	"github.com/trivet/trivet/internal/testing/testenv"
)

func TestTheAnswerIsONNXRuntimes(t *testing.T) {
	testenv.Slow(t)
	s := settings{target: "cpu:native", quantize: "int8", maxTokens: 7}
	for _, name := range []string{"config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"} {
		s.folder = filepath.Dir(published.File(t, repository, name))
	}
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	var answer strings.Builder
	require.NoError(t, run(t.Context(), &answer, s, "What is the capital of France?"))
	require.Equal(t, "The capital of France is Paris.\n", answer.String()) // its answer in float32
}
