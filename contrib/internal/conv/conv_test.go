package conv_test

import (
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/contrib/internal/conv"
	"github.com/trivet/trivet/contrib/internal/conv/convtest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/te"
)

// absent is a library that is not installed: none of these tests needs one.
var absent = &conv.Library{
	Name: "Absent", Prefix: "test", Device: ndarray.ROCm, Variable: "TRIVET_ABSENT",
	Files: func() []string { return []string{"libtrivet-absent.so"} },
}

func init() { absent.Register() }

func tensor(name string, dtype ndarray.DType, shape ...int) *te.Tensor {
	return te.Placeholder(name, dtype, te.Dims(shape...)...)
}

func zeros(t *testing.T, dtype ndarray.DType, shape ...int) *ndarray.NDArray {
	array, err := ndarray.New(dtype, shape...)
	require.NoError(t, err)
	return array
}

func TestShapesNeedNoLibrary(t *testing.T) {
	for _, c := range convtest.Cases(t) {
		want := c.Array(t, "y", ndarray.Float32).Shape()
		x, w := tensor("x", ndarray.Float16, c.X[:]...), tensor("w", ndarray.Float16, c.W[:]...)
		y := absent.Conv2D(x, w, c.Options)
		require.NoError(t, y.Err(), c.Name)
		assert.Equal(t, te.Dims(want...).String(), y.Shape().String(), c.Name)
		assert.Equal(t, ndarray.Float16, y.DType())

		algorithm, shape := c.Setup(t.Context(), t, absent.Prefix)
		assert.Equal(t, -1, algorithm)
		assert.Equal(t, []int32{int32(want[0]), int32(want[1]), int32(want[2]), int32(want[3])}, shape, c.Name)
	}
}

func TestSetupTakesTVMsFilterShape(t *testing.T) {
	c := convtest.Case{X: [4]int{1, 6, 8, 8}, W: [4]int{9, 6, 3, 3},
		Options: conv.Options{Stride: [2]int{1, 1}, Dilation: [2]int{1, 1}, Mode: conv.Group, Groups: 3}}
	_, shape := c.Setup(t.Context(), t, absent.Prefix)
	assert.Equal(t, []int32{1, 9, 6, 6}, shape)
}

func TestSymbolicSizes(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Size("n"), te.Const(4), te.Size("h"), te.Size("w"))
	y := absent.Conv2D(x, tensor("filter", ndarray.Float32, 8, 4, 5, 5), conv.Options{Stride: [2]int{2, 2}})
	require.NoError(t, y.Err())
	fn := te.NewFunc("f", []*te.Tensor{x}, te.Compute("height", te.Shape{}, func() te.Expr { return y.Dim(2) }))
	out, err := fn.Eval(t.Context(), map[string]*ndarray.NDArray{"x": zeros(t, ndarray.Float32, 1, 4, 12, 9)})
	require.NoError(t, err)
	height, err := ndarray.Data[int64](out["height"])
	require.NoError(t, err)
	assert.Equal(t, []int64{4}, height)

	w := te.Constant("filter", zeros(t, ndarray.Float32, 8, 4, 5, 5))
	fn = te.NewFunc("f", []*te.Tensor{x}, absent.Conv2D(x, w, conv.Options{}))
	_, err = fn.Eval(t.Context(), map[string]*ndarray.NDArray{"x": zeros(t, ndarray.Float32, 1, 4, 12, 4)})
	assert.ErrorContains(t, err, "width would be below 1")
}

