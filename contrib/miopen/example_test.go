package miopen_test

import (
	"fmt"

	"github.com/trivet/trivet/contrib/miopen"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// MIOpen computes the convolution, and a generated kernel adds the bias and applies ReLU.
func ExampleConv2DForward() {
	x := te.Placeholder("x", ndarray.Float32, te.Size("n"), te.Const(3), te.Const(224), te.Const(224))
	w := te.Placeholder("w", ndarray.Float32, te.Dims(64, 3, 7, 7)...)
	bias := te.Placeholder("bias", ndarray.Float32, te.Const(64))

	sums := miopen.Conv2DForward(x, w, miopen.Options{Stride: [2]int{2, 2}, Padding: [2]int{3, 3}})
	y := te.Compute("y", sums.Shape(), func(n, k, i, j te.Expr) te.Expr {
		return sums.At(n, k, i, j).Add(bias.At(k)).Max(te.Const(0))
	})
	stem := te.NewFunc("stem", []*te.Tensor{x, w, bias}, y) // for compiler.Build, with a target such as rocm:gfx942
	fmt.Println(y.Shape(), stem.Err())
	// Output: [n, 64, 112, 112] <nil>
}
