package tests

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/decodertest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
	"github.com/trivet/trivet/text/generate"
)

// saved returns the path of one module with code for all the targets.
func saved(t *testing.T, options compiler.Options, fns ...*te.Func) string {
	module, err := compiler.Build(t.Context(), options, fns...)
	require.NoError(t, err)
	defer func() { require.NoError(t, module.Close()) }()
	path := filepath.Join(t.TempDir(), "together.trivet")
	require.NoError(t, module.SaveToFile(path, ""))
	return path
}

// Targets share passes' outcomes and constants, so one may disturb another only when they are built together.
func TestEveryKindOfTargetInOneFile(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	testenv.Program(t, "clang-19", "clang")
	testenv.NVRTC(t)
	decoder, err := onnx.ReadFile(decodertest.Path(t, decodertest.Names[0]))
	require.NoError(t, err)
	scheduled := scheduledSubjects(t)
	subjects := []subject{quantisedModel(t, "dynamic_conv"), fixture(t, "control/gru"), scheduled[len(scheduled)-1]}
	fns, calls := []*te.Func{decoder}, []trial.Call{}
	for _, s := range subjects {
		fns, calls = append(fns, s.fn), append(calls, s.namedCalls()...)
	}
	targets := []string{"cpu:portable", "cpu:vnni", "cpu:neon", "rocm:gfx942", "rocm:gfx1100", "cuda:sm_90", backendNamed("lavapipe").target}
	path := saved(t, compiler.Options{Targets: targets}, fns...)

	prompt, want := decodertest.Greedy(t, decodertest.Names[0])
	for _, name := range []string{"portable", "neon", "gfx942", "gfx1100", "cuda", "lavapipe"} {
		t.Run(name, func(t *testing.T) {
			b := backendNamed(name)
			b.require(t)
			reportVerdicts(t, calls, b.run(t, path, calls))
			if b.device == qemu {
				return
			}
			model, err := trivet.Open(path, trivet.WithDevice(b.device), trivet.WithFunction(decoder.Name()))
			require.NoError(t, err)
			defer func() { require.NoError(t, model.Close()) }()
			assert.Equal(t, want, greedy(t, model, prompt, len(want)))
		})
	}
}

func greedy(t *testing.T, model *trivet.Model, prompt []int, count int) []int {
	generator, err := generate.New(model)
	require.NoError(t, err)
	tokens, err := decodertest.Collect(generator.Tokens(t.Context(), prompt, generate.Options{MaxTokens: count}))
	require.NoError(t, err)
	return tokens
}
