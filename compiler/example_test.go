package compiler_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func ExampleBuild() {
	x := te.Placeholder("x", ndarray.Float32, te.Size("n"))
	y := te.Compute("y", x.Shape(), func(i te.Expr) te.Expr { return x.At(i).Mul(x.At(i)) })
	options := compiler.Options{Targets: []string{"cpu:native"}}
	module, err := compiler.Build(context.Background(), options, te.NewFunc("square", []*te.Tensor{x}, y))
	if err != nil {
		log.Fatal(err)
	}
	defer module.Close() // module.SaveToFile("square.trivet", "") would keep it

	square, err := module.Func("square")
	if err != nil {
		log.Fatal(err)
	}
	in, _ := ndarray.FromSlice([]float32{1, 2, 3}, 3)
	out, _ := ndarray.New(ndarray.Float32, 3)
	if _, err := square.Call(in, out); err != nil {
		log.Fatal(err)
	}
	fmt.Println(out)
	// Output: float32[3] [1 4 9]
}
