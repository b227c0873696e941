package compiler

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

func TestAFunctionThatDrawsNumbersIsCalibratedWithTheSameDraws(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Dims(1, 8, 4, 4)...)
	noisy := ops.Map(te.Expr.Add, x, ops.RandomUniform(ndarray.Float32, x.Shape(), ops.RandomOptions{}))
	filters := te.Constant("w", tetest.Fill(ndarray.Float32, []int{8, 8, 1, 1}, func(i int) float64 { return float64(i%7 - 3) }))
	fn := te.NewFunc("f", []*te.Tensor{x}, ops.Conv(noisy, filters, ops.ConvOptions{}))
	sample := Sample{Inputs: tetest.Arrays{"x": tetest.Fill(ndarray.Float32, []int{2, 8, 4, 4}, func(i int) float64 { return float64(i%3) / 4 })}}

	var deviations []Deviation
	calibration := Calibration{Samples: []Sample{sample}, Report: func(d Deviation) { deviations = append(deviations, d) }}
	for range 2 {
		_, err := BuildParts(t.Context(), Options{Targets: []string{targetNamed(t, "cpu:portable").Name}, Quantize: "int8", Calibration: calibration}, fn)
		require.NoError(t, err)
	}
	require.Len(t, deviations, 2)
	assert.Less(t, deviations[0].RMS, 0.02)
	assert.Equal(t, deviations[0], deviations[1])
}
