package page

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

var w = te.Placeholder("w", ndarray.Float32, te.Dims(8, 3, 7, 7)...)
