package blas_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet/contrib/blas"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func ExampleMatMul() {
	n := te.Size("n")
	x := te.Placeholder("x", ndarray.Float32, n, n)
	square := te.NewFunc("square", []*te.Tensor{x}, blas.MatMul(x, x).Named("y"))

	values, err := ndarray.FromSlice([]float32{1, 2, 3, 4}, 2, 2)
	if err != nil {
		log.Fatal(err)
	}
	out, err := square.Eval(context.Background(), map[string]*ndarray.NDArray{"x": values})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ndarray.Data[float32](out["y"]))
	// Output: [7 10 15 22] <nil>
}
