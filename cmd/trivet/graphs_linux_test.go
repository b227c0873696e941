package main

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/testing/hiptest"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
)

func TestGraphsCanBeTurnedOff(t *testing.T) {
	testenv.Program(t, "clang-19")
	hip := hiptest.Install(t, hiptest.Options{})
	// Packing the second operand and multiplying are two kernels, which is the least that a graph is made of.
	spec := fileWith(t, "dot.json", `{settings: {type: half, lens: [17, 17], iterations: 1}, precompile_op: {name: dot, inputs: [{}, {}, {}]}}`)
	module := filepath.Join(t.TempDir(), "dot.trivet")
	succeed(t, "compile", spec, "-o", module, "--target", "rocm:gfx942")
	captured := func() bool { return hip.TakeCalls()["hipStreamBeginCapture"] > 0 }

	for _, args := range [][]string{{"bench", module, "--time", "1ms"}, {"precompile", spec}} {
		succeed(t, args...)
		assert.True(t, captured(), args[0])
		succeed(t, append(args, "--no-graphs")...)
		assert.False(t, captured(), args[0])
	}

	for want, option := range map[bool]trivet.Option{true: nil, false: trivet.WithoutGraphs()} {
		model, err := trivet.Open(module, option)
		require.NoError(t, err)
		inputs := map[string]*ndarray.NDArray{}
		for _, param := range model.Inputs() {
			inputs[param.Name], err = ndarray.New(param.DType, 17, 17)
			require.NoError(t, err)
		}
		for range 3 {
			_, err = model.Run(t.Context(), inputs)
			require.NoError(t, err)
		}
		assert.Equal(t, want, captured())
		require.NoError(t, model.Close())
	}
}