func TestBuilderErrors(t *testing.T) {
	floats := func(shape ...int) *te.Tensor { return tensor("t", ndarray.Float32, shape...) }
	x, w := floats(1, 6, 8, 8), floats(4, 6, 3, 3)
	for message, y := range map[string]*te.Tensor{
		"x's 6 channels do not divide by the group count, 4":        absent.Conv2D(x, w, conv.Options{Groups: 4}),
		"w's 4 output channels do not divide by the group count, 3": absent.Conv2D(x, w, conv.Options{Groups: 3}),
		"its second size must be 3":                                 absent.Conv2D(x, w, conv.Options{Groups: 2}),
		"the group count is -1":                                     absent.Conv2D(x, w, conv.Options{Groups: -1}),
		"its first size must be x's 6 channels":                     absent.Conv2D(x, w, conv.Options{Mode: conv.Transpose}),
		"width would be below 1: the input's is 8":                  absent.Conv2D(x, w, conv.Options{Dilation: [2]int{1, 4}, Stride: [2]int{2, 2}}),
		"height would be below 1":                                   absent.Conv2D(x, floats(6, 1, 1, 1), conv.Options{Mode: conv.Transpose, Padding: [2]int{4, 0}}),
		"mode is 3":                                                 absent.Conv2D(x, w, conv.Options{Mode: 3}),
		"padding is [-1 0]":                                         absent.Conv2D(x, w, conv.Options{Padding: [2]int{-1, 0}}),
		"stride is [1 9223372036854775807]":                         absent.Conv2D(x, w, conv.Options{Stride: [2]int{1, math.MaxInt64}}),
		"too large":                                                 absent.Conv2D(x, w, conv.Options{Padding: [2]int{1 << 20, 1 << 20}}),
		"mixed dtypes: w is float16":                                absent.Conv2D(x, tensor("w", ndarray.Float16, 4, 6, 3, 3), conv.Options{}),
		"mixed dtypes: x is float32":                                absent.Conv2D(x, w, conv.Options{DType: ndarray.Float16}),
		"want float16 or float32":                                   absent.Conv2D(tensor("x", ndarray.Int8, 1, 6, 8, 8), w, conv.Options{}),
		"want four axes":                                            absent.Conv2D(floats(6, 8, 8), w, conv.Options{}),
		"must be constants":                                         absent.Conv2D(x, te.Placeholder("w", ndarray.Float32, te.Size("k"), te.Const(6), te.Const(3), te.Const(3)), conv.Options{}),
		"nil":                                                       absent.Conv2D(x, nil, conv.Options{}),
	} {
		assert.ErrorContains(t, y.Err(), message)
	}
}

func TestLoweringLeavesOtherTypesToTheCompiler(t *testing.T) {
	convolve := func(dtype ndarray.DType) *te.Tensor {
		params := te.Conv2DParams{Stride: [2]int{2, 1}, Padding: [2]int{0, 1}, Dilation: [2]int{1, 2}, Groups: 2}
		return absent.Lowering("absent").Conv2D(tensor("x", dtype, 1, 6, 9, 9), tensor("w", dtype, 4, 3, 3, 3), params)
	}
	assert.Equal(t, te.Dims(1, 4, 4, 7).String(), convolve(ndarray.Float32).Shape().String())
	assert.Nil(t, convolve(ndarray.Float64))
}

func TestCallErrors(t *testing.T) {
	floats := func(shape ...int) *ndarray.NDArray { return zeros(t, ndarray.Float32, shape...) }
	valid := map[string][]any{
		"forward": {0, 1, 0, 0, 1, 1, 1, 1, -1, floats(1, 6, 8, 8), floats(4, 6, 3, 3), floats(1, 4, 6, 6)},
		"setup":   {0, 1, 0, 0, 1, 1, 1, 1, 1, 6, 8, 8, 4, 6, 3, 3, 1, zeros(t, ndarray.Int32, 4)},
	}
	for _, c := range []struct {
		function string
		position int
		value    any
		message  string
	}{
		{"forward", 0, 7, "mode is 7"},
		{"forward", 0, "0", "argument 0"},
		{"forward", 1, 2, "data type is 2"},
		{"forward", 1, 0, "mixed dtypes: x is float32"},
		{"forward", 4, 0, "stride is [0 1]"},
		{"forward", 9, nil, "argument 9"},
		{"forward", 9, floats(1, 6, 2, 8), "height would be below 1"},
		{"forward", 10, floats(4, 4, 3, 3), "x's 6 channels do not divide into groups of 4"},
		{"forward", 10, floats(4, 0, 3, 3), "groups of 0"},
		{"forward", 10, floats(4, 54), "want four axes"},
		{"forward", 11, zeros(t, ndarray.Float16, 1, 4, 6, 6), "mixed dtypes: y is float16"},
		{"forward", 11, floats(1, 4, 6, 5), "want [1 4 6 6]"},
		{"forward", 8, -1, "load Absent: "},
		{"setup", 16, 4, "do not divide by the group count, 4"},
		{"setup", 16, 0, "the group count is 0"},
		{"setup", 10, 1 << 40, "want sizes from 1 to 2^31-1"},
		{"setup", 17, zeros(t, ndarray.Int32, 3), "it has 3 elements, want 4"},
		{"setup", 17, zeros(t, ndarray.Int64, 4), "not int32"},
	} {
		args := slices.Clone(valid[c.function])
		args[c.position] = c.value
		_, err := registry.Lookup("test.conv2d." + c.function).Call(args...)
		assert.ErrorContains(t, err, c.message)
		assert.ErrorContains(t, err, "call test.conv2d."+c.function)
	}
	_, err := registry.Lookup("test.conv2d.forward").Call(valid["setup"]...)
	assert.ErrorContains(t, err, "want 12 arguments, got 18")
	assert.Regexp(t, "TRIVET_ABSENT must give its path: libtrivet-absent.so|CGO_ENABLED=1", absent.Load().Error())
}
