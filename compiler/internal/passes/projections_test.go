package passes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/passes"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func TestProjectionsMergeAndKeepTheirBits(t *testing.T) {
	const rows, depth = 3, 96
	random := testenv.Random(t, 1, 2)
	bytes := func(dtype ndarray.DType, shape ...int) *te.Tensor {
		return te.Constant("w", tetest.Fill(dtype, shape, func(int) int64 { return random.Int64N(100) }))
	}
	floats := func(dtype ndarray.DType, shape ...int) *ndarray.NDArray {
		return tetest.Fill(dtype, shape, func(int) float64 { return random.NormFloat64() })
	}
	constant := func(shape ...int) *te.Tensor { return te.Constant("c", floats(ndarray.Float32, shape...)) }
	x := input("x", te.Dims(rows, depth)...)
	quantised := func(q ops.Quantization) *te.Tensor { return ops.Dequantize(ops.Quantize(x, q), q) }
	sixteenth := te.Constant("scale", tetest.Array(ndarray.Float32, nil, 0.0625))

	for name, c := range map[string]struct {
		input   *te.Tensor
		weights func(width int) *te.Tensor
		bits    int
	}{
		"float32": {x, func(width int) *te.Tensor { return constant(depth, width) }, 32},
		"float16": {x, func(width int) *te.Tensor {
			return ops.Cast(te.Constant("w", floats(ndarray.Float16, depth, width)), ndarray.Float32)
		}, 16},
		"int4 in blocks": {x, func(width int) *te.Tensor {
			codes := ops.Unpack(bytes(ndarray.Uint8, depth, width/2), 4, ndarray.Int8, te.Const(width))
			return ops.Dequantize(codes, ops.Quantization{Scale: constant(depth/32, width), Block: 32})
		}, 4},
		"int8": {quantised(ops.Quantization{Scale: sixteenth, Zero: bytes(ndarray.Uint8)}), func(width int) *te.Tensor {
			return ops.Dequantize(bytes(ndarray.Int8, depth, width), ops.Quantization{Scale: constant(width), Axis: 1})
		}, 8},
		"fp8": {quantised(ops.Quantization{Scale: sixteenth, Float8: te.E4M3FN}), func(width int) *te.Tensor {
			return ops.Dequantize(bytes(ndarray.Uint8, depth, width), ops.Quantization{Scale: constant(width), Axis: 1, Float8: te.E4M3FN})
		}, 8},
	} {
		t.Run(name, func(t *testing.T) {
			project := func(width int) *te.Tensor { return ops.MatMul(c.input, c.weights(width)) }
			scaled := ops.Map(func(e, bias te.Expr) te.Expr { return e.Add(bias).Mul(te.Const(0.3)) }, project(32), constant(32))
			original := function(ops.Concat(1, scaled, project(16), ops.Map(te.Expr.Add, project(24), constant(24))))
			fn := passes.Projections(passes.Fuse(passes.Decodings(passes.Float8Scales(passes.Integers(original, 0), false))))

			var products []*family.Contraction
			for _, kernel := range kernelsOf(fn) {
				if product := family.AsContraction(kernel); product != nil {
					products = append(products, product)
				}
			}
			require.Len(t, products, 1, fn.String())
			assert.Equal(t, c.bits, products[0].B.Code().Bits)

			results := ir.Map([]*ir.Func{original, fn}, func(f *ir.Func) *ndarray.NDArray {
				inputs := tetest.Arrays{"x": tetest.Fill(ndarray.Float32, []int{rows, depth}, func(i int) float64 { return float64(i%17)/8 - 1 })}
				outputs, err := interp.Eval(t.Context(), f, inputs, f.Outputs)
				require.NoError(t, err)
				return outputs[0]
			})
			testenv.CloseArrays(t, results[0], results[1], testenv.Float32)
		})
	}
}
