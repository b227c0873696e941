package embed_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/text/embed"
	"github.com/trivet/trivet/text/tokenizer"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	// A service would open a module that the trivet command compiled.
	network, err := onnx.ReadFile("../../testdata/onnx/bert_tiny/model.onnx")
	check(err)
	module, err := compiler.Build(ctx, compiler.Options{Targets: []string{"cpu:native"}}, network)
	check(err)
	model, err := trivet.FromModule(module)
	check(err)
	defer model.Close()

	tok, err := tokenizer.Open("../tokenizer/testdata/small.json")
	check(err)
	embedder, err := embed.New(ctx, model, tok, embed.Options{MaxTokens: 32, Cut: true})
	check(err)
	vectors, err := embedder.Embed(ctx, []string{"red and green", "RED AND GREEN"})
	check(err)

	var cosine float32
	for i := range vectors[0] {
		cosine += vectors[0][i] * vectors[1][i]
	}
	fmt.Printf("%.3f\n", cosine)
	// Output: 1.000
}
