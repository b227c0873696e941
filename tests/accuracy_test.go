package tests

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

func filled(value float64, shape ...int) *ndarray.NDArray {
	return tetest.Fill(ndarray.Float32, shape, func(int) float64 { return value })
}

// Equal terms are the worst for a running sum, since each is rounded the same way. Every length here is symbolic,
// and thousands of times its typical value.
func TestLongSumsKeepTheirAccuracy(t *testing.T) {
	const term = float64(float32(0.9))
	forEachBackend(t, func(t *testing.T, b backend) {
		side := 1000
		switch isEmulated := b.isEmulatedGPU() || b.device == qemu || b.name == "lavapipe"; {
		case isEmulated && testing.Short():
			t.Skip("these take long to emulate")
		case isEmulated || testing.Short():
			side = 300
		}
		length := side * side
		var subjects []subject
		add := func(name string, shape te.Shape, sizes []int, layer func(x *te.Tensor) *te.Tensor, want *ndarray.NDArray) {
			x := input("x", shape...)
			call := trial.Call{Inputs: trial.Arrays{"x": filled(term, sizes...)}, Want: trial.Arrays{"y": want}, Tolerance: testenv.Model}
			subjects = append(subjects, subject{te.NewFunc(name, []*te.Tensor{x}, layer(x).Named("y")), []trial.Call{call}})
		}
		sum := func(axes ...int) func(*te.Tensor) *te.Tensor {
			return func(x *te.Tensor) *te.Tensor { return ops.Sum(x, axes...) }
		}
		total, four, eight := term*float64(length), te.Const(4), te.Const(8)
		add("along_rows", te.Shape{m, n}, dims(2, 8*length), sum(1), filled(8*total, 2))
		add("down_columns", te.Shape{n, m}, dims(length, 3), sum(0), filled(total, 3))
		add("two_axes", te.Shape{n, four, m}, dims(side, 4, side), sum(0, 2), filled(total, 4))
		add("softmax_down_columns", te.Shape{n, m}, dims(length+1, 2), func(x *te.Tensor) *te.Tensor {
			first := te.Compute("peaked", x.Shape(), func(i, j te.Expr) te.Expr {
				return te.Select(i.Eq(te.Const(0)), x.At(i, j).Add(x.At(i, j)), x.At(i, j))
			})
			return ops.Slice(ops.Softmax(first.Materialize(), 0).Materialize(), 0, te.Const(0), te.Const(1), 1)
		}, filled(1/(1+float64(length)*math.Exp(-term)), 1, 2))
		add("product", te.Shape{n, eight}, dims(length, 8), func(x *te.Tensor) *te.Tensor {
			return ops.MatMul(ops.Transpose(x), x)
		}, filled(total*term, 8, 8))
		add("attention", te.Shape{te.Const(1), te.Const(1), n, eight}, dims(1, 1, length, 8), func(x *te.Tensor) *te.Tensor {
			return ops.Attention(te.Constant("q", filled(1, 1, 1, 2, 8)), x, x, ops.AttentionOptions{})
		}, filled(term, 1, 1, 2, 8))
		if side == 1000 {
			subjects = append(subjects, model(t, "faults/long-sum", testenv.Model))
		}
		b.check(t, compiler.Options{}, subjects...)
	})
}

func TestDeepProductsAgreeWithShallowOnes(t *testing.T) {
	testenv.Slow(t)
	x, w, bias := input("x", te.Const(2), te.Const(5), n), input("w", te.Const(2), n, te.Const(9)), input("bias", te.Const(9))
	fn := te.NewFunc("deep", []*te.Tensor{x, w, bias}, ops.Map(te.Expr.Add, ops.MatMul(x, w), bias))
	var calls []tetest.Arrays
	for _, depth := range []int{0, 7, 1 << 15, 1<<15 + 1} { // each side of where the chunks begin
		calls = append(calls, tetest.Arrays{"x": wavy(2, 5, depth), "w": wavy(2, depth, 9), "bias": wavy(9)})
	}
	s := interpreted(t, fn, testenv.Model, calls...)
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, s) })
}

