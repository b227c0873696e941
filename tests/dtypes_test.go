package tests

import (
	"fmt"
	"math"
	goruntime "runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

// The values at which operations go wrong. Integers are wrapped to each type, and floats rounded.
var (
	edgeIntegers = []int64{
		0, 1, -1, 2, -2, 3, 7, -7, 8, 31, 32, 63, 64, 127, -128, 255, 1<<15 - 1, -1 << 15, 1<<31 - 1, -1 << 31, 1 << 32, math.MaxInt64, math.MinInt64,
	}
	edgeFloats = []float64{
		0, math.Copysign(0, -1), 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 3, 0.1, -7.3, 1e-3, 10.25, 127.9, -129, 256, 65504, 1 << 31, -1 << 40, 1 << 63, 1 << 64,
		math.Inf(1), math.Inf(-1), math.NaN(),
	}
)

const edgeCount = 25

// edges returns count values of a type, of which each lasts for run positions.
func edges(dtype ndarray.DType, count, run int) *ndarray.NDArray {
	switch {
	case dtype.IsFloat():
		return tetest.Fill(dtype, []int{count}, func(i int) float64 { return edgeFloats[i/run%len(edgeFloats)] })
	case dtype == ndarray.Bool:
		return tetest.Fill(dtype, []int{count}, func(i int) bool { return i/run%2 == 1 })
	}
	return tetest.Fill(dtype, []int{count}, func(i int) int64 { return edgeIntegers[i/run%len(edgeIntegers)] })
}

// stacked returns a tensor with one row for each value, so that one kernel tries them all.
func stacked(name string, length te.Expr, values func(i te.Expr) []te.Expr) *te.Tensor {
	return te.Compute(name, te.Shape{te.Const(len(values(te.Const(0)))), length}, func(row, i te.Expr) (chosen te.Expr) {
		for r, value := range values(i) {
			if r > 0 {
				value = te.Select(row.Eq(te.Const(r)), value, chosen)
			}
			chosen = value
		}
		return chosen
	})
}

// onEveryPair tries operations on every pair of a type's edge values.
func onEveryPair(t *testing.T, name string, dtype ndarray.DType, tolerance testenv.Tolerance, operations func(x, y te.Expr) []te.Expr) subject {
	const pairs = edgeCount * edgeCount
	x, y := te.Placeholder("x", dtype, te.Const(pairs)), te.Placeholder("y", dtype, te.Const(pairs))
	results := stacked("results", te.Const(pairs), func(i te.Expr) []te.Expr { return operations(x.At(i), y.At(i)) })
	fn := te.NewFunc(fmt.Sprintf("%s_%v", name, dtype), []*te.Tensor{x, y}, results)
	s := interpreted(t, fn, tolerance, tetest.Arrays{"x": edges(dtype, pairs, edgeCount), "y": edges(dtype, pairs, 1)})
	s.calls[0].Elementwise = true
	return s
}

// exactOperations have one right result.
func exactOperations(x, y te.Expr) []te.Expr {
	dtype := x.DType()
	values := []te.Expr{x.Min(y), x.Max(y), x.Eq(y).Cast(dtype), x.Lt(y).Cast(dtype), x.Le(y).Cast(dtype), x.Ne(y).Cast(dtype), te.Select(x.Gt(y), y, x)}
	if dtype != ndarray.Bool {
		values = append(values, x.Add(y), x.Sub(y), x.Mul(y), x.Neg(), x.Abs())
	}
	if dtype.IsInt() {
		seven := te.Const(7)
		values = append(values, x.Div(y), x.Rem(y), x.FloorDiv(y), x.Mod(y), x.Shl(y), x.Shr(y), x.Div(seven), x.Mod(seven), x.Add(y).Div(seven))
	}
	if dtype.IsFloat() {
		return append(values, x.Floor(), x.Ceil(), x.Round())
	}
	return append(values, x.And(y), x.Or(y), x.Xor(y), x.Not())
}

func roundedOperations(x, y te.Expr) []te.Expr {
	angle := x.Min(te.Const(1000)).Max(te.Const(-1000))
	return []te.Expr{x.Div(y), x.Sqrt(), x.Exp(), x.Expm1(), x.Log(), x.Log1p(), x.Tanh(), x.Erf(), angle.Sin(), angle.Cos(), x.Atan(), x.Pow(y)}
}

// castsTo expects what ndarray's own conversion gives.
func castsTo(t *testing.T, to ndarray.DType) subject {
	call := trial.Call{Inputs: trial.Arrays{}, Elementwise: true}
	var sources []*te.Tensor
	var want []byte
	for _, from := range tetest.DTypes {
		sources = append(sources, te.Placeholder(from.String(), from, te.Const(edgeCount)))
		call.Inputs[from.String()] = edges(from, edgeCount, 1)
		converted, err := call.Inputs[from.String()].Cast(to)
		require.NoError(t, err)
		data, err := converted.Bytes()
		require.NoError(t, err)
		want = slices.Concat(want, data)
	}
	all, err := ndarray.FromBytes(to, want, len(sources), edgeCount)
	require.NoError(t, err)
	call.Want = trial.Arrays{"converted": all}
	converted := stacked("converted", te.Const(edgeCount), func(i te.Expr) (values []te.Expr) {
		for _, source := range sources {
			values = append(values, source.At(i).Cast(to))
		}
		return values
	})
	return subject{te.NewFunc(fmt.Sprint("cast_", to), sources, converted), []trial.Call{call}}
}

// Alone in a kernel, an operation takes the width of vector that suits its own types, and meets other parts of the C
// compiler than it does among the rest.
func TestEveryOperationAloneCompilesOnly(t *testing.T) {
	if testing.Short() {
		t.Skip("compiles some thousands of kernels")
	}
	var fns []*te.Func
	for _, dtype := range tetest.DTypes {
		x, y := te.Placeholder("x", dtype, te.Const(64)), te.Placeholder("y", dtype, te.Const(64))
		operations := func(i te.Expr) []te.Expr {
			values := exactOperations(x.At(i), y.At(i))
			if dtype == ndarray.Float32 || dtype == ndarray.Float64 {
				values = append(values, roundedOperations(x.At(i), y.At(i))...)
			}
			for _, to := range tetest.DTypes {
				values = append(values, x.At(i).Cast(to))
			}
			return append(values, x.At(i).Lt(y.At(i)))
		}
		var outputs []*te.Tensor
		for number := range operations(te.Const(0)) {
			outputs = append(outputs, te.Compute(fmt.Sprint("y", number), x.Shape(), func(i te.Expr) te.Expr { return operations(i)[number] }))
		}
		fns = append(fns, te.NewFunc(dtype.String(), []*te.Tensor{x, y}, outputs...))
	}
	for name, programs := range map[string][]string{"gcc": {"gcc"}, "clang": {"clang-19", "clang"}} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("CC", testenv.Program(t, programs...))
			targets := []string{"cpu"}
			if name == "clang" && goruntime.GOARCH != "arm64" {
				targets = append(targets, "cpu:neon")
			}
			module, err := compiler.Build(t.Context(), compiler.Options{Targets: targets}, fns...)
			require.NoError(t, err)
			require.NoError(t, module.Close())
		})
	}
}

