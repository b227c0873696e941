package conv

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// Options has the fields of each package's own Options, which documents them.
type Options struct {
	Stride, Padding, Dilation [2]int
	Mode                      int
	DType                     ndarray.DType
	Groups                    int
}

// Conv2D returns the tensor that the library's forward function computes.
func (l *Library) Conv2D(x, w *te.Tensor, options Options) *te.Tensor {
	if err := cmp.Or(x.Err(), w.Err()); err != nil {
		return te.Failed(err)
	}
	y, err := l.extern(x, w, options)
	if err != nil {
		return te.Failed(te.Errorf("%s convolution of %s with %s: %w", l.Name, x.Name(), w.Name(), err).Err())
	}
	return y
}

// Lowering offers the library to the compiler, under the name that --extern takes.
func (l *Library) Lowering(name string) te.Library {
	return te.Library{Name: name, Device: l.Device, Conv2D: func(x, w *te.Tensor, p te.Conv2DParams) *te.Tensor {
		y := l.Conv2D(x, w, Options{Stride: p.Stride, Padding: p.Padding, Dilation: p.Dilation, Groups: p.Groups})
		if y.Err() != nil {
			return nil // a type or size that the library lacks: the compiler generates it
		}
		return y
	}}
}

func orOnes(pair [2]int) [2]int { return [2]int{cmp.Or(pair[0], 1), cmp.Or(pair[1], 1)} }

func (l *Library) extern(x, w *te.Tensor, o Options) (*te.Tensor, error) {
	win, err := newWindow(o.Mode, o.Padding, orOnes(o.Stride), orOnes(o.Dilation))
	if err != nil {
		return nil, err
	}
	dtype := cmp.Or(o.DType, x.DType())
	if !slices.Contains(dtypes, dtype) {
		return nil, fmt.Errorf("the data type is %v: want float16 or float32", dtype)
	}
	if err := checkDTypes(dtype, x.DType(), w.DType()); err != nil {
		return nil, err
	}
	shape, err := win.outputShape(x.Shape(), w.Shape(), dtype, cmp.Or(o.Groups, 1))
	if err != nil {
		return nil, err
	}
	var args []te.Arg
	for _, n := range slices.Concat([]int{o.Mode, slices.Index(dtypes, dtype)}, win.padding[:], win.stride[:], win.dilation[:], []int{fastest}) {
		args = append(args, te.Const(n))
	}
	y := te.Extern(l.Prefix+forwardName, dtype, shape, append(args, x, w)...)
	for axis, name := range axisNames {
		y = y.Require(shape[2+axis].Ge(te.Const(1)),
			fmt.Sprintf("%s is too small for its convolution: the output's %s would be below 1", x.Name(), name))
	}
	return y, nil
}

// outputShape checks all that is known of the shapes. The batch and the image's sizes may be symbolic.
func (win window) outputShape(x, w te.Shape, dtype ndarray.DType, groups int) (te.Shape, error) {
	if len(x) != 4 || len(w) != 4 {
		return nil, fmt.Errorf("x is %v and w is %v: want four axes in each", x, w)
	}
	var sizes [5]int // x's channels, then w's sizes
	for i, size := range append(te.Shape{x[1]}, w...) {
		var constant bool
		if sizes[i], constant = size.Int(); !constant {
			return nil, errors.New("x's channels and w's sizes must be constants")
		}
	}
	filter := [4]int(sizes[1:])
	channels, err := win.outputChannels(sizes[0], filter, groups)
	if err != nil {
		return nil, err
	}
	y := te.Shape{x[0], te.Const(channels), {}, {}}
	least := [4]int{1, sizes[0]} // x at its known sizes, and elsewhere at one that gives an output
	for axis := range 2 {
		l := win.line(axis, filter[2+axis])
		y[2+axis] = x[2+axis].Mul(te.Const(l.scale)).Add(te.Const(l.offset)).FloorDiv(te.Const(l.divisor))
		least[2+axis] = max(1, (l.divisor-l.offset+l.scale-1)/l.scale)
	}
	for axis, size := range x {
		if n, constant := size.Int(); constant {
			least[axis] = n
		}
	}
	_, err = newProblem(win, dtype, groups, least, filter)
	return y, err
}
