package passes

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// The values that these rewrites give are checked on each backend, in tests.

func fused(shape te.Shape, layer func(*te.Tensor) *te.Tensor) *ir.Func {
	x := te.Placeholder("x", ndarray.Float32, shape...)
	return Fuse(tetest.Node(te.NewFunc("f", []*te.Tensor{x}, layer(x))))
}

func TestWinogradTilesGrowWithTheImage(t *testing.T) {
	weights := te.Constant("w", tetest.Fill(ndarray.Float32, []int{64, 64, 3, 3}, func(i int) float64 { return math.Sin(float64(i)) }))
	for side, want := range map[int][2]int{3: {}, 10: {2, 2}, 13: {4, 2}, 19: {4, 4}} {
		fn := fused(te.Dims(1, 64, side, side), func(x *te.Tensor) *te.Tensor {
			return ops.Conv(x, weights, ops.ConvOptions{Window: ops.Window{Padding: ops.PadSameUpper}})
		})
		var got [2]int
		if f := cheapestTiling(fn, family.AsContraction(fn.Outputs[0])); f != nil {
			got = [2]int{f[0].m, f[1].m}
		}
		assert.Equal(t, want, got, "an image of side %d", side)
	}
}

func TestWinogradAlongALineKeepsTheResults(t *testing.T) {
	const channels, filters = 3, 2
	random := testenv.Random(t, 1, 2)
	noise := func(shape ...int) *ndarray.NDArray {
		return tetest.Fill(ndarray.Float32, shape, func(int) float64 { return random.NormFloat64() })
	}
	for taps := 2; taps <= 13; taps++ {
		w := ops.Window{Dilations: []int{1 + taps%3*2}, Before: []int{random.IntN(20)}, After: []int{random.IntN(20)}}
		weights := te.Constant("w", noise(filters, channels, taps))
		direct := fused(te.Shape{te.Size("batch"), te.Const(channels), te.Size("length")}, func(x *te.Tensor) *te.Tensor {
			return ops.Conv(x, weights, ops.ConvOptions{Window: w})
		})
		c := family.AsContraction(direct.Outputs[0])
		f, _ := asLineFilter(direct, c)
		rewritten := *direct
		rewritten.Outputs = []*ir.Tensor{f.convolve(c)}
		for _, spare := range []int{0, 1, 6, 23} {
			length := max((taps-1)*w.Dilations[0]+1-w.Before[0]-w.After[0], 1) + spare
			inputs := map[string]*ndarray.NDArray{"x": noise(1+spare%2, channels, length)}
			want, err := interp.Eval(t.Context(), direct, inputs, direct.Outputs)
			require.NoError(t, err)
			got, err := interp.Eval(t.Context(), &rewritten, inputs, rewritten.Outputs)
			require.NoError(t, err)
			require.NoError(t, testenv.CompareArrays(want[0], got[0], testenv.Model), "%d taps, %+v, length %d", taps, w, length)
		}
	}
}

func TestOnlyFewLongRowsAreSplit(t *testing.T) {
	sum := func(x *te.Tensor) *te.Tensor { return ops.Sum(x, 1) }
	for _, shape := range []te.Shape{te.Dims(2, 1000), te.Dims(1000, 100_000)} {
		fn := fused(shape, sum)
		assert.Same(t, fn.Outputs[0], SplitRows(fn).Outputs[0], shape)
	}
	partial := ir.Sorted(SplitRows(fused(te.Dims(2, 100_000), sum)).Outputs...)[1]
	assert.Equal(t, []*ir.Expr{ir.Int(2), ir.Int(13)}, partial.Shape)
	assert.False(t, family.IsWindow(partial), "a chunk is a row, with lanes along it")
}
