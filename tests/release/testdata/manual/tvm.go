package page

import "github.com/trivet/trivet/ndarray"

var a, b, c = vector(), vector(), vector()

func vector() *ndarray.NDArray { return must(ndarray.New(ndarray.Float32, 3)) }
