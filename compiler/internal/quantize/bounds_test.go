package quantize

import (
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func TestNormsGiveFloat8ConstantScales(t *testing.T) {
	const tokens, width = 12, 64
	x := te.Placeholder("x", ndarray.Float32, te.Dims(1, tokens, width)...)
	options := ops.NormOptions{Scale: weightsOf(width), Epsilon: 1e-6}
	layerNorm, rmsNorm := ops.LayerNorm(x, 2, options), ops.RMSNorm(x, 2, options)
	dense := func(x *te.Tensor) *te.Tensor { return ops.MatMul(x, weightsOf(width, width)) }
	heads := func(x *te.Tensor) *te.Tensor {
		return ops.Transpose(ops.Reshape(x, te.Dims(1, tokens, 2, width/2)), 0, 2, 1, 3)
	}
	attend := func(values *te.Tensor, o ops.AttentionOptions) *te.Tensor {
		mixed := ops.Attention(heads(x), heads(x), heads(values), o)
		return ops.Reshape(ops.Transpose(mixed, 0, 2, 1, 3), x.Shape())
	}
	causal := ops.AttentionOptions{Visible: func(_, q, k te.Expr) te.Expr { return k.Le(q) }}

	// A row with one large element takes a norm to its limit.
	spikes := tetest.Fill(ndarray.Float32, []int{1, tokens, width}, func(i int) float64 { return map[bool]float64{true: 1e3}[i%(width+5) == 0] })
	for name, c := range map[string]struct {
		input     *te.Tensor
		isBounded bool
	}{
		"layer norm":       {layerNorm, true},
		"RMS norm":         {rmsNorm, true},
		"GELU":             {ops.Map(ops.Gelu, dense(layerNorm)), true},
		"GELU by tanh":     {ops.Map(ops.GeluTanh, dense(layerNorm)), true},
		"SiLU":             {ops.Map(ops.Silu, dense(rmsNorm)), true},
		"attention":        {attend(dense(layerNorm), ops.AttentionOptions{}), true},
		"causal attention": {attend(dense(rmsNorm), causal), true},

		"an input":            {x, false},
		"a residual":          {ops.Map(te.Expr.Add, layerNorm, x), false},
		"attention to inputs": {attend(x, causal), false},
		"another's deviation": {ops.Map(te.Expr.Div, x, ops.Map(te.Expr.Abs, layerNorm)), false},
		"a loose limit":       {dense(dense(dense(dense(layerNorm)))), false},
		"a tanh of anything":  {ops.Map(te.Expr.Tanh, x), false},
	} {
		t.Run(name, func(t *testing.T) {
			before := xToY(x, c.input)
			limit := bounds{}.of(t.Context(), before.Outputs[0])
			assert.Equal(t, c.isBounded, limit.isUseful(), "%+v", limit)

			fn := xToY(x, dense(c.input))
			narrow := quantised(t, fn, FP8).Func
			findsPeaks := slices.ContainsFunc(ir.Sorted(narrow.Outputs...), func(t *ir.Tensor) bool { return strings.HasSuffix(t.Name, ".peak") })
			assert.Equal(t, !c.isBounded, findsPeaks)
			for _, sample := range []*ndarray.NDArray{normal(ndarray.Float32, 1, tokens, width), spikes} {
				if inputs := (arrays{"x": sample}); c.isBounded {
					assert.LessOrEqual(t, math.Abs(float64(farthest(floatsOf(t, eval(t, before, inputs)[0])))), limit.peak*1.0001)
					assert.Less(t, rms(t, eval(t, fn, inputs)[0], eval(t, narrow, inputs)[0]), rmsLimits[FP8])
				}
			}
		})
	}
}
