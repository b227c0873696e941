package compiler

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func TestAGPUNeverCopiesAnImageOnceForEachTap(t *testing.T) {
	for _, groups := range []int{1, 4, 64} {
		d := &draw{Rand: rand.New(rand.NewPCG(1, 2)), dtype: ndarray.Float16}
		y := ops.Conv(d.input(te.Dims(2, 64, 40, 40)...), d.input(te.Dims(64, 64/groups, 3, 3)...), ops.ConvOptions{Groups: groups})
		funcs, err := nodesOf([]*te.Func{te.NewFunc("f", d.inputs, y)})
		require.NoError(t, err)
		j, err := (&build{funcs: funcs, outcomes: map[outcomeKey]*ir.Func{}}).generate(t.Context(), targetNamed(t, "cuda:sm_90"))
		require.NoError(t, err)
		require.NotEmpty(t, j.assembly.Kernels)
		for _, k := range j.assembly.Kernels {
			for _, param := range k.Params {
				require.LessOrEqual(t, param.Tensor.Len().Max, int64(2*64*40*40), "%d groups, %s", groups, k.Symbol)
			}
		}
	}
}
