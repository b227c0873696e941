package onnx

import (
	"flag"
	"testing"
)

var exports = flag.Bool("exports", false, "export networks from PyTorch and check them, which takes minutes")

var published = flag.Bool("published", false, "download a quantised model from huggingface.co, and check it")

func TestPublishedQuantisedModel(t *testing.T) {
	if !*published {
		t.Skip("needs -published")
	}
	cases := generatedCases(t, "published.py")
	requireImported(t, cases)
	compileAndCheck(t, cases, 1)
}

func TestExportedNetworks(t *testing.T) {
	if !*exports {
		t.Skip("needs -exports, onnxscript, and the packages of bench/requirements.txt")
	}
	cases := generatedCases(t, "exports.py", "torch", "torchvision", "transformers", "onnxscript")
	requireImported(t, cases)
	compileAndCheck(t, cases, 1)
}