func TestEveryOperationOnEveryType(t *testing.T) {
	subjects := []subject{model(t, "faults/cast-to-int64", testenv.Exact)}
	for _, dtype := range tetest.DTypes {
		subjects = append(subjects, castsTo(t, dtype), onEveryPair(t, "exact", dtype, testenv.Exact, exactOperations))
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		operations := roundedOperations
		if b.vendor() == "vulkan" {
			operations = func(x, y te.Expr) []te.Expr { return withoutSubnormals(roundedOperations(x, y)) }
		}
		all := slices.Clone(subjects)
		for _, dtype := range []ndarray.DType{ndarray.Float32, ndarray.Float64} {
			all = append(all, onEveryPair(t, "rounded", dtype, tetest.Tolerance(dtype), operations))
		}
		b.check(t, compiler.Options{}, all...)
	})
}

// withoutSubnormals makes zeros of the results that a Vulkan driver is free to flush.
func withoutSubnormals(values []te.Expr) []te.Expr {
	smallestNormal := map[ndarray.DType]float64{ndarray.Float32: 0x1p-126, ndarray.Float64: 0x1p-1022}
	for i, v := range values {
		values[i] = te.Select(v.Abs().Lt(te.Const(smallestNormal[v.DType()])), te.Const(0), v)
	}
	return values
}
