package te_test

import (
	"fmt"
	"math"
	"runtime"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

var (
	n        = te.Size("n")
	x        = te.Placeholder("x", ndarray.Float32, n)
	zero     = te.Const(0)
	someByte = te.Placeholder("bytes", ndarray.Uint8, n).At(zero)
)

func floats(values ...float32) *ndarray.NDArray {
	return tetest.Array(ndarray.Float32, []int{len(values)}, values...)
}

func TestConstantsTakeTheirPartnersType(t *testing.T) {
	half := x.At(zero).Cast(ndarray.Float16)
	for _, c := range []struct {
		e    te.Expr
		want ndarray.DType
	}{
		{te.Const(1), ndarray.Int64},
		{te.Const(1.5), ndarray.Float32},
		{te.Const(1).Add(te.Const(1.5)), ndarray.Float32},
		{te.Const(4).Sqrt(), ndarray.Float32},
		{te.Const(uint64(math.MaxUint64)).Sub(te.Const(1)), ndarray.Uint64},
		{te.Const(2).Mul(half), ndarray.Float16},
		{te.Const(2).Sqrt().Mul(half), ndarray.Float16},
		{someByte.Add(te.Const(255)), ndarray.Uint8},
		{someByte.Add(te.Const(2.0)), ndarray.Uint8},
		{te.Select(n.Lt(te.Const(3)), zero, half), ndarray.Float16},
		{half.Lt(zero), ndarray.Bool},
	} {
		require.NoError(t, c.e.Err())
		assert.Equal(t, c.want, c.e.DType(), c.e.String())
	}
	assert.Equal(t, "float64(x[0]) * 0.1", x.At(zero).Cast(ndarray.Float64).Mul(te.Const(0.1)).String(), "not rounded to float32 on the way")
}

func TestMistakesNameTheirCause(t *testing.T) {
	var escaped, earlierValue te.Expr
	te.Scan("s", ndarray.Float32, x.Shape(), 0, func(i []te.Expr, earlier func(te.Expr) te.Expr) te.Expr {
		escaped, earlierValue = i[0], earlier(zero)
		return earlierValue
	})
	scalar := func(e te.Expr) *te.Tensor { return te.Compute("y", nil, func() te.Expr { return e }) }
	function := func(inputs []*te.Tensor, outputs ...*te.Tensor) error {
		return te.NewFunc("f", inputs, outputs...).Err()
	}
	onlyX := []*te.Tensor{x}
	deep := x.At(zero)
	for range 20_000 {
		deep = deep.Exp()
	}
	var oldValue te.Expr
	te.Scatter("s", x, nil, func([]te.Expr) ([]te.Expr, te.Expr) { return []te.Expr{zero}, zero }, func(old, _ te.Expr) te.Expr {
		oldValue = old
		return old
	})

	for want, err := range map[string]error{
		"add of float32 and uint8: Cast":          x.At(zero).Add(someByte).Err(),
		"256 does not fit the type uint8":         someByte.Add(te.Const(256)).Err(),
		"-1 does not fit the type uint8":          someByte.Max(te.Const(-1)).Err(),
		"0.5 does not fit the type int64":         n.Mul(te.Const(0.5)).Err(),
		"true does not fit the type float32":      x.At(zero).Add(te.Const(true)).Err(),
		"exp takes floats, not uint8":             someByte.Exp().Err(),
		"mod takes integers, not float32":         x.At(zero).Mod(te.Const(2)).Err(),
		"condition of Select is int64":            te.Select(n, zero, zero).Err(),
		"is the zero value":                       n.Add(te.Expr{}).Err(),
		"a tensor is nil":                         (*te.Tensor)(nil).At(zero).Err(),
		"the function is nil: make one":           (*te.Func)(nil).Apply(x)[0].Err(),
		"a size needs a name":                     te.Size("").Err(),
		"takes 1 indices, not 2":                  x.At(zero, zero).Err(),
		"an index must be an integer":             x.At(x.At(zero)).Err(),
		`"x" has no axis 1`:                       x.Dim(1).Err(),
		"has no axis -1":                          te.ArgSort("order", x, -1, false).Err(),
		"the negative size -2":                    te.Placeholder("p", ndarray.Int8, te.Const(-2)).Err(),
		"unknown type":                            te.Placeholder("p", 0).Err(),
		"more than 2^48 elements":                 te.Placeholder("p", ndarray.Int8, te.Dims(1<<30, 1<<30)...).Err(),
		"33 axes, and the limit is 32":            te.Placeholder("p", ndarray.Int8, te.Dims(make([]int, 33)...)...).Err(),
		"depend only on constants and te.Size":    te.Placeholder("p", ndarray.Int8, someByte).Err(),
		"has a nil array":                         te.Constant("c", nil).Err(),
		"takes 2 indices, but the shape has 1":    te.Compute("y", x.Shape(), te.Expr.Add).Err(),
		"outside the function that received it":   scalar(x.At(escaped)).Err(),
		"outside the Scan or Scatter":             scalar(oldValue).Err(),
		"nested more than 10000 deep":             deep.Err(),
		"neither a size nor a constant":           te.Extern("f", ndarray.Int8, nil, x.At(zero)).Err(),
		"never met":                               x.Require(n.Lt(zero), "never met").Err(),
		`"x" is used, but is not among`:           function(nil, scalar(x.At(zero))),
		`the input "y" is not a Placeholder`:      function([]*te.Tensor{scalar(zero)}, x),
		`two outputs are called "x"`:              function(onlyX, x, x),
		"at least one output":                     function(onlyX),
		`no input decides the size "m"`:           function(onlyX, scalar(te.Size("m"))),
		`typical value of "n" is 0`:               te.NewFunc("f", onlyX, x).Typical(map[string]int{"n": 0}).Err(),
		`input "x" of "f" is int64[], want float`: te.NewFunc("f", onlyX, x).Apply(scalar(zero))[0].Err(),
	} {
		assert.ErrorContains(t, err, want)
	}
}

func TestAMistakeTravelsWithItsPlace(t *testing.T) {
	_, _, line, _ := runtime.Caller(0)
	wrong := x.At(zero).Add(someByte)
	y := te.Compute("y", x.Shape(), func(i te.Expr) te.Expr {
		return te.Sum(te.Dims(2), func(te.Expr) te.Expr { return x.At(i).Mul(wrong) })
	})
	fn := te.NewFunc("f", []*te.Tensor{x}, te.ArgSort("order", y.Materialize(), 0, false))
	_, err := fn.Eval(t.Context(), nil)
	assert.ErrorContains(t, err, fmt.Sprintf("te_test.go:%d: add of", line+1))
	assert.Empty(t, fn.Outputs())
}

// differences returns the function from a vector of at least one element to the steps between its neighbours.
func differences() *te.Func {
	return te.NewFunc("differences", []*te.Tensor{x}, te.Compute("steps", te.Shape{n.Sub(te.Const(1))}, func(i te.Expr) te.Expr {
		return x.At(i.Add(te.Const(1))).Sub(x.At(i))
	}))
}

func TestApplyBindsSizesAnew(t *testing.T) {
	f := differences()
	twice := te.NewFunc("twice", []*te.Tensor{x}, f.Apply(f.Apply(x)...)...)
	assert.True(t, twice.Outputs()[0].Dim(-1).Same(n.Sub(te.Const(2))))
	out, err := twice.Eval(t.Context(), tetest.Arrays{"x": floats(1, 4, 9, 16, 25)})
	require.NoError(t, err)
	assert.Equal(t, "float32[3] [2 2 2]", out["steps"].String())

	folded, ok := f.Apply(te.Constant("c", floats(1, 4, 9)))[0].Array()
	require.True(t, ok)
	assert.Equal(t, "float32[2] [3 5]", folded.String())
	assert.ErrorContains(t, f.Apply(te.Constant("c", floats()))[0].Err(), "too small")
}

func TestEvalChecksItsInputs(t *testing.T) {
	y := te.Placeholder("y", ndarray.Float32, n)
	fn := te.NewFunc("f", []*te.Tensor{x, y}, x.Require(n.Mod(te.Const(2)).Eq(zero), "the length is odd"))
	for want, inputs := range map[string]tetest.Arrays{
		`input "y" is missing`:               {"x": floats()},
		`there is no input "z"`:              {"x": floats(), "y": floats(), "z": floats()},
		`input "y" is int8[], want float32`:  {"x": floats(), "y": tetest.Array(ndarray.Int8, nil, int8(0))},
		`"x" and "y" disagree on the size n`: {"x": floats(), "y": floats(1, 2)},
		"the length is odd":                  {"x": floats(1), "y": floats(1)},
	} {
		_, err := fn.Eval(t.Context(), inputs)
		assert.ErrorContains(t, err, want)
	}
}

func TestElementsOfAComputedShapeAreSizes(t *testing.T) {
	multiples := te.Compute("multiples", te.Dims(3), n.Mul)
	total := te.Compute("total", te.Dims(1), func(te.Expr) te.Expr { return te.Sum(te.Dims(3), func(k te.Expr) te.Expr { return multiples.At(k) }) })
	elements, ok := total.Elements()
	require.True(t, ok)
	assert.True(t, elements[0].Same(n.Mul(te.Const(3))), elements[0].String())
	_, ok = x.Elements()
	assert.False(t, ok)
}

func TestGoroutinesBuildTheSameFunction(t *testing.T) {
	texts := make([]string, 8)
	var group sync.WaitGroup
	for i := range texts {
		group.Go(func() { texts[i] = tetest.Draw("network", 1).Func.String() })
	}
	group.Wait()
	for _, text := range texts {
		assert.Equal(t, tetest.Draw("network", 1).Func.String(), text)
	}
}
