package tests

import (
	"fmt"
	"math"
	"testing"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// wavy fills an array with values that seldom repeat.
func wavy(shape ...int) *ndarray.NDArray {
	return tetest.Fill(ndarray.Float32, shape, func(i int) float64 { return math.Sin(float64(i) * float64(i%13+1)) })
}

// Some rules apply only past a size that drawn functions seldom reach. Each function here is just past one.
func TestSizesThatChangeTheSchedule(t *testing.T) {
	var subjects []subject
	add := func(name string, shape []int, layer func(x *te.Tensor) *te.Tensor) {
		x := input("x", te.Dims(shape...)...)
		subjects = append(subjects, interpreted(t, te.NewFunc(name, []*te.Tensor{x}, layer(x)), testenv.Model, tetest.Arrays{"x": wavy(shape...)}))
	}
	padded := func(pad, dilation int) ops.Window {
		return ops.Window{Before: []int{pad, pad}, After: []int{pad, pad}, Dilations: []int{dilation, dilation}}
	}
	conv := func(filters, channels, kernel int, o ops.ConvOptions) func(*te.Tensor) *te.Tensor {
		return func(x *te.Tensor) *te.Tensor {
			return ops.Conv(x, te.Constant("w", wavy(filters, channels, kernel, kernel)), o)
		}
	}
	residual := func(layer func(*te.Tensor) *te.Tensor) func(*te.Tensor) *te.Tensor {
		return func(x *te.Tensor) *te.Tensor { return ops.Map(te.Expr.Add, layer(x), x) }
	}
	for _, side := range []int{10, 13, 19} { // one for each of Winograd's tilings
		add(fmt.Sprint("winograd_", side), dims(1, 64, side, side), residual(conv(64, 64, 3, ops.ConvOptions{Window: padded(1, 1)})))
	}
	add("dilated", dims(1, 19, 11, 13), conv(21, 19, 3, ops.ConvOptions{Window: padded(4, 4)}))
	add("transposed_result", dims(1, 35, 23, 19), residual(conv(35, 35, 1, ops.ConvOptions{})))
	add("transposed_deep_result", dims(1, 2500, 5, 7), conv(67, 2500, 1, ops.ConvOptions{}))
	add("prefetched_rows", dims(9001, 37), residual(func(x *te.Tensor) *te.Tensor { return ops.MatMul(x, te.Constant("w", wavy(37, 37))) }))
	for name, rows := range map[string]te.Expr{"in_place": te.Const(23), "in_place_symbolic": n} {
		x, w := input("x", rows, te.Const(37)), te.Constant("w", wavy(37, 37))
		layer := func(x *te.Tensor) *te.Tensor { return ops.MatMul(x, w) }
		block := residual(func(x *te.Tensor) *te.Tensor { return layer(layer(x)) })
		first := layer(x) // it is read again after the first block, so only the second may overwrite its input
		y := ops.Map(te.Expr.Sub, residual(layer)(block(block(first))).Materialize(), first)
		subjects = append(subjects, interpreted(t, te.NewFunc(name, []*te.Tensor{x}, y), testenv.Model, tetest.Arrays{"x": wavy(23, 37)}))
	}
	add("large_depthwise", dims(1, 3, 15, 21), conv(3, 1, 9, ops.ConvOptions{Window: padded(4, 1), Groups: 3}))
	add("large_pool", dims(1, 9, 10, 19), func(x *te.Tensor) *te.Tensor {
		return ops.Transpose(ops.MaxPool(ops.Transpose(x, 0, 3, 1, 2), []int{7, 7}, padded(3, 1)), 0, 2, 3, 1)
	})
	add("split_softmax", dims(2, 140_001), func(x *te.Tensor) *te.Tensor { return ops.Softmax(x, 1) })
	add("top_of_many", dims(2, 70_001), func(x *te.Tensor) *te.Tensor {
		_, positions := ops.TopK(ops.Map(func(e te.Expr) te.Expr { return e.Mul(te.Const(4000)).Floor() }, x), te.Const(300), 1, ops.TopKOptions{})
		return positions
	})
	add("long_sort", dims(70_001), func(x *te.Tensor) *te.Tensor { return te.ArgSort("y", x, 0, false) })
	x := input("x", te.Size("n"), te.Const(37))
	few := te.Compute("few", te.Shape{x.Dim(0).Min(te.Const(3)), x.Dim(1)}, func(i, j te.Expr) te.Expr { return x.At(i, j) })
	product := te.NewFunc("at_most_three_rows", []*te.Tensor{x}, ops.MatMul(few, te.Constant("w", wavy(37, 37))))
	subjects = append(subjects, interpreted(t, product, testenv.Model, tetest.Arrays{"x": wavy(2, 37)}, tetest.Arrays{"x": wavy(5, 37)}))
	forEachBackend(t, func(t *testing.T, b backend) {
		if b.device != "cpu" && !b.isRealGPU() {
			t.Skip("these are too large to emulate")
		}
		b.check(t, compiler.Options{}, subjects...)
	})
}
