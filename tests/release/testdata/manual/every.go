package page

import (
	"context"
	"fmt"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/serialize"
)

var (
	ctx              = context.Background()
	image            *ndarray.NDArray // for model.onnx
	ids, mask, types *ndarray.NDArray // for minilm.onnx

	// prepare is what a page's own file needs done first. The working folder holds the props by then.
	prepare = func() {}
)

func setUp() {
	load := func(name string) *ndarray.NDArray { return must(serialize.LoadArray(name + ".npy")) }
	image, ids, mask, types = load("image"), load("input_ids"), load("attention_mask"), load("token_type_ids")
	prepare()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func failure(place string, err error) error {
	if err == nil {
		return fmt.Errorf("%s should fail", place)
	}
	return fmt.Errorf("%s: %w", place, err)
}
