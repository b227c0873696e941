// Command service prints a model's logits for an image, and writes no file.
package main

import (
	"context"
	"encoding/json"
	"os"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	model := must(trivet.Open(os.Args[1]))
	outputs := must(model.Run(context.Background(), must(serialize.LoadArrays(os.Args[2]))))
	must(os.Stdout.Write(must(json.Marshal(must(ndarray.Data[float32](outputs["logits"]))))))
}
