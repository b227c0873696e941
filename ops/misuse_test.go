package ops_test

import (
	"errors"
	"math/rand/v2"
	"reflect"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

var operators = []any{
	ops.AffineGrid, ops.ArgMax, ops.ArgMaxPool, ops.ArgMin, ops.Attention, ops.AttentionScores, ops.AttentionWeights,
	ops.AveragePool, ops.BatchNorm, ops.Cast, ops.Col2Im, ops.Concat, ops.Conv, ops.ConvTranspose, ops.CumProd, ops.CumSum,
	ops.DeformConv, ops.DepthToSpace, ops.Einsum, ops.Expand, ops.Fourier, ops.Frames, ops.Gather, ops.GatherElements,
	ops.GatherND, ops.GridSample, ops.GroupNorm, ops.LayerNorm, ops.LocalResponseNorm, ops.LogSoftmax, ops.LogSumExp,
	ops.Map[func(x, y te.Expr) te.Expr], ops.MatMul, ops.Max, ops.MaxPool, ops.MaxUnpool, ops.Mean, ops.Min, ops.Moments,
	ops.NonMaxSuppression, ops.NonZero, ops.Compress, ops.Norm, ops.NormPool, ops.Normalize, ops.OneHot, ops.Pad, ops.Prod, ops.RMSNorm, ops.Reshape,
	ops.Resize, ops.ReverseSequence, ops.RoiAlign, ops.Rotary, ops.ScatterElements, ops.ScatterND, ops.Slice, ops.Softmax,
	ops.SpaceToDepth, ops.Split, ops.Squeeze, ops.Sum, ops.Tile, ops.TopK, ops.Transpose, ops.Tril, ops.Triu,
	ops.Unsqueeze, ops.UpdateCache, ops.Vector,
	ops.Determinant, ops.RandomBits, ops.RandomNormal, ops.RandomUniform,
}

// arguments makes values of any parameter type, most of them plausible.
type arguments struct{ *rand.Rand }

func oneOf[T any](a arguments, choices ...T) T { return choices[a.IntN(len(choices))] }

func (a arguments) extent() te.Expr {
	return oneOf(a, te.Const(0), te.Const(1), te.Const(2), te.Const(2), te.Const(4), te.Size("n"), te.Size("n"), te.Size("n"))
}

func (a arguments) tensor() *te.Tensor {
	shape := make(te.Shape, oneOf(a, 0, 1, 1, 2, 2, 3, 3, 4, 4, 4))
	for axis := range shape {
		shape[axis] = a.extent()
	}
	if a.IntN(16) == 0 {
		return oneOf(a, nil, te.Failed(errors.New("earlier mistake")))
	}
	return te.Placeholder("x", oneOf(a, ndarray.Float32, ndarray.Float32, ndarray.Float32, ndarray.Int64, ndarray.Bool), shape...)
}

func (a arguments) of(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	switch target := v.Addr().Interface().(type) {
	case **te.Tensor:
		*target = a.tensor()
	case *te.Expr:
		*target = oneOf(a, a.extent(), a.extent(), a.extent(), a.extent(), a.extent(), te.Const(-1), te.Const(0.5), te.Expr{})
	case *ndarray.DType:
		*target = oneOf(a, 0, ndarray.Float16, ndarray.Uint8)
	case *func(x, y te.Expr) te.Expr:
		*target = oneOf(a, nil, te.Expr.Add)
	case *string:
		*target = oneOf(a, "", "ij,jk", "ii->i", "...i,...i->...", "i,->j", "...,...,...", "é")
	case *bool:
		*target = oneOf(a, false, true)
	case *float64:
		*target = oneOf(a, 0, 0.5, -1)
	default:
		a.fill(v)
	}
	return v
}

func (a arguments) fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.Int:
		v.SetInt(oneOf[int64](a, 0, 0, 1, 1, 1, 2, 2, -1, 9))
	case reflect.Slice:
		for range a.IntN(5) {
			v.Set(reflect.Append(v, a.of(v.Type().Elem())))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if a.IntN(3) == 0 {
				v.Field(i).Set(a.of(v.Field(i).Type()))
			}
		}
	default:
	}
}

func TestOperatorsNeverPanic(t *testing.T) {
	first := testenv.Seed(t)
	for _, f := range operators {
		operator := reflect.ValueOf(f)
		name := runtime.FuncForPC(operator.Pointer()).Name()
		for seed := first; seed < first+testenv.Draws(1500); seed++ {
			a := arguments{rand.New(rand.NewPCG(uint64(seed), 0))}
			var args []reflect.Value
			for in := range operator.Type().Ins() {
				args = append(args, a.of(in))
			}
			call := operator.Call
			if operator.Type().IsVariadic() {
				call = operator.CallSlice
			}
			if !assert.NotPanics(t, func() { call(args) }, "%s, seed %d", name, seed) {
				break
			}
		}
	}
}

func TestMistakesNameTheirCause(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Dims(2, 3)...)
	for want, y := range map[string]*te.Tensor{
		"MatMul: the inner extents differ: 3 and 2":        ops.Softmax(ops.MatMul(x, x), 0),
		"shapes [2, 3] and [3, 2] do not broadcast":        ops.Map(te.Expr.Add, x, ops.Transpose(x)),
		"Reshape: shape [2, 3] cannot become [4, -1]":      ops.Reshape(x, te.Dims(4, -1)),
		"Sum: axis 2 is out of range for 2 axes":           ops.Sum(x, 2),
		"the indices are float32, want an integer type":    ops.Gather(x, x, 0),
		"the input has shape [2, 3], want at least 3 axes": ops.MaxPool(x, []int{2}, ops.Window{}),
	} {
		assert.ErrorContains(t, y.Err(), want)
	}
}

func TestSymbolicSizesAreCheckedAtEachRun(t *testing.T) {
	x := te.Placeholder("x", ndarray.Float32, te.Size("n"))
	pairs := te.NewFunc("pairs", []*te.Tensor{x}, ops.Reshape(x, te.Dims(-1, 2)))
	for n, fits := range map[int]bool{0: true, 3: false, 4: true} {
		input, err := ndarray.New(ndarray.Float32, n)
		assert.NoError(t, err)
		if _, err = pairs.Eval(t.Context(), map[string]*ndarray.NDArray{"x": input}); fits {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, "Reshape: shape [n] cannot become [-1, 2]")
		}
	}
}
