package cudnn_test

import (
	"fmt"

	"github.com/trivet/trivet/contrib/cudnn"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// A transposed convolution doubles the size of an image.
func ExampleConv2DForward() {
	x := te.Placeholder("x", ndarray.Float16, te.Dims(1, 32, 20, 30)...)
	w := te.Placeholder("w", ndarray.Float16, te.Dims(32, 16, 2, 2)...)
	y := cudnn.Conv2DForward(x, w, cudnn.Options{Mode: cudnn.Transpose, Stride: [2]int{2, 2}})
	fmt.Println(y.Shape())
	// Output: [1, 16, 40, 60]
}
