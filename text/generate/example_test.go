package generate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/onnx"
	"github.com/trivet/trivet/text/generate"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	// A service would open a module that the trivet command compiled.
	network, err := onnx.ReadFile("../../testdata/onnx/decoders/llama_optimum/model.onnx")
	check(err)
	module, err := compiler.Build(ctx, compiler.Options{Targets: []string{"cpu:native"}}, network)
	check(err)
	model, err := trivet.FromModule(module)
	check(err)
	defer model.Close()

	generator, err := generate.New(model)
	check(err)
	for token, err := range generator.Tokens(ctx, []int{72, 25, 25, 15, 58, 34, 8}, generate.Options{MaxTokens: 3}) {
		check(err)
		fmt.Println(token)
	}
	// Output:
	// 5
	// 54
	// 13
}
