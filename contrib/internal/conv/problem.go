// Package conv is what the MIOpen and cuDNN packages share: the rules of shapes, the packed functions,
// and the handles, searches and workspaces kept for each stream. Each package adds a binding in C.
package conv

import (
	"fmt"
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// The modes, as TVM numbers them. Group means the same as Convolution.
const (
	Convolution = iota
	Transpose
	Group
)

// dtypes lists the element types by the numbers that TVM and MIOpen give them.
var dtypes = []ndarray.DType{ndarray.Float16, ndarray.Float32}

// window is how a filter moves over an image. Pairs are height, then width.
type window struct {
	transposed                bool
	padding, stride, dilation [2]int
}

func newWindow(mode int, padding, stride, dilation [2]int) (window, error) {
	if mode < Convolution || mode > Group {
		return window{}, fmt.Errorf("mode is %d: want 0 (convolution), 1 (transpose) or 2 (group)", mode)
	}
	for _, pair := range [...]struct {
		name   string
		values [2]int
		least  int
	}{{"padding", padding, 0}, {"stride", stride, 1}, {"dilation", dilation, 1}} {
		if !within(pair.least, pair.values[:]) {
			return window{}, fmt.Errorf("%s is %v: want numbers from %d to 2^31-1", pair.name, pair.values, pair.least)
		}
	}
	return window{mode == Transpose, padding, stride, dilation}, nil
}

// within reports whether the values are at least least, and fit the libraries' ints.
func within(least int, values []int) bool {
	return slices.Min(values) >= least && slices.Max(values) <= math.MaxInt32
}

// outputChannels checks x's channels against w's shape, which is [K,C/groups,R,S], or [C,K/groups,R,S] when
// transposed. It returns K.
func (win window) outputChannels(channels int, w [4]int, groups int) (int, error) {
	switch {
	case !within(1, w[:]):
		return 0, fmt.Errorf("w is %v: want sizes from 1 to 2^31-1", w)
	case !within(1, []int{groups}):
		return 0, fmt.Errorf("the group count is %d: want a number from 1 to 2^31-1", groups)
	case channels%groups != 0:
		return 0, fmt.Errorf("x's %d channels do not divide by the group count, %d", channels, groups)
	case win.transposed && w[0] != channels:
		return 0, fmt.Errorf("w is %v: for a transposed convolution its first size must be x's %d channels", w, channels)
	case win.transposed:
		return w[1] * groups, nil
	case w[0]%groups != 0:
		return 0, fmt.Errorf("w's %d output channels do not divide by the group count, %d", w[0], groups)
	case w[1] != channels/groups:
		return 0, fmt.Errorf("w is %v: its second size must be %d, x's %d channels over the group count, %d",
			w, channels/groups, channels, groups)
	}
	return w[0], nil
}

// line is an output size as a function of the input's: (scale*input + offset) / divisor, rounded down.
// In this form it serves both numbers and symbolic sizes.
type line struct{ scale, offset, divisor int }

func (win window) line(axis, kernel int) line {
	reach, stride := win.dilation[axis]*(kernel-1)+1-2*win.padding[axis], win.stride[axis]
	if win.transposed {
		return line{stride, reach - stride, 1}
	}
	return line{1, stride - reach, stride}
}

var axisNames = [2]string{"height", "width"}

// outputSize refuses a size below 1, which MIOpen would silently raise to 1.
func (win window) outputSize(axis, input, kernel int) (int, error) {
	l := win.line(axis, kernel)
	if size := (l.scale*input + l.offset) / l.divisor; size >= 1 {
		return size, nil
	}
	return 0, fmt.Errorf("the output's %s would be below 1: the input's is %d, with kernel %d, padding %d, stride %d and dilation %d",
		axisNames[axis], input, kernel, win.padding[axis], win.stride[axis], win.dilation[axis])
}

// problem is all that a search depends on.
type problem struct {
	window
	dtype   ndarray.DType
	groups  int
	x, w, y [4]int
}

func newProblem(win window, dtype ndarray.DType, groups int, x, w [4]int) (p problem, err error) {
	if !within(0, x[:1]) || !within(1, x[1:]) {
		return p, fmt.Errorf("x is %v: want sizes from 1 to 2^31-1, or an empty batch", x)
	}
	y := [4]int{x[0]}
	if y[1], err = win.outputChannels(x[1], w, groups); err != nil {
		return p, err
	}
	for axis := range 2 {
		if y[2+axis], err = win.outputSize(axis, x[2+axis], w[2+axis]); err != nil {
			return p, err
		}
	}
	for _, shape := range [...][4]int{x, w, y} {
		if float64(max(shape[0], 1))*float64(shape[1])*float64(shape[2])*float64(shape[3]) > math.MaxInt32 {
			return p, fmt.Errorf("shape %v is too large: the library indexes at most 2^31-1 elements", shape)
		}
	}
	return problem{win, dtype, groups, x, w, y}, nil
}

// checkDTypes requires that each operand has the data type that was named.
func checkDTypes(named ndarray.DType, operands ...ndarray.DType) error {
	for i, dtype := range operands {
		if dtype != named {
			return fmt.Errorf("mixed dtypes: %s is %v, but the data type is %v", operandNames[i], dtype, named)
		}
	}
	return nil
}

var operandNames = [3]string{"x", "w", "y"}
