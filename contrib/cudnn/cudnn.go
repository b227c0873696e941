// Package cudnn runs convolutions in NVIDIA's cuDNN 9, as steps of a compiled function.
//
// Building a module needs neither cuDNN nor a GPU. A program that runs one imports this package, is built
// with cgo, and loads libcudnn.so.9 on opening it: from $TRIVET_CUDNN if that is set, and otherwise from
// the loader's path. Sums are in float32, and float32 operands are never rounded to tf32.
//
// Importing the package registers trivet.contrib.cudnn.conv2d.setup and trivet.contrib.cudnn.conv2d.forward,
// which take the same arguments as package miopen's functions. Both are safe for concurrent use.
package cudnn

import (
	"github.com/trivet/trivet/contrib/internal/conv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// The modes of a convolution.
const (
	Convolution = 0
	Transpose   = 1
)

// Options describes a convolution. The zero value is a plain one, with no padding.
type Options struct {
	// Each pair is for the height, then the width. A stride or dilation of 0 means 1.
	Stride, Padding, Dilation [2]int
	Mode                      int
	// DType is Float16 or Float32, and must be that of both operands. Zero means x's.
	DType ndarray.DType
	// Groups divides the channels of x and of the result. Zero means 1.
	Groups int
}

// Conv2DForward returns the convolution of x [N,C,H,W] with w [K,C/groups,R,S], or with w [C,K/groups,R,S] in
// mode Transpose. The result is [N,K,H',W']. N, H and W may be symbolic. cuDNN searches for the fastest
// algorithm the first time that a stream meets these sizes.
func Conv2DForward(x, w *te.Tensor, options Options) *te.Tensor {
	return library.Conv2D(x, w, conv.Options(options))
}

// Library returns the option that makes the compiler send the convolutions of CUDA targets to cuDNN.
func Library() te.Library { return library.Lowering("cudnn") }

var library = &conv.Library{
	Name:     "cuDNN",
	Prefix:   "trivet.contrib.cudnn",
	Device:   ndarray.CUDA,
	Variable: "TRIVET_CUDNN",
	Files:    func() []string { return []string{"libcudnn.so.9"} },
	Binding:  binding,
}

func init() { library.Register() }
