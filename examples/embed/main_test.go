package main

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/testing/embedtest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

const oracle = `import sys, numpy as np, onnxruntime
ids, mask = (np.load(f"{sys.argv[1]}/inputs_2/{name}.npy") for name in ("input_ids", "attention_mask"))
session = onnxruntime.InferenceSession(f"{sys.argv[1]}/model.onnx")
tokens = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": 0 * ids})[0]
means = [row[kept == 1].mean(0) for row, kept in zip(tokens, mask)]
print(np.concatenate([mean / np.linalg.norm(mean) for mean in means]).tolist())`

func TestPoolingAndRanking(t *testing.T) {
	folder := testenv.Testdata(t, "onnx", "bert_tiny")
	s := settings{
		model: filepath.Join(folder, "model.onnx"), tokenizer: embedtest.Tokenizer(t),
		module: filepath.Join(t.TempDir(), "tiny.trivet"), targets: "cpu:native",
	}
	var ranking strings.Builder
	require.NoError(t, run(t.Context(), &ranking, s, []string{"red green", "blue blues and blue", "Red GREEN"}))
	require.Regexp(t, `^red green\n  1\.000  Red GREEN\n +-?0\.\d+  blue blues and blue\n$`, ranking.String())

	inputs := map[string]*ndarray.NDArray{}
	for _, name := range []string{"input_ids", "attention_mask"} {
		var err error
		inputs[name], err = serialize.LoadArray(filepath.Join(folder, "inputs_2", name+".npy"))
		require.NoError(t, err)
	}
	model, err := trivet.Open(s.module)
	require.NoError(t, err)
	defer model.Close()
	outputs, err := model.Run(t.Context(), inputs)
	require.NoError(t, err)
	got, err := ndarray.Data[float32](outputs["embedding"])
	require.NoError(t, err)

	printed, err := exec.CommandContext(t.Context(), testenv.Python(t, "onnxruntime"), "-c", oracle, folder).Output()
	require.NoError(t, err)
	var want []float32
	require.NoError(t, json.Unmarshal(printed, &want))
	testenv.Close(t, want, got, testenv.Model)
}
