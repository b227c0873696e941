package generate_test

import (
	"context"
	"iter"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/decodertest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/text/generate"
)

const concatenating, grouped = "llama_optimum", "llama_genai_fp32"

type arrays = map[string]*ndarray.NDArray

func imported(t testing.TB, name string, options ...onnx.Option) *te.Func {
	fn, err := onnx.ReadFile(decodertest.Path(t, name), options...)
	require.NoError(t, err)
	return fn
}

func compiled(t testing.TB, fn *te.Func) *trivet.Model {
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}}, fn)
	require.NoError(t, err)
	model, err := trivet.FromModule(module)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

func generatorOf(t testing.TB, model *trivet.Model) *generate.Generator {
	g, err := generate.New(model)
	require.NoError(t, err)
	return g
}

type writer interface {
	Tokens(context.Context, []int, generate.Options) iter.Seq2[int, error]
}

func written(t *testing.T, w writer, prompt []int, o generate.Options) []int {
	tokens, err := decodertest.Collect(w.Tokens(t.Context(), prompt, o))
	require.NoError(t, err)
	return tokens
}

func drawn(t *testing.T, count int) []int {
	const leastVocabulary = 96
	random, tokens := testenv.Random(t, 1, uint64(count)), make([]int, count)
	for i := range tokens {
		tokens[i] = random.IntN(leastVocabulary)
	}
	return tokens
}

// requireLikeliest runs the whole text as the model was exported, with the fixture's empty caches, as the suite checks it
// against ONNX Runtime. No token after the prompt may be less likely than another, but for rounding.
func requireLikeliest(t *testing.T, model *trivet.Model, name string, prompt, tokens []int) {
	text, inputs := slices.Concat(prompt, tokens), fixtureInputs(t, name)
	for input, value := range map[string]func(int) int{
		"input_ids": func(i int) int { return text[i] }, "attention_mask": func(int) int { return 1 }, "position_ids": func(i int) int { return i },
	} {
		values := make([]int64, len(text))
		for i := range values {
			values[i] = int64(value(i))
		}
		if array, err := ndarray.FromSlice(values, 1, len(values)); assert.NoError(t, err) && inputs[input] != nil {
			inputs[input] = array
		}
	}
	outputs, err := model.Run(t.Context(), inputs)
	require.NoError(t, err)
	logits, err := ndarray.Data[float32](outputs["logits"])
	require.NoError(t, err)
	rows := slices.Collect(slices.Chunk(logits, len(logits)/len(text)))
	for i, token := range tokens {
		row := rows[len(prompt)-1+i]
		require.InEpsilon(t, slices.Max(row), row[token], 1e-3, "token %d after a prompt of %d", i, len(prompt))
	}
}

func fixtureInputs(t *testing.T, name string) arrays {
	paths, err := filepath.Glob(testenv.Testdata(t, "onnx", "decoders", name, "inputs", "*.npy"))
	require.NoError(t, err)
	inputs := arrays{}
	for _, path := range paths {
		inputs[strings.TrimSuffix(filepath.Base(path), ".npy")], err = serialize.LoadArray(path)
		require.NoError(t, err)
	}
	return inputs
}

func TestLongTextsCrossChunksWindowsAndCapacities(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for name, lengths := range map[string][][2]int{concatenating: {{1, 3}, {20, 500}, {129, 3}, {300, 3}}, grouped: {{1, 127}, {31, 3}, {32, 3}, {33, 3}}} {
		model := compiled(t, imported(t, name))
		require.NotNil(t, model.Form("step"))
		for _, length := range lengths {
			prompt := drawn(t, length[0])
			tokens := written(t, generatorOf(t, model), prompt, generate.Options{MaxTokens: length[1], IgnoreEnd: true, ContextLength: 2000})
			require.Len(t, tokens, length[1])
			requireLikeliest(t, model, name, prompt, tokens)
		}
	}
}

// withoutForms returns a decoder that reads a cache in one more way, so that it can only run as it was exported.
func withoutForms(fn *te.Func) *te.Func {
	inputs := fn.Inputs()
	return te.NewFunc("main", inputs, append(fn.Outputs(), ops.Sum(inputs[len(inputs)-1]).Named("extra"))...)
}