// A fixed depth is shared evenly between chunks, which leaves a few terms over.
func TestAFixedDeepProductKeepsItsLastTerms(t *testing.T) {
	testenv.Slow(t)
	var subjects []subject
	for _, depth := range []int{1<<15 + 3, 1<<15 + 3*64} {
		a, w := normal(5, depth, 0, 1), normal(depth, 9, 0, 1)
		x := input("x", te.Dims(5, depth)...)
		y := ops.MatMul(x, te.Constant("w", fromMatrix(w)))
		subjects = append(subjects, xToY(fmt.Sprint("deep_", depth), x, y, testenv.Model, fromMatrix(a), fromMatrix(product(a, w))))
	}
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, subjects...) })
}

func TestAnInfiniteTermMakesALongSumInfinite(t *testing.T) {
	x := input("x", n, m)
	terms := tetest.Fill(ndarray.Float32, dims(3000, 1), func(i int) float64 { return map[bool]float64{true: inf, false: 1}[i == 5] })
	call := trial.Call{Inputs: trial.Arrays{"x": terms}, Want: trial.Arrays{"y": f32(dims(1), inf)}}
	s := subject{te.NewFunc("infinite", []*te.Tensor{x}, ops.Sum(x, 0).Named("y")), []trial.Call{call}}
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, s) })
}

func TestHalfPrecisionRoundsOnlyWhatItMust(t *testing.T) {
	// The hidden layer is 5054, whose sine is not that of the nearest float16. Then it overflows on its way into a norm.
	x, w := input("x", te.Const(2), te.Const(8)), te.Constant("w", filled(1, 8, 8))
	hidden := ops.MatMul(x, w)
	stepped := te.NewFunc("stepped", []*te.Tensor{x}, ops.MatMul(hidden, w).Named("product"),
		ops.MatMul(ops.Map(ops.Relu, ops.Map(te.Expr.Sin, hidden)), w).Named("sine"))
	normed := te.NewFunc("overflows", []*te.Tensor{x}, ops.MatMul(ops.RMSNorm(hidden, 1, ops.NormOptions{}), w).Named("y"))
	halves := func(first, second float64) *ndarray.NDArray {
		return tetest.Fill(ndarray.Float32, dims(2, 8), func(i int) float64 { return []float64{first, second}[i/8] })
	}
	subjects := []subject{
		model(t, "faults/f16-other-readers", testenv.Float16),
		model(t, "faults/f16-clamps", testenv.Model),
		interpreted(t, stepped, testenv.Float16, tetest.Arrays{"x": tetest.Fill(ndarray.Float32, dims(2, 8), func(i int) int32 { return []int32{631, 632, 632, 632}[i%4] })}),
		{normed, []trial.Call{{Inputs: trial.Arrays{"x": halves(10_000, 1)}, Want: trial.Arrays{"y": halves(nan, 8)}, Tolerance: testenv.Float16}}},
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		if b.vendor() == "cpu" {
			t.Skip("CPU code is always float32")
		}
		tried := subjects
		if b.name == "gfx90a" { // its MFMA flushes the first model's weights, which are subnormal as float16
			tried = subjects[1:]
		}
		b.check(t, compiler.Options{Precision: "f16"}, tried...)
	})
}

func TestTheCPUKeepsHalfIntermediatesInFloat32(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float16, n)
	squares := ops.Map(te.Expr.Mul, x, x).Materialize()
	length := ops.Map(te.Expr.Sqrt, ops.Sum(squares, 0).Materialize()).Named("y")
	wide := input("x", n)
	rounded := ops.Map(func(e te.Expr) te.Expr { return e.Cast(ndarray.Float16) }, wide).Materialize()
	back := ops.Map(func(e te.Expr) te.Expr { return e.Cast(ndarray.Float32) }, rounded).Named("y")
	subjects := []subject{
		model(t, "faults/f16-between-kernels", testenv.Float16),
		{te.NewFunc("length", []*te.Tensor{x}, length), []trial.Call{{
			Inputs: trial.Arrays{"x": tetest.Array(ndarray.Float16, dims(2), 300.0, 400)}, Want: trial.Arrays{"y": tetest.Array(ndarray.Float16, dims(), 500.0)},
		}}},
		{te.NewFunc("asked_to_round", []*te.Tensor{wide}, back), []trial.Call{{
			Inputs: trial.Arrays{"x": f32(dims(2), 2049, 1e5)}, Want: trial.Arrays{"y": f32(dims(2), 2048, inf)},
		}}},
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		if b.vendor() != "cpu" {
			t.Skip("a GPU stores halves")
		}
		b.check(t, compiler.Options{}, subjects...)
	})
}

