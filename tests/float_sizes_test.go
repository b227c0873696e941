package tests

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// throughFloat counts up to a size that follows from the length of x, and which want works out in Go.
func throughFloat(name string, size func(length te.Expr) te.Expr, want func(length float32) float64) subject {
	count := te.SizeOf("count", size(n.Cast(ndarray.Float32)).Cast(ndarray.Int64))
	var pairs []*ndarray.NDArray
	for _, length := range []int{0, 1, 7, 10, 90, 100} {
		ramp := make([]float64, int(want(float32(length))))
		for i := range ramp {
			ramp[i] = float64(i)
		}
		pairs = append(pairs, vector(make([]float64, length)...), vector(ramp...))
	}
	return xToY(name, input("x", n), te.Compute("y", te.Shape{count}, func(i te.Expr) te.Expr { return i.Cast(ndarray.Float32) }), 0, pairs...)
}

func TestSizesThroughFloats(t *testing.T) {
	c := te.Const[float64]
	subjects := []subject{
		throughFloat("scaled", func(x te.Expr) te.Expr { return x.Mul(c(1.3)) }, func(x float32) float64 { return float64(x * 1.3) }),
		throughFloat("halved", func(x te.Expr) te.Expr { return x.Div(c(2)).Ceil().Mul(c(1.5)).Add(c(0.75)) },
			func(x float32) float64 { return math.Ceil(float64(x/2))*1.5 + 0.75 }),
		throughFloat("unfused", func(x te.Expr) te.Expr { return x.Mul(c(0.1)).Sub(c(1)).Ceil().Abs() },
			func(x float32) float64 { return math.Abs(math.Ceil(float64(float32(x*0.1) - 1))) }),
		throughFloat("root", func(x te.Expr) te.Expr { return x.Sqrt().Div(c(4)).Round().Max(c(1)).Min(x) },
			func(x float32) float64 { return min(max(math.RoundToEven(math.Sqrt(float64(x))/4), 1), float64(x)) }),
		throughFloat("chosen", func(x te.Expr) te.Expr { return te.Select(x.Div(c(3)).Le(c(3)), x, x.Neg().Add(c(101))) },
			func(x float32) float64 { return map[bool]float64{true: float64(x), false: 101 - float64(x)}[x <= 9] }),
	}
	assert.NotContains(t, subjects[1].fn.Outputs()[0].Shape().String(), "float", "halves need no floats")
	for _, s := range subjects {
		s.interpret(t)
	}
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, subjects...) })
}
