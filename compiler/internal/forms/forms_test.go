package forms

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

const width, cacheName = 3, "past_key_values.0"

var one, pastSize = te.Const(1), te.Size("past")

// decoderWith returns one with a single cache, whose logits are mix(the new rows, all the rows, the cache as it came).
func decoderWith(t *testing.T, mix func(fresh, all, past *te.Tensor) *te.Tensor) *ir.Func {
	ids := te.Placeholder(decoder.IDs, ndarray.Int64, one, te.Size("tokens"))
	past := te.Placeholder(cacheName, ndarray.Float32, one, pastSize, te.Const(width))
	fresh := te.Compute("fresh", append(ids.Shape(), te.Const(width)), func(_, token, i te.Expr) te.Expr {
		return ids.At(te.Const(0), token).Add(i).Cast(ndarray.Float32).Sin()
	})
	all := ops.Concat(1, past, fresh).Named("present.0")
	fn, err := (*ir.Handle)(te.NewFunc("f", []*te.Tensor{ids, past}, mix(fresh, all, past).Named(decoder.Logits), all)).Func()
	require.NoError(t, err)
	return fn
}

func attending(fresh, all, _ *te.Tensor) *te.Tensor {
	scaled := ops.Map(func(x te.Expr) te.Expr { return x.Mul(te.Const(0.5)) }, ops.Transpose(all, 0, 2, 1))
	return ops.MatMul(ops.Softmax(ops.MatMul(fresh, scaled), 2), all)
}

func adding(summary func(all *te.Tensor) *te.Tensor) func(fresh, all, _ *te.Tensor) *te.Tensor {
	return func(fresh, all, _ *te.Tensor) *te.Tensor { return ops.Map(te.Expr.Add, fresh, summary(all)) }
}

func array[T ndarray.Element](t *testing.T, values []T, shape ...int) *ndarray.NDArray {
	a, err := ndarray.FromSlice(values, shape...)
	require.NoError(t, err)
	return a
}

func evaluate(t *testing.T, fn *ir.Func, inputs map[string]*ndarray.NDArray) (logits, cache []float32) {
	outputs, err := (*te.Func)(ir.NewHandle(fn, nil)).Eval(t.Context(), inputs)
	require.NoError(t, err)
	logits, err = ndarray.Data[float32](outputs[decoder.Logits])
	require.NoError(t, err)
	cache, err = ndarray.Data[float32](outputs["present.0"])
	require.NoError(t, err)
	return logits, cache
}

// None of these has a mask, so nothing but the form keeps the stale rows out.
func TestAFormIgnoresWhatLiesBeyondThePast(t *testing.T) {
	const past, room, capacity = 4, 7, 9
	for name, c := range map[string]struct {
		mix          func(fresh, all, past *te.Tensor) *te.Tensor
		lengthIsData bool
	}{
		"attention": {attending, true},
		"mean":      {adding(func(all *te.Tensor) *te.Tensor { return ops.Mean(all, 1) }), true},
		"reversed": {adding(func(all *te.Tensor) *te.Tensor {
			weighted := te.Compute("weighted", all.Shape(), func(b, key, i te.Expr) te.Expr {
				return all.At(b, all.Dim(1).Sub(one).Sub(key), i).Mul(key.Cast(ndarray.Float32))
			})
			return ops.Max(weighted, 1)
		}), true},
		"limited": {adding(func(all *te.Tensor) *te.Tensor {
			return ops.Sum(all.Require(all.Dim(1).Le(te.Const(100)), "too long"), 1)
		}), false},
		"scan":              {adding(func(all *te.Tensor) *te.Tensor { return ops.Min(ops.CumSum(all, 1, ops.CumulativeOptions{}), 1) }), false},
		"all but the first": {adding(func(all *te.Tensor) *te.Tensor { return ops.Sum(ops.Slice(all, 1, one, all.Dim(1), 1), 1) }), false},
	} {
		t.Run(name, func(t *testing.T) {
			fn, random, rows := decoderWith(t, c.mix), testenv.Random(t, 1, 1), make([]float32, capacity*width)
			for i := range rows {
				rows[i] = float32(random.NormFloat64())
			}
			forms := Of(fn)
			require.Len(t, forms, 2)
			for i, ids := range [][]int64{{5, 1, 8}, {2}} {
				inputs := map[string]*ndarray.NDArray{decoder.IDs: array(t, ids, 1, len(ids)), cacheName: array(t, rows[:past*width], 1, past, width)}
				wantLogits, wantCache := evaluate(t, fn, inputs)

				inputs[cacheName], inputs[decoder.PastRoom] = array(t, rows, 1, capacity, width), array(t, []bool{}, past, 0)
				if forms[i].Name == decoder.StepForm && c.lengthIsData {
					inputs[decoder.PastRoom], inputs[decoder.PastLength] = array(t, []bool{}, room, 0), array(t, []int64{past}, 1)
				}
				logits, cache := evaluate(t, forms[i].Func, inputs)
				testenv.Close(t, wantLogits[len(wantLogits)-width:], logits, testenv.Model)
				testenv.Close(t, slices.Concat(wantCache, rows[len(wantCache):]), cache, testenv.Model)
			}
		})
	}
}

func TestADecoderThatReadsItsPastAloneHasNoForms(t *testing.T) {
	require.Empty(t, Of(decoderWith(t, func(fresh, _, past *te.Tensor) *te.Tensor { return ops.Map(te.Expr.Add, fresh, ops.Sum(past, 1)) })))
}
