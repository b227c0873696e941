//go:build linux

package release

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// controlSince is the first format version that has control.trivet.
const controlSince = 2

// collatz has every operation of a flow. It lists the numbers from x[0] down to 1, for at most x[1] steps, and keeps
// the first x[2] of those.
func collatz() *te.Func {
	x, one, two := te.Placeholder("x", ndarray.Int64, te.Const(3)), te.Const(1), te.Const(2)
	single := func(value te.Expr) []*te.Tensor {
		return []*te.Tensor{te.Compute("number", nil, func() te.Expr { return value })}
	}
	start := x.At(te.Const(0))
	path := te.Loop("steps", te.LoopOptions{Trips: x.At(one), While: start.Gt(one)}, single(start), func(_ te.Expr, carried []*te.Tensor) te.Trip {
		v := carried[0].At()
		next := te.If("parity", v.Mod(two).Eq(te.Const(0)),
			func() []*te.Tensor { return single(v.Div(two)) },
			func() []*te.Tensor { return single(v.Mul(te.Const(3)).Add(one)) })
		return te.Trip{Next: next, Stacked: next, Continue: next[0].At().Gt(one)}
	}).Stacked[0]
	kept := te.SizeOf("kept", x.At(two)).Min(path.Dim(0))
	return te.NewFunc("collatz", []*te.Tensor{x}, te.Compute("y", te.Shape{kept}, func(i te.Expr) te.Expr { return path.At(i) }))
}

func checkCollatz(t *testing.T, model *trivet.Model) {
	run := func(x [3]int64) (arrays, error) {
		return model.Run(t.Context(), arrays{"x": must(ndarray.FromSlice(x[:], 3))})
	}
	_, err := run([3]int64{6, 99, -1})
	assert.ErrorContains(t, err, "kept")
	for x, want := range map[[3]int64][]int64{{6, 99, 99}: {3, 10, 5, 16, 8, 4, 2, 1}, {6, 3, 99}: {3, 10, 5}, {7, 99, 2}: {22, 11}, {1, 99, 99}: nil} {
		got, err := run(x)
		require.NoError(t, err)
		assert.Equal(t, want, append([]int64(nil), must(ndarray.Data[int64](got["y"]))...), x)
	}
}

// noise has a size that is rounded in floats, random numbers and metadata.
func noise() *te.Func {
	x := te.Placeholder("x", ndarray.Float32, te.Size("n"))
	count := te.SizeOf("count", x.Dim(0).Cast(ndarray.Float32).Mul(te.Const(1.3)).Cast(ndarray.Int64))
	y := ops.RandomUniform(ndarray.Float32, te.Shape{count}, ops.RandomOptions{})
	return te.NewFunc("noise", []*te.Tensor{x}, y.Named("y")).WithMetadata(map[string]string{"colour": "white"})
}

func checkNoise(t *testing.T, model *trivet.Model) {
	draw := func(seed uint64) []float32 {
		got := must(model.Run(trivet.ContextWithSeed(t.Context(), seed), arrays{"x": must(ndarray.New(ndarray.Float32, 7))}))
		return must(ndarray.Data[float32](got["y"]))
	}
	assert.Len(t, draw(1), 9)
	assert.Equal(t, draw(1), draw(1))
	assert.NotEqual(t, draw(1), draw(2))
	assert.Equal(t, map[string]string{"colour": "white"}, model.Metadata())
}

func writeControl(t *testing.T, folder string) {
	options := compiler.Options{Targets: []string{"cpu:portable", "cpu:neon", "rocm:gfx942", "cuda:sm_90"}}
	built, err := compiler.Build(t.Context(), options, collatz(), noise())
	require.NoError(t, err)
	require.NoError(t, built.SaveToFile(filepath.Join(folder, "control.trivet"), ""))
}

func TestGoldenControlFlowRuns(t *testing.T) {
	forEachVersion(t, func(t *testing.T, folder string) {
		version, path := versionOf(t, filepath.Join(folder, "model.trivet")), filepath.Join(folder, "control.trivet")
		if version < controlSince {
			return
		}
		assert.GreaterOrEqual(t, versionOf(t, path), controlSince)
		forEachDevice(t, func(t *testing.T, device string) {
			for name, check := range map[string]func(*testing.T, *trivet.Model){"collatz": checkCollatz, "noise": checkNoise} {
				model, err := trivet.Open(path, trivet.WithFunction(name), trivet.WithDevice(device))
				require.NoError(t, err)
				check(t, model)
				require.NoError(t, model.Close())
			}
		})
	})
}
