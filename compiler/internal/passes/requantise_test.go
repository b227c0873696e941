package passes_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func TestAMaximumIsFoundAmongCodesIfTheScaleKeepsTheirOrder(t *testing.T) {
	x := te.Placeholder("x", ndarray.Uint8, te.Const(4))
	inputs := tetest.Arrays{"x": tetest.Array(ndarray.Uint8, []int{4}, 0.0, 255, 7, 3)}
	for _, c := range []struct {
		scale    float64
		compared ndarray.DType
		want     []float64
	}{
		{0.5, ndarray.Int32, []float64{125, 1, math.Inf(-1)}},
		{-0.5, ndarray.Float32, []float64{2.5, 1, math.Inf(-1)}},
	} {
		y := te.Compute("y", te.Dims(3), func(i te.Expr) te.Expr { // the last window is all padding
			return te.Max(te.Dims(2), func(k te.Expr) te.Expr {
				at := i.Mul(te.Const(2)).Add(k)
				value := x.At(at).Cast(ndarray.Int32).Sub(te.Const(5)).Cast(ndarray.Float32).Mul(te.Const(c.scale))
				return te.Select(at.Lt(te.Const(4)), value, te.Const(math.Inf(-1)))
			})
		})
		fn := passes.Requantise(lower(t, y))
		assert.Equal(t, c.compared, family.OnlyReduction(fn.Outputs[0]).Type)
		got, err := interp.Eval(t.Context(), fn, inputs, fn.Outputs)
		require.NoError(t, err)
		testenv.CloseArrays(t, tetest.Array(ndarray.Float32, []int{3}, c.want...), got[0], testenv.Exact)
	}
}
