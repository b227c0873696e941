package tests

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

func TestASeedGivesTheSameNumbersEverywhere(t *testing.T) {
	x := input("x", n, te.Const(37))
	fn := te.NewFunc("draw", list(x),
		ops.RandomBits(x.Shape(), ops.RandomOptions{}).Named("bits"),
		ops.RandomUniform(ndarray.Float32, x.Shape(), ops.RandomOptions{Stream: 1}).Named("uniform"),
		ops.RandomNormal(ndarray.Float32, x.Shape(), ops.RandomOptions{Stream: 2}).Named("normal"))
	inputs := trial.Arrays{"x": fromMatrix(normal(30, 37, 0, 1))}
	want, err := fn.Eval(trivet.ContextWithSeed(t.Context(), 7), inputs)
	require.NoError(t, err)

	forEachBackend(t, func(t *testing.T, b backend) {
		module := load(t, b.compile(t, compiler.Options{}, fn))
		if b.device == "" || b.device == qemu {
			return
		}
		var fresh []*ndarray.NDArray
		for _, options := range [][]trivet.Option{nil, {trivet.WithThreads(1)}} {
			if b.device != "cpu" {
				options = nil
			}
			model, err := trivet.FromModule(module, append(options, trivet.WithDevice(b.device))...)
			require.NoError(t, err)
			require.Len(t, model.Inputs(), 1)
			draw := func(ctx context.Context) map[string]*ndarray.NDArray {
				outputs, err := model.Run(ctx, inputs)
				require.NoError(t, err)
				return outputs
			}
			for range 3 { // a GPU replays the later runs
				fresh = append(fresh, draw(t.Context())["bits"])
			}
			got := draw(trivet.ContextWithSeed(t.Context(), 7))
			testenv.CloseArrays(t, want["bits"], got["bits"], testenv.Exact)
			testenv.CloseArrays(t, want["uniform"], got["uniform"], testenv.Exact)
			testenv.CloseArrays(t, want["normal"], got["normal"], testenv.Float32)
		}
		for i := 1; i < len(fresh); i++ {
			assert.Error(t, testenv.CompareArrays(fresh[i-1], fresh[i], testenv.Exact), "runs with no seed differ")
		}
	})
}