func TestAConversationWritesWhatAFreshStartWould(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	for _, c := range []struct {
		fn       *te.Func
		hasForms bool
	}{{imported(t, concatenating), true}, {imported(t, grouped), true}, {withoutForms(imported(t, grouped)), false}} {
		model := compiled(t, c.fn)
		require.Equal(t, c.hasForms, model.Form("step") != nil)
		g, o := generatorOf(t, model), generate.Options{MaxTokens: 8, IgnoreEnd: true}
		conversation, first := g.NewConversation(), drawn(t, 30)
		second := slices.Concat(first, written(t, conversation, first, o), drawn(t, 5))
		assert.Equal(t, 37, conversation.Len())
		for _, prompt := range [][]int{second, second, slices.Concat(first[:9], drawn(t, 4)), first[:1], drawn(t, 40)} {
			assert.Equal(t, written(t, g, prompt, o), written(t, conversation, prompt, o))
		}
		require.NoError(t, conversation.Close())
		assert.Zero(t, conversation.Len())
	}
}

func TestAnEncoderDecoderKeepsTheEncodersCache(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	const name, states = "seq2seq_merged", "encoder_hidden_states"
	model, prompt := compiled(t, imported(t, name)), []int{1, 7, 30}
	g, o := generatorOf(t, model), generate.Options{MaxTokens: 6}
	_, err := decodertest.Collect(g.Tokens(t.Context(), prompt, o))
	require.ErrorContains(t, err, `the model also takes "encoder_hidden_states"`)

	o.Inputs = arrays{states: fixtureInputs(t, name)[states]}
	conversation := g.NewConversation()
	for range 2 {
		tokens := written(t, conversation, prompt, o)
		require.Len(t, tokens, 6)
		requireLikeliest(t, model, name, prompt, tokens)
		prompt = slices.Concat(prompt, tokens, []int{4, 5})
	}
}

func TestGenerating(t *testing.T) {
	t.Parallel()
	model := compiled(t, imported(t, grouped))
	g := generatorOf(t, model)
	prompt, greedy := decodertest.Greedy(t, grouped)

	t.Run("an end token stops the text, and is left out", func(t *testing.T) {
		assert.Equal(t, greedy[:3], written(t, g, prompt, generate.Options{EndTokens: []int{0, greedy[3]}}))
		assert.Equal(t, greedy[:9], written(t, g, prompt, generate.Options{EndTokens: greedy, IgnoreEnd: true, MaxTokens: 9}))
	})
	t.Run("each goroutine gets what it would alone", func(t *testing.T) {
		sampled := func(seed int) generate.Options {
			return generate.Options{MaxTokens: 40, IgnoreEnd: true, Temperature: 1, TopK: 20, TopP: 0.95, Seed: uint64(seed)}
		}
		together := make([][]int, 8)
		var group sync.WaitGroup
		for i := range together {
			group.Go(func() { together[i], _ = decodertest.Collect(g.Tokens(t.Context(), prompt, sampled(i))) })
		}
		group.Wait()
		for i, tokens := range together {
			assert.Equal(t, written(t, g, prompt, sampled(i)), tokens)
		}
		assert.NotEqual(t, together[0], together[1])
	})
	t.Run("the context's limit is an error", func(t *testing.T) {
		tokens, err := decodertest.Collect(g.Tokens(t.Context(), prompt, generate.Options{IgnoreEnd: true}))
		require.ErrorIs(t, err, generate.ErrTooLong)
		assert.ErrorContains(t, err, "the cache is full, at the limit of 128")
		assert.Len(t, tokens, 128+1-len(prompt))
		_, err = decodertest.Collect(g.Tokens(t.Context(), drawn(t, 129), generate.Options{}))
		assert.ErrorContains(t, err, "the prompt has 129, and the limit is 128")
	})
	t.Run("cancelling frees the cache within a step", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		conversation := g.NewConversation()
		var errs []error
		for _, err := range conversation.Tokens(ctx, prompt, generate.Options{}) {
			errs = append(errs, err)
			cancel()
		}
		require.Len(t, errs, 2)
		assert.ErrorIs(t, errs[1], context.Canceled)
		assert.Zero(t, conversation.Len())
	})
	t.Run("a conversation serves one loop", func(t *testing.T) {
		conversation := g.NewConversation()
		for range conversation.Tokens(t.Context(), prompt, generate.Options{MaxTokens: 1}) {
			_, err := decodertest.Collect(conversation.Tokens(t.Context(), prompt, generate.Options{}))
			assert.ErrorContains(t, err, "in another loop")
		}
	})
	t.Run("bad arguments are refused", func(t *testing.T) {
		for want, c := range map[string]struct {
			prompt []int
			o      generate.Options
		}{
			"the prompt is empty":         {},
			"token 1 of the prompt is -1": {prompt: []int{1, -1}},
			"vocabulary has 128":          {prompt: []int{128}},
			"Options.MaxTokens":           {prompt, generate.Options{MaxTokens: -1}},
			"Options.Temperature":         {prompt, generate.Options{Temperature: -1}},
			"a probability":               {prompt, generate.Options{Temperature: 1, TopP: 90}},
			"nothing is drawn":            {prompt, generate.Options{TopK: 40}},
			`no use for "image"`:          {prompt, generate.Options{Inputs: arrays{"image": nil}}},
		} {
			_, err := decodertest.Collect(g.Tokens(t.Context(), c.prompt, c.o))
			assert.ErrorContains(t, err, want)
		}
	})
}

