// Package convtest holds the tests that the MIOpen and cuDNN packages both run.
package convtest

import (
	"bytes"
	"context"
	_ "embed" // the oracle's script
	"encoding/json"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/contrib/internal/conv"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/serialize"
)

// Case is a convolution, and its values from ONNX Runtime.
type Case struct {
	Name    string
	X, W    [4]int
	Options conv.Options
	arrays  map[string]*ndarray.NDArray
}

type pair = [2]int

// No two axes are alike, so that swapping a pair of arguments shows.
var cases = []Case{
	{Name: "plain", X: [4]int{2, 3, 9, 11}, W: [4]int{5, 3, 3, 2}},
	{Name: "strided", X: [4]int{1, 4, 12, 13}, W: [4]int{6, 4, 3, 3}, Options: conv.Options{Stride: pair{2, 3}}},
	{Name: "padded", X: [4]int{1, 16, 7, 8}, W: [4]int{32, 16, 3, 3}, Options: conv.Options{Padding: pair{1, 2}}},
	{Name: "dilated", X: [4]int{2, 2, 11, 12}, W: [4]int{3, 2, 3, 2}, Options: conv.Options{Dilation: pair{2, 3}}},
	{Name: "grouped", X: [4]int{2, 6, 8, 7}, W: [4]int{9, 2, 3, 3}, Options: conv.Options{Groups: 3}},
	{Name: "group_mode", X: [4]int{1, 4, 5, 6}, W: [4]int{6, 2, 1, 3}, Options: conv.Options{Mode: conv.Group, Groups: 2}},
	{Name: "depthwise", X: [4]int{1, 8, 9, 10}, W: [4]int{8, 1, 3, 3}, Options: conv.Options{Padding: pair{1, 1}, Groups: 8}},
	{Name: "transposed", X: [4]int{2, 4, 5, 6}, W: [4]int{4, 3, 3, 4},
		Options: conv.Options{Mode: conv.Transpose, Stride: pair{2, 3}, Padding: pair{1, 0}, Dilation: pair{2, 1}}},
	// These shapes also fit an ordinary convolution, so only the values tell the two apart.
	{Name: "grouped_transposed", X: [4]int{1, 6, 5, 7}, W: [4]int{6, 3, 3, 3},
		Options: conv.Options{Mode: conv.Transpose, Padding: pair{1, 1}, Groups: 2}},
}

//go:embed oracle.py
var oracle string

// evaluated spares later tests the start of Python.
var evaluated []Case

// Cases returns every kind of convolution, with no option left out. It is not for parallel tests.
func Cases(t testing.TB) []Case {
	if evaluated == nil {
		evaluated = evaluate(t)
	}
	return evaluated
}

func evaluate(t testing.TB) []Case {
	all := slices.Clone(cases)
	for i := range all {
		o := &all[i].Options
		o.Stride, o.Dilation = pair{max(o.Stride[0], 1), max(o.Stride[1], 1)}, pair{max(o.Dilation[0], 1), max(o.Dilation[1], 1)}
		o.Groups = max(o.Groups, 1)
	}
	request, err := json.Marshal(all)
	require.NoError(t, err)
	path := filepath.Join(t.TempDir(), "values.npz")
	python := exec.CommandContext(t.Context(), testenv.Python(t, "onnx", "onnxruntime"), "-c", oracle, path)
	python.Stdin = bytes.NewReader(request)
	output, err := python.CombinedOutput()
	require.NoError(t, err, "%s", output)
	arrays, err := serialize.LoadArrays(path)
	require.NoError(t, err)
	for i := range all {
		all[i].arrays = arrays
	}
	return all
}

// Named returns the case with that name.
func Named(all []Case, name string) Case {
	return all[slices.IndexFunc(all, func(c Case) bool { return c.Name == name })]
}

// Array returns the case's x, w or y in dtype.
func (c Case) Array(t testing.TB, name string, dtype ndarray.DType) *ndarray.NDArray {
	array, err := c.arrays[c.Name+"."+name].Cast(dtype)
	require.NoError(t, err)
	return array
}

func (c Case) windowArgs(dtype ndarray.DType) []int {
	o, code := c.Options, map[ndarray.DType]int{ndarray.Float16: 0, ndarray.Float32: 1}[dtype]
	return slices.Concat([]int{o.Mode, code}, o.Padding[:], o.Stride[:], o.Dilation[:])
}

func integers(lists ...[]int) (args []packed.Value) {
	for _, n := range slices.Concat(lists...) {
		args = append(args, packed.Int(int64(n)))
	}
	return args
}

// Setup calls the setup function under prefix, and returns the algorithm and the output's shape.
func (c Case) Setup(ctx context.Context, t testing.TB, prefix string) (algorithm int, shape []int32) {
	shape = make([]int32, 4)
	array, err := ndarray.FromSlice(shape, 4)
	require.NoError(t, err)
	args := append(integers(c.windowArgs(ndarray.Float32), c.X[:], c.W[:], []int{c.Options.Groups}), packed.Array(array))
	result, err := registry.Lookup(prefix+".conv2d.setup").Invoke(ctx, args)
	require.NoError(t, err)
	algorithm, err = packed.As[int](result)
	require.NoError(t, err)
	return algorithm, shape
}

// Call is a call of a forward function, with its arrays on a device.
type Call struct {
	Forward   packed.Func
	Args      []packed.Value
	y, want   *ndarray.NDArray
	tolerance testenv.Tolerance
}

// Call prepares a call of the forward function under prefix.
func (c Case) Call(t testing.TB, prefix string, device ndarray.Device, dtype ndarray.DType, algorithm int) Call {
	call := Call{Forward: registry.Lookup(prefix + ".conv2d.forward"), want: c.Array(t, "y", dtype), tolerance: testenv.Float32}
	if dtype == ndarray.Float16 {
		call.tolerance = testenv.Float16
	}
	blank, err := ndarray.New(dtype, call.want.Shape()...)
	require.NoError(t, err)
	call.Args = integers(c.windowArgs(dtype), []int{algorithm})
	for _, host := range []*ndarray.NDArray{c.Array(t, "x", dtype), c.Array(t, "w", dtype), blank} {
		array, err := host.To(t.Context(), device)
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, array.Close()) })
		call.Args, call.y = append(call.Args, packed.Array(array)), array
	}
	return call
}

// Check makes the call and compares its result. It may run on any goroutine.
func (c Call) Check(ctx context.Context) error {
	if _, err := c.Forward.Invoke(ctx, c.Args); err != nil {
		return err
	}
	got, err := c.y.To(ctx, ndarray.Device{})
	if err != nil {
		return err
	}
	return testenv.CompareArrays(c.want, got, c.tolerance)
}

// Convolutions checks every case in half and float.
func Convolutions(t *testing.T, prefix string, device ndarray.Device) {
	for _, c := range Cases(t) {
		for _, dtype := range []ndarray.DType{ndarray.Float16, ndarray.Float32} {
			t.Run(c.Name+"/"+dtype.String(), func(t *testing.T) {
				require.NoError(t, c.Call(t, prefix, device, dtype, -1).Check(t.Context()))
			})
		}
	}
}
