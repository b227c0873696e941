// Package decodertest has small decoders, and the tokens that ONNX Runtime writes with them.
package decodertest

import (
	"encoding/json"
	"iter"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// Names lists the decoders. The first two keep their caches in each of the two ways that exports do.
var Names = []string{"llama_genai_int4", "llama_optimum", "llama_genai_fp32", "llama_genai_rotary", "gpt2_optimum"}

// Path returns that of a decoder's ONNX file.
func Path(t testing.TB, name string) string {
	return testenv.Testdata(t, "onnx", "decoders", name, "model.onnx")
}

// Greedy returns a prompt, and the likeliest tokens after it.
func Greedy(t testing.TB, name string) (prompt, tokens []int) {
	data, err := os.ReadFile(testenv.Testdata(t, "onnx", "decoders", name, "greedy.json"))
	require.NoError(t, err)
	var greedy struct{ Prompt, Tokens []int }
	require.NoError(t, json.Unmarshal(data, &greedy))
	return greedy.Prompt, greedy.Tokens
}

// Collect returns the tokens up to an error.
func Collect(stream iter.Seq2[int, error]) (tokens []int, err error) {
	for token, err := range stream {
		if err != nil {
			return tokens, err
		}
		tokens = append(tokens, token)
	}
	return tokens, nil
}