func TestOtherModelsAreRefused(t *testing.T) {
	t.Parallel()
	tokens := te.Size("tokens")
	ids, one := te.Placeholder("input_ids", ndarray.Int64, te.Const(1), tokens), te.Placeholder("input_ids", ndarray.Int64, te.Dims(1, 1)...)
	logitsOf := func(ids *te.Tensor) *te.Tensor {
		return ops.Unsqueeze(ops.Cast(ids, ndarray.Float32), 2).Named("logits")
	}
	for want, fn := range map[string]*te.Func{
		"it gives no logits":       te.NewFunc("f", []*te.Tensor{ids}, ops.Cast(ids, ndarray.Float32)),
		"with the tokens symbolic": te.NewFunc("f", []*te.Tensor{one}, logitsOf(one)),
		"export it with its cache": te.NewFunc("f", []*te.Tensor{ids}, logitsOf(ids)),
	} {
		_, err := generate.New(compiled(t, fn))
		assert.ErrorContains(t, err, want)
	}
}

func TestTheFormsShareTheWeights(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	constantBytes := func(fn *te.Func) int64 {
		module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}}, fn)
		require.NoError(t, err)
		defer module.Close()
		targets, err := plan.Describe(module)
		require.NoError(t, err)
		return targets[0].ConstantBytes
	}
	fn := imported(t, grouped)
	assert.Equal(t, constantBytes(withoutForms(fn)), constantBytes(fn))
}

func TestTheConfigurationMayBeOutsideAFolderCalledONNX(t *testing.T) {
	root := t.TempDir()
	require.NoError(t, os.CopyFS(filepath.Join(root, "onnx"), os.DirFS(filepath.Dir(decodertest.Path(t, concatenating)))))
	require.NoError(t, os.Rename(filepath.Join(root, "onnx", "config.json"), filepath.Join(root, "config.json")))
	fn, err := onnx.ReadFile(filepath.Join(root, "onnx", "model.onnx"))
	require.NoError(t, err)
	assert.Equal(t, []string{"config.json", "generation_config.json"}, slices.Sorted(maps.Keys(fn.Metadata())))
}

func BenchmarkStep(b *testing.B) {
	for _, name := range []string{concatenating, grouped} {
		b.Run(name, func(b *testing.B) {
			const length = 100
			conversation, prompt := generatorOf(b, compiled(b, imported(b, name))).NewConversation(), make([]int, length)
			b.ReportAllocs()
			for b.Loop() { // all but the prompt's last token stays in the cache
				_, err := decodertest.Collect(conversation.Tokens(b.Context(), prompt, generate.Options{MaxTokens: 1}))
				require.NoError(b, err)
			}
		})
	}
}

func TestAConfigurationThatLinksElsewhereIsLeftOut(t *testing.T) {
	testenv.Linux(t)
	folder, own := t.TempDir(), filepath.Dir(decodertest.Path(t, concatenating))
	for name, from := range map[string]string{"model.onnx": own, "config.json": own, "genai_config.json": filepath.Dir(decodertest.Path(t, grouped))} {
		require.NoError(t, os.Symlink(filepath.Join(from, name), filepath.Join(folder, name)))
	}
	fn, err := onnx.ReadFile(filepath.Join(folder, "model.onnx"))
	require.NoError(t, err)
	assert.Equal(t, []string{"config.json"}, slices.Sorted(maps.Keys(fn.Metadata())))
}
