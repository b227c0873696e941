//go:build linux

package release

import (
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/decodertest"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/text/generate"
)

// decoderSince is the first format version that has decoder.trivet, which is goldenDecoder compiled.
const decoderSince, goldenDecoder = 2, "llama_genai_int4"

func writeDecoder(t *testing.T, folder string) {
	fn, err := onnx.ReadFile(decodertest.Path(t, goldenDecoder))
	require.NoError(t, err)
	built, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:portable"}}, fn)
	require.NoError(t, err)
	require.NoError(t, built.SaveToFile(filepath.Join(folder, "decoder.trivet"), ""))
}

func TestGoldenDecodersGenerateInPlace(t *testing.T) {
	if runtime.GOARCH != "amd64" {
		t.Skip("the file has only x86 code")
	}
	forEachVersion(t, func(t *testing.T, folder string) {
		if versionOf(t, filepath.Join(folder, "model.trivet")) < decoderSince {
			return
		}
		model, err := trivet.Open(filepath.Join(folder, "decoder.trivet"))
		require.NoError(t, err)
		defer func() { require.NoError(t, model.Close()) }()
		for _, form := range []string{"prompt", "step"} {
			require.NotNil(t, model.Form(form), form)
			assert.Len(t, model.Form(form).InPlace(), len(model.Outputs())-1, form)
		}
		generator, err := generate.New(model)
		require.NoError(t, err)
		prompt, want := decodertest.Greedy(t, goldenDecoder)
		got, err := decodertest.Collect(generator.Tokens(t.Context(), prompt, generate.Options{MaxTokens: len(want)}))
		require.NoError(t, err)
		assert.Equal(t, want, got)
	})
}
