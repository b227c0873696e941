package embed_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/embedtest"
	"github.com/trivet/trivet/internal/testing/published"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/text/embed"
	"github.com/trivet/trivet/text/tokenizer"
)

func compile(t *testing.T, fn *te.Func) *trivet.Model {
	module, err := compiler.Build(t.Context(), compiler.Options{Targets: []string{"cpu:native"}}, fn)
	require.NoError(t, err)
	model, err := trivet.FromModule(module)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, model.Close()) })
	return model
}

func read(t *testing.T, path string) *te.Func {
	fn, err := onnx.ReadFile(path)
	require.NoError(t, err)
	return fn
}

func open(t *testing.T, path string) *tokenizer.Tokenizer {
	tok, err := tokenizer.Open(path)
	require.NoError(t, err)
	return tok
}

var texts = []string{"red", "blues, greens and reds", "", "green", strings.Repeat("blue red ", 9), "Red Green"}

// oracle prints ONNX Runtime's vectors for each text alone, or for each with a query before it.
const oracle = `import json, sys, numpy as np, onnxruntime, tokenizers
file = json.load(open(sys.argv[2]))
file["normalizer"]["handle_chinese_chars"] = False
file["added_tokens"] = []
tokenizer, session = tokenizers.Tokenizer.from_str(json.dumps(file)), onnxruntime.InferenceSession(sys.argv[1])
def tokens(text):
    e = tokenizer.encode(*filter(None, [sys.argv[3]]), text)
    inputs = {"input_ids": e.ids, "attention_mask": e.attention_mask, "token_type_ids": e.type_ids}
    return session.run(None, {i.name: np.array([inputs[i.name]]) for i in session.get_inputs()})[0][0]
print(json.dumps({"Mean": [tokens(t).mean(0).tolist() for t in sys.argv[4:]], "First": [tokens(t)[0].tolist() for t in sys.argv[4:]]}))`

func askOracle(t *testing.T, model, query string) (want struct{ Mean, First [][]float32 }) {
	args := append([]string{"-c", oracle, model, embedtest.Tokenizer(t), query}, texts...)
	printed, err := exec.CommandContext(t.Context(), testenv.Python(t, "onnxruntime", "tokenizers"), args...).Output()
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(printed, &want))
	return want
}

func TestPoolingIsOfEachTextAlone(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	path := testenv.Testdata(t, "onnx", "bert_tiny", "model.onnx")
	model, want := compile(t, read(t, path)), askOracle(t, path, "")
	for pooling, vectors := range map[embed.Pooling][][]float32{embed.Mean: want.Mean, embed.First: want.First} {
		embedder, err := embed.New(t.Context(), model, open(t, embedtest.Tokenizer(t)), embed.Options{Pooling: pooling, Unscaled: true})
		require.NoError(t, err)
		got, err := embedder.Embed(t.Context(), texts)
		require.NoError(t, err)
		for i := range texts {
			testenv.Close(t, vectors[i], got[i], testenv.Model)
		}
	}
}

func TestScoresAreOfPairs(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	path := testenv.Testdata(t, "onnx", "bert_tiny", "model.onnx")
	network := read(t, path)
	tokens := network.Outputs()[0]
	logits := te.Compute("logits", te.Shape{tokens.Dim(0), te.Const(1)}, func(i []te.Expr) te.Expr { return tokens.At(i[0], te.Const(0), i[1]) })
	model, tok := compile(t, te.NewFunc("rerank", network.Inputs(), logits)), open(t, embedtest.Tokenizer(t))
	reranker, err := embed.NewReranker(t.Context(), model, tok, embed.Options{})
	require.NoError(t, err)
	got, err := reranker.Score(t.Context(), "greens", texts)
	require.NoError(t, err)
	var want []float32
	for _, vector := range askOracle(t, path, "greens").First {
		want = append(want, vector[0])
	}
	testenv.Close(t, want, got, testenv.Model)
}

