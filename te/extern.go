package te

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Arg is an argument of an extern call: a *Tensor, an Expr that is a size or a constant, a Text, or Output.
type Arg interface{ addTo(call *ir.Tensor) error }

// Text is a string argument of an extern call.
type Text string

// Output marks the place of the result among the arguments of an extern call. Without it, the result comes last.
const Output = output(0)

type output int

func (t *Tensor) addTo(call *ir.Tensor) error {
	node, err := t.node()
	call.Args = append(call.Args, ir.ExternArg{Kind: ir.ArgOperand, Operand: len(call.Operands)})
	call.Operands = append(call.Operands, node)
	return err
}

func (e Expr) addTo(call *ir.Tensor) error {
	if err := e.Err(); err != nil {
		return err
	}
	if !e.node.IsSize() || e.node.Type.IsFloat() && e.node.Op != ir.OpConst {
		return mistakef("the argument %v of %s is neither a size nor a constant: pass it in a tensor", e, call.Function)
	}
	call.Args = append(call.Args, ir.ExternArg{Kind: ir.ArgScalar, Scalar: e.node})
	return nil
}

func (s Text) addTo(call *ir.Tensor) error {
	call.Args = append(call.Args, ir.ExternArg{Kind: ir.ArgText, Text: string(s)})
	return nil
}

func (output) addTo(call *ir.Tensor) error {
	call.Args = append(call.Args, ir.ExternArg{Kind: ir.ArgResult})
	return nil
}

// Extern returns the tensor that a packed function writes. The function is found in the registry when the module is
// opened. It receives compact row-major arrays on the run's device, and the run's stream in its context, and must
// write all of the result and nothing else.
func Extern(function string, dtype ndarray.DType, shape Shape, args ...Arg) *Tensor {
	if function == "" || dtype.Size() == 0 || slices.Contains(args, nil) {
		return failf("the extern call %q needs a function name, a type, and arguments that are not nil", function)
	}
	if !slices.Contains(args, Arg(Output)) {
		args = append(slices.Clip(args), Output)
	}
	sizes, err := shape.nodes()
	call := ir.Tensor{Kind: ir.Extern, Name: function, Function: function, Type: dtype, Shape: sizes}
	for _, arg := range args {
		if err == nil {
			err = arg.addTo(&call)
		}
	}
	return define(call, err)
}

// Library offers extern calls in place of generated kernels; see compiler.Options. The compiler recognises what it
// covers by structure, however it was written. A function may be nil, or return nil for a case it does not cover.
type Library struct {
	Name   string
	Device ndarray.DeviceKind // the targets on which it is used
	// Conv2D returns the convolution of x [N,C,H,W] with w [K,C/groups,R,S], as [N,K,H',W'].
	Conv2D func(x, w *Tensor, p Conv2DParams) *Tensor
	// MatMul returns the product of a [M,K] and b [K,N].
	MatMul func(a, b *Tensor) *Tensor
}

// Conv2DParams describes a convolution. Each pair is for the height, then the width.
type Conv2DParams struct {
	Stride, Padding, Dilation [2]int // the padding is the same at both ends of an axis
	Groups                    int
}