// withNaN returns wavy values, one of which is NaN.
func withNaN(at int, shape ...int) *ndarray.NDArray {
	return tetest.Fill(ndarray.Float32, shape, func(i int) float64 {
		if i == at {
			return nan
		}
		return math.Sin(float64(i))
	})
}

func TestStrictKeepsANaNWhereItIsRead(t *testing.T) {
	x := input("x", te.Dims(1, 3, 12, 12)...)
	stem := te.NewFunc("stem", []*te.Tensor{x}, ops.Conv(x, te.Constant("w", wavy(16, 3, 3, 3)), ops.ConvOptions{Window: ops.Window{Strides: []int{2, 2}}}))
	subjects := []subject{
		model(t, "faults/winograd-spread", testenv.Float16),
		interpreted(t, stem, testenv.Float16, tetest.Arrays{"x": withNaN(5*12+5, 1, 3, 12, 12)}),
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		b.check(t, compiler.Options{Strict: true, Precision: "f16"}, subjects...)
	})
}

// scattered is a transposed convolution along one axis, as it is defined: each input adds a copy of the taps.
func scattered(x, taps []float32, stride, dilation int) []float64 {
	y := make([]float64, (len(x)-1)*stride+(len(taps)-1)*dilation+1)
	for i, value := range x {
		for tap, weight := range taps {
			y[i*stride+tap*dilation] += float64(value) * float64(weight)
		}
	}
	return y
}

func TestConvTransposeKeepsANaNWhereItIsRead(t *testing.T) {
	subjects := []subject{model(t, "faults/convtranspose-spread", testenv.Float32)}
	for _, c := range []struct{ taps, stride, dilation int }{{1, 2, 1}, {2, 3, 1}, {5, 3, 1}, {3, 1, 2}, {3, 2, 2}, {4, 3, 2}, {5, 4, 6}, {3, 2, 3}} {
		x, signal, taps := input("x", te.Const(1), te.Const(1), n), withNaN(3, 1, 1, 9), wavy(1, 1, c.taps)
		window := ops.Window{Strides: []int{c.stride}, Dilations: []int{c.dilation}}
		y := ops.ConvTranspose(x, te.Constant("w", taps), ops.ConvTransposeOptions{ConvOptions: ops.ConvOptions{Window: window}})
		values, errValues := ndarray.Data[float32](signal)
		weights, errWeights := ndarray.Data[float32](taps)
		require.NoError(t, errValues)
		require.NoError(t, errWeights)
		want := scattered(values, weights, c.stride, c.dilation)
		call := trial.Call{Inputs: trial.Arrays{"x": signal}, Want: trial.Arrays{"y": f32(dims(1, 1, len(want)), want...)}, Tolerance: testenv.Float32}
		subjects = append(subjects, subject{te.NewFunc(strings.Trim(fmt.Sprint(c), "{}"), []*te.Tensor{x}, y.Named("y")), []trial.Call{call}})
	}
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, subjects...) })
}

func TestLargeAnglesAmongSmallOnes(t *testing.T) {
	x := input("x", n)
	angles := tetest.Fill(ndarray.Float32, dims(203), func(i int) float64 {
		if i%37 == 0 {
			return []float64{4096, -1e30, nan, 3e9, inf, -70_000}[i/37]
		}
		return float64(i*i%101) - 50.5
	})
	guarded := ops.Map(func(e te.Expr) te.Expr { return te.Select(e.Gt(te.Const(0)), e.Cos(), e.Sin()) }, x)
	fn := te.NewFunc("angles", list(x), ops.Map(te.Expr.Sin, x).Named("sine"), guarded.Named("either"))
	s := interpreted(t, fn, testenv.Float32, tetest.Arrays{"x": angles})
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, s) })
}
