package te_test

import (
	"context"
	"fmt"
	"log"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func Example() {
	n := te.Size("n")
	x := te.Placeholder("x", ndarray.Float32, n, te.Const(2))
	norm := te.Compute("norm", te.Shape{n}, func(i te.Expr) te.Expr {
		return te.Sum(te.Dims(2), func(k te.Expr) te.Expr { return x.At(i, k).Mul(x.At(i, k)) }).Sqrt()
	})
	fn := te.NewFunc("norms", []*te.Tensor{x}, norm)

	points, err := ndarray.FromSlice([]float32{3, 4, 5, 12}, 2, 2)
	if err != nil {
		log.Fatal(err)
	}
	out, err := fn.Eval(context.Background(), map[string]*ndarray.NDArray{"x": points})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(ndarray.Data[float32](out["norm"]))
	// Output: [5 13] <nil>
}

func ExampleScan() {
	fibonacci := te.Scan("fibonacci", ndarray.Int64, te.Dims(8), 0, func(i []te.Expr, earlier func(te.Expr) te.Expr) te.Expr {
		next := earlier(i[0].Sub(te.Const(1))).Add(earlier(i[0].Sub(te.Const(2))))
		return next.Max(te.Const(1))
	})
	fmt.Println(fibonacci.Elements())
	// Output: [1 1 2 3 5 8 13 21] true
}