func TestADynamicallyQuantisedModelGivesEachTextItsOwnRanges(t *testing.T) {
	t.Parallel()
	model := compile(t, read(t, testenv.Testdata(t, "onnx", "quantised", "dynamic_bert", "model.onnx")))
	embedder, err := embed.New(t.Context(), model, open(t, embedtest.Tokenizer(t)), embed.Options{})
	require.NoError(t, err)
	together, err := embedder.Embed(t.Context(), texts)
	require.NoError(t, err)
	var group sync.WaitGroup
	for i, text := range texts {
		group.Go(func() {
			alone, err := embedder.Embed(t.Context(), []string{text})
			assert.NoError(t, err)
			assert.Equal(t, together[i:i+1], alone)
		})
	}
	group.Wait()
}

func TestALongTextIsCutOrRefused(t *testing.T) {
	model, err := trivet.Open(embedtest.Counter(t))
	require.NoError(t, err)
	defer model.Close()
	tok, long := open(t, embedtest.Tokenizer(t)), []string{"Reds, [SEP]", strings.Repeat("blue ", 1000)}
	embedWith := func(ctx context.Context, o embed.Options) ([][]float32, error) {
		embedder, err := embed.New(t.Context(), model, tok, o)
		require.NoError(t, err)
		return embedder.Embed(ctx, long)
	}
	vectors, err := embedWith(t.Context(), embed.Options{MaxTokens: 256, Cut: true, Literal: true})
	require.NoError(t, err)
	assert.Equal(t, [][]float32{{0, 4, 1, 1, 1, 0, 0, 1}, {0, 0, 1, 1, 0, 0, 254, 0}}, vectors)

	_, err = embedWith(t.Context(), embed.Options{})
	require.ErrorIs(t, err, embed.ErrTooLong)
	require.ErrorContains(t, err, "text 1 has 1002 tokens, and the limit is 512")

	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = embedWith(cancelled, embed.Options{Cut: true})
	require.ErrorIs(t, err, context.Canceled)

	_, err = embed.NewReranker(t.Context(), model, tok, embed.Options{})
	assert.ErrorContains(t, err, "gives 8 numbers for each pair")
}

func TestOtherModelsAreToldWhy(t *testing.T) {
	t.Parallel()
	batch, length := te.Size("batch"), te.Size("length")
	for want, input := range map[string]*te.Tensor{
		`the model takes "pixels"`:          te.Placeholder("pixels", ndarray.Int64, batch, length),
		"batch and length must be symbolic": te.Placeholder("input_ids", ndarray.Int32, te.Dims(1, 128)...),
		"use NewReranker":                   te.Placeholder("input_ids", ndarray.Int32, batch, length),
	} {
		model := compile(t, te.NewFunc("f", []*te.Tensor{input}, ops.Sum(ops.Cast(input, ndarray.Float32), 1)))
		_, err := embed.New(t.Context(), model, open(t, embedtest.Tokenizer(t)), embed.Options{})
		assert.ErrorContains(t, err, want)
	}
}

// Pooling would scale such a score to a length of 1, and leave only its sign.
func TestARerankerRefusesAScoreForEachToken(t *testing.T) {
	t.Parallel()
	ids := te.Placeholder("input_ids", ndarray.Int32, te.Size("batch"), te.Size("length"))
	model := compile(t, te.NewFunc("f", []*te.Tensor{ids}, ops.Unsqueeze(ops.Cast(ids, ndarray.Float32), -1)))
	_, err := embed.NewReranker(t.Context(), model, open(t, embedtest.Tokenizer(t)), embed.Options{})
	assert.ErrorContains(t, err, "for each token")
}

func TestMiniLMGivesSentenceTransformersVectors(t *testing.T) {
	t.Parallel()
	const repository = "Xenova/all-MiniLM-L6-v2"
	model := compile(t, read(t, published.File(t, repository, "onnx/model.onnx")))
	embedder, err := embed.New(t.Context(), model, open(t, published.File(t, repository, "tokenizer.json")), embed.Options{MaxTokens: 256, Cut: true})
	require.NoError(t, err)
	data, err := os.ReadFile("testdata/minilm.json")
	require.NoError(t, err)
	var want struct {
		Texts   []string
		Vectors [][]float32
	}
	require.NoError(t, json.Unmarshal(data, &want))
	got, err := embedder.Embed(t.Context(), want.Texts)
	require.NoError(t, err)
	require.Len(t, got, 4)
	for i := range got {
		testenv.Close(t, want.Vectors[i], got[i], testenv.Model)
	}
}
