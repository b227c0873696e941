package ops_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func listed(t *testing.T, x *te.Tensor) string {
	t.Helper()
	require.NoError(t, x.Err())
	elements, ok := x.Elements()
	require.True(t, ok)
	return fmt.Sprint(elements)
}

func TestQuantizeRoundsBeforeItAddsTheZeroPoint(t *testing.T) {
	x := constant([]float32{1, 3, -1, -3, 1000, -1000, float32(math.NaN()), float32(math.Inf(1))}, 8)
	q := ops.Quantization{Scale: constant([]float32{2}), Zero: ops.Cast(constant([]float32{1}), ndarray.Int8)}
	assert.Equal(t, "[1 3 1 -1 127 -128 -128 127]", listed(t, ops.Quantize(x, q)))
	q.Bits = 4
	assert.Equal(t, "[1 3 1 -1 7 -8 -8 7]", listed(t, ops.Quantize(x, q)))
}

func TestPackPutsTheFirstCodeLowAndPadsEachRow(t *testing.T) {
	codes := ops.Cast(constant([]float32{1, -2, -1, 0, 1, -2}, 2, 3), ndarray.Int8)
	for bits, want := range map[int]string{2: "[57 36]", 4: "[225 15 16 14]", 8: "[1 254 255 0 1 254]"} {
		packed := ops.Pack(codes, bits)
		assert.Equal(t, want, listed(t, packed))
		assert.Equal(t, listed(t, codes), listed(t, ops.Unpack(packed, bits, ndarray.Int8, te.Const(3))))
	}
}

func TestMisusedQuantisationFails(t *testing.T) {
	x, scale := constant([]float32{1, 2}, 2), constant([]float32{1})
	codes := ops.Cast(x, ndarray.Uint8)
	dynamic, _ := ops.QuantizeDynamic(codes)
	for words, result := range map[string]*te.Tensor{
		"an operand is nil":            ops.Quantize(x, ops.Quantization{}),
		"cannot hold codes of 9 bits":  ops.Quantize(x, ops.Quantization{Scale: scale, Bits: 9}),
		"integer type of 8 or 16 bits": ops.Quantize(x, ops.Quantization{Scale: scale, Type: ndarray.Int64}),
		"no format of 8-bit floats":    ops.Quantize(x, ops.Quantization{Scale: scale, Float8: 9}),
		"held as uint8, not int8":      ops.Quantize(x, ops.Quantization{Scale: scale, Float8: te.E5M2, Type: ndarray.Int8}),
		"axis 3 is out of range":       ops.Dequantize(codes, ops.Quantization{Scale: x, Axis: 3}),
		"the block size is -1":         ops.Dequantize(codes, ops.Quantization{Scale: x, Block: -1}),
		"want an integer type":         ops.Dequantize(x, ops.Quantization{Scale: scale}),
		"want a floating-point type":   dynamic,
		"do not fill a byte":           ops.Pack(codes, 3),
		"2 bytes cannot hold 5 codes":  ops.Unpack(codes, 4, ndarray.Uint8, te.Const(5)),
	} {
		assert.ErrorContains(t, result.Err(), words)
	}
}
