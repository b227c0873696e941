package compiler

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime/cuda"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

func TestVariantsOnTheEmulator(t *testing.T) { checkVariants(t, "rocm:gfx90a", "rocm-emu:1") }

func TestVariantsOnNVIDIA(t *testing.T) {
	devices, err := cuda.Devices()
	testenv.GPU(t, err)
	checkVariants(t, "cuda:"+devices[0].Arch, "cuda:0")
}

// checkVariants runs a module far from its typical size. A GPU said to have few compute units has variants at sizes
// small enough for a test.
func checkVariants(t *testing.T, name, device string) {
	t.Parallel()
	to := targetNamed(t, name)
	to.GPU.Units = 2
	d := &draw{Rand: rand.New(rand.NewPCG(1, 2)), dtype: ndarray.Float32, precision: "f16", sizes: map[string]int{"n": 1}}
	n := te.Size("n")
	x := d.input(n, te.Const(20))
	f := te.NewFunc("f", d.inputs, ops.Softmax(ops.MatMul(x, te.Constant("w", d.array(d.dtype, te.Dims(20, 96)))), 1).Named("y"))
	fn, err := (*ir.Handle)(f.Typical(map[string]int{"n": 12})).Func()
	require.NoError(t, err)

	b := &build{Options: Options{Precision: d.precision}, funcs: []*ir.Func{fn}, outcomes: map[outcomeKey]*ir.Func{}}
	j, err := b.generate(t.Context(), to)
	require.NoError(t, err)
	require.Len(t, j.assembly.Constants, 1, "the variants share their weights")
	part, err := b.finish(t.Context(), j)
	require.NoError(t, err)
	module, err := join([]Part{part})
	require.NoError(t, err)
	defer module.Close()
	function, err := plan.Find(module, "f", device)
	require.NoError(t, err)

	// The sizes with kernels of their own are 12, 72 and 432, so each pair is on both sides of a change.
	for _, rows := range []int{1, 29, 30, 176, 177, 500} {
		input := d.array(d.dtype, te.Dims(rows, 20))
		want, err := f.Eval(t.Context(), map[string]*ndarray.NDArray{x.Name(): input})
		require.NoError(t, err)
		output := guardedOn(t, function.Device(), want["y"])
		require.NoError(t, function.Run(t.Context(), []*ndarray.NDArray{input}, []*ndarray.NDArray{output}))
		got, err := output.To(t.Context(), ndarray.Device{})
		require.NoError(t, err)
		testenv.CloseArrays(t, want["y"], got, testenv.BFloat16)
	}
	require.Greater(t, len(j.assembly.Kernels), 4, "a copy, a product and a softmax, and their variants")
}
