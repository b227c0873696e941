// Package miopen runs convolutions in AMD's MIOpen library, as steps of a compiled function.
//
// Building a module needs neither MIOpen nor a GPU. A program that runs one imports this package, is built
// with cgo, and loads libMIOpen on opening it: from $TRIVET_MIOPEN if that is set, and otherwise from
// $ROCM_PATH/lib, the loader's path or /opt/rocm/lib.
//
// Importing the package registers two functions with TVM's names and arguments, which docs/externs.md lists:
// tvm.contrib.miopen.conv2d.setup and tvm.contrib.miopen.conv2d.forward. Both are safe for concurrent use.
//
// The package is tested against a stand-in for the library. It has not been run against MIOpen itself.
package miopen

import (
	"os"
	"path/filepath"

	"github.com/trivet/trivet/contrib/internal/conv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// The modes of a convolution.
const (
	Convolution = 0
	Transpose   = 1
	Group       = 2 // the same as Convolution: groups are given by their count alone
)

// Options describes a convolution. The zero value is TVM's default: a plain one, with no padding.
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
// mode Transpose. The result is [N,K,H',W']. N, H and W may be symbolic. MIOpen searches for the fastest
// algorithm the first time that a stream meets these sizes.
func Conv2DForward(x, w *te.Tensor, options Options) *te.Tensor {
	return library.Conv2D(x, w, conv.Options(options))
}

// Library returns the option that makes the compiler send the convolutions of ROCm targets to MIOpen.
func Library() te.Library { return library.Lowering("miopen") }

var library = &conv.Library{
	Name:     "MIOpen",
	Prefix:   "tvm.contrib.miopen",
	Device:   ndarray.ROCm,
	Variable: "TRIVET_MIOPEN",
	Files:    files,
	Binding:  binding,
}

func init() { library.Register() }

func files() []string {
	const soname = "libMIOpen.so.1"
	usual := []string{soname, "/opt/rocm/lib/" + soname}
	if root := os.Getenv("ROCM_PATH"); root != "" {
		return append([]string{filepath.Join(root, "lib", soname)}, usual...)
	}
	return usual
}
