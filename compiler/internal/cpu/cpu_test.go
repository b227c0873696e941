package cpu

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// printed returns the loop IR of the kernel that writes y.
func printed(t *testing.T, variant string, s schedule.Schedule, y *te.Tensor, inputs ...*te.Tensor) string {
	targets, err := target.Parse([]string{variant}, nil)
	require.NoError(t, err)
	fn := tetest.Node(te.NewFunc("f", inputs, y))
	kernels := NewLowerer(fn, targets[0].CPU, new(Copies)).Lower(fn.Outputs[0], s)
	require.Len(t, kernels, 1)
	require.NoError(t, kernels[0].Verify())
	return kernels[0].String()
}

func TestAMapMasksItsLastVector(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Const(20))
	y := te.Compute("y", x.Shape(), func(i te.Expr) te.Expr { return x.At(i).Abs() })
	assert.Equal(t, `map(m0 = "x", m1 = "y") grid 1
  v0 int64 = task
  for v1 in [0, 3)
    v2 int64 = mul v1, 8
    v3 int64 = add v2, 8
    v4 bool = le v3, 20
    if v4
      v5 float32x8 = load m0, v2
      v6 float32x8 = abs v5
      store m1, v2, v6
    else
      v7 int32x8 = iota
      v8 int32x8 = splat 4
      v9 boolx8 = lt v7, v8
      v10 float32x8 = load m0, v2, v9
      v11 float32x8 = abs v10
      store m1, v2, v11, v9
`, printed(t, "cpu:avx2", schedule.Schedule{}, y, x))
}

func TestATileBroadcastsRowsAgainstVectorsOfAPanel(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Dims(2, 10)...)
	w := te.Constant("w", tetest.Fill(ndarray.Float32, []int{10, 16}, func(i int) float64 { return float64(i) }))
	y := te.Compute("y", te.Dims(2, 16), func(i, j te.Expr) te.Expr {
		return te.Sum(te.Dims(10), func(k te.Expr) te.Expr { return x.At(i, k).Mul(w.At(k, j)) })
	})
	assert.Equal(t, `contraction(m0 = "x", m1 = "w", m2 = "y") grid 1
  v0 int64 = task
  v1 float32x16 = splat 0
  v2 float32x16 = var v1
  v3 float32x16 = splat 0
  v4 float32x16 = var v3
  m3 *float32 = point m0, 0
  m4 *float32 = point m0, 10
  m5 *float32 = point m1, 0
  for v5 in [0, 10)
    v6 int64 = mul v5, 16
    v7 float32x16 = load m5, v6
    v8 float32 = load m3, v5
    v9 float32x16 = splat v8
    v10 float32x16 = mul v9, v7
    v11 float32x16 = add v2, v10
    v2 = v11
    v12 float32 = load m4, v5
    v13 float32x16 = splat v12
    v14 float32x16 = mul v13, v7
    v15 float32x16 = add v4, v14
    v4 = v15
  store m2, 0, v2
  store m2, 16, v4
`, printed(t, "cpu:avx512", schedule.Schedule{TileM: 2, TileN: 16, TaskM: 1}, y, x))
}

func TestWhereTilesOfAComeFrom(t *testing.T) {
	targets, err := target.Parse([]string{"cpu:amx"}, nil)
	require.NoError(t, err)
	convolution := func(taps, stride int) *tileRows {
		const positions, channels, filters = 40, 64, 32
		x := te.Placeholder("x", ndarray.Uint8, te.Dims(positions*stride+taps, channels)...)
		w := te.Constant("w", tetest.Fill(ndarray.Int8, []int{taps, channels, filters}, func(i int) float64 { return float64(i % 7) }))
		y := te.Compute("y", te.Dims(positions, filters), func(i, j te.Expr) te.Expr {
			return te.Sum(te.Dims(taps, channels), func(r, c te.Expr) te.Expr {
				return x.At(i.Mul(te.Const(stride)).Add(r), c).Cast(ndarray.Int32).Mul(w.At(r, c, j).Cast(ndarray.Int32))
			})
		})
		fn := tetest.Node(te.NewFunc("f", []*te.Tensor{x}, y))
		return NewLowerer(fn, targets[0].CPU, new(Copies)).asProduct(fn.Outputs[0]).newTileRows()
	}
	assert.True(t, convolution(1, 1).inPlace)
	assert.NotNil(t, convolution(3, 1).slide)
	gathered := convolution(3, 2)
	assert.True(t, !gathered.inPlace && gathered.slide == nil)
}
