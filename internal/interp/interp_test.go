package interp_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/registry"
	"github.com/trivet/trivet/te"
)

var (
	rows, columns = te.Size("rows"), te.Size("columns")
	x             = te.Placeholder("x", ndarray.Float64, rows, columns)
)

// forEachMatrix gives matrices on both sides of the interpreter's batch of 256 points.
func forEachMatrix(check func(m *mat.Dense)) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, shape := range [][2]int{{1, 1}, {3, 5}, {16, 16}, {257, 2}, {2, 1100}, {31, 37}} {
		m := mat.NewDense(shape[0], shape[1], nil)
		m.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, m)
		check(m)
	}
}

func eval(ctx context.Context, y *te.Tensor, m *mat.Dense) ([]float64, error) {
	r, c := m.Dims()
	out, err := te.NewFunc("f", []*te.Tensor{x}, y).Eval(ctx, tetest.Arrays{"x": tetest.Array(ndarray.Float64, []int{r, c}, m.RawMatrix().Data...)})
	if err != nil {
		return nil, err
	}
	wide, err := out[y.Name()].Cast(ndarray.Float64)
	if err != nil {
		return nil, err
	}
	return ndarray.Data[float64](wide)
}

func TestProductsMatchGonum(t *testing.T) {
	gram := te.Compute("gram", te.Shape{rows, rows}, func(i, j te.Expr) te.Expr {
		return te.Sum(te.Shape{columns}, func(k te.Expr) te.Expr { return x.At(i, k).Mul(x.At(j, k)) })
	})
	forEachMatrix(func(m *mat.Dense) {
		var want mat.Dense
		want.Mul(m, m.T())
		got, err := eval(t.Context(), gram, m)
		require.NoError(t, err)
		testenv.Close(t, want.RawMatrix().Data, got, testenv.Float64)
	})
}

func TestRowsMatchGonum(t *testing.T) {
	along, length := te.Shape{columns}, columns.Cast(ndarray.Float64)
	perRow := func(value func(row func(te.Expr) te.Expr) te.Expr) *te.Tensor {
		return te.Compute("y", te.Shape{rows}, func(i te.Expr) te.Expr { return value(func(k te.Expr) te.Expr { return x.At(i, k) }) })
	}
	type row = func(te.Expr) te.Expr
	one := func(f func([]float64) float64) func([]float64) []float64 {
		return func(values []float64) []float64 { return []float64{f(values)} }
	}
	for name, c := range map[string]struct {
		y    *te.Tensor
		want func(row []float64) []float64
	}{
		"sum":     {perRow(func(r row) te.Expr { return te.Sum(along, r) }), one(floats.Sum)},
		"product": {perRow(func(r row) te.Expr { return te.Prod(along, r) }), one(floats.Prod)},
		"max":     {perRow(func(r row) te.Expr { return te.Max(along, r) }), one(floats.Max)},
		"min":     {perRow(func(r row) te.Expr { return te.Min(along, r) }), one(floats.Min)},
		"argmax":  {perRow(func(r row) te.Expr { return te.ArgMax(columns, r) }), one(func(r []float64) float64 { return float64(floats.MaxIdx(r)) })},
		"argmin":  {perRow(func(r row) te.Expr { return te.ArgMin(columns, r) }), one(func(r []float64) float64 { return float64(floats.MinIdx(r)) })},
		"log of a sum": {perRow(func(r row) te.Expr {
			return te.Sum(along, func(k te.Expr) te.Expr { return r(k).Exp() }).Log()
		}), one(floats.LogSumExp)},
		"a sum inside a sum": {perRow(func(r row) te.Expr {
			return te.Sum(along, func(k te.Expr) te.Expr { return r(k).Sub(te.Sum(along, r).Div(length)).Pow(te.Const(2)) }).Div(length)
		}), one(func(r []float64) float64 { return stat.Moment(2, r, nil) })},
		"scan": {te.Scan("y", ndarray.Float64, x.Shape(), 1, func(i []te.Expr, earlier func(te.Expr) te.Expr) te.Expr {
			return earlier(i[1].Sub(te.Const(1))).Add(x.At(i...))
		}), func(r []float64) []float64 { return floats.CumSum(r, r) }},
		"sort": {te.ArgSort("y", x, 1, false), func(r []float64) []float64 {
			order := make([]int, len(r))
			floats.Argsort(r, order)
			for i, position := range order {
				r[i] = float64(position)
			}
			return r
		}},
	} {
		t.Run(name, func(t *testing.T) {
			forEachMatrix(func(m *mat.Dense) {
				var want []float64
				for i := range m.RawMatrix().Rows {
					want = append(want, c.want(mat.Row(nil, i, m))...)
				}
				got, err := eval(t.Context(), c.y, m)
				require.NoError(t, err)
				testenv.Close(t, want, got, testenv.Float64)
			})
		})
	}
}

func TestScatteringMatchesGonumsHistogram(t *testing.T) {
	empty := te.Compute("empty", te.Dims(20), func(te.Expr) te.Expr { return te.Const(0) })
	counts := te.Scatter("counts", empty, x.Shape(), func(i []te.Expr) ([]te.Expr, te.Expr) {
		return []te.Expr{x.At(i...).Floor().Cast(ndarray.Int64).Add(te.Const(10))}, te.Const(1)
	}, te.Expr.Add)
	forEachMatrix(func(m *mat.Dense) {
		got, err := eval(t.Context(), counts, m)
		require.NoError(t, err)
		sorted := slices.Sorted(slices.Values(m.RawMatrix().Data))
		assert.Equal(t, stat.Histogram(nil, floats.Span(make([]float64, 21), -10, 10), sorted, nil), got)
	})
}

func TestNaNIsTheExtreme(t *testing.T) {
	m := mat.NewDense(1, 5, []float64{2, math.NaN(), math.Inf(1), math.NaN(), 2})
	first := func(k te.Expr) te.Expr { return x.At(te.Const(0), k) }
	scalar := func(e te.Expr) *te.Tensor { return te.Compute("y", nil, func() te.Expr { return e }) }
	for y, want := range map[*te.Tensor][]float64{
		scalar(te.Min(te.Shape{columns}, first)): {math.NaN()},
		scalar(te.ArgMax(columns, first)):        {1},
		scalar(te.ArgMin(columns, first)):        {1},
		te.ArgSort("y", x, 1, false):             {0, 4, 2, 1, 3},
		te.ArgSort("y", x, 1, true):              {1, 3, 2, 0, 4},
	} {
		got, err := eval(t.Context(), y, m)
		require.NoError(t, err)
		assert.NoError(t, testenv.Compare(want, got, testenv.Exact), y.String())
	}
}

func TestOnlyTheChosenSideOfASelectCanFail(t *testing.T) {
	shifted := func(guard func(next te.Expr) te.Expr) ([]float64, error) {
		return eval(t.Context(), te.Compute("y", x.Shape(), func(i, j te.Expr) te.Expr {
			next := j.Add(te.Const(1))
			return te.Select(guard(next), x.At(i, next), te.Const(-1))
		}), mat.NewDense(2, 2, []float64{1, 2, 3, 4}))
	}
	got, err := shifted(func(next te.Expr) te.Expr { return next.Lt(columns) })
	require.NoError(t, err)
	assert.Equal(t, []float64{2, -1, 4, -1}, got)
	_, err = shifted(func(next te.Expr) te.Expr { return next.Lt(te.Const(3)) })
	assert.ErrorContains(t, err, `out of range for axis 1 of "x", whose size is 2`)
}

func TestSamplesAreElementsOfTheWhole(t *testing.T) {
	first := testenv.Seed(t)
	for _, family := range tetest.Families() {
		for seed := first; seed < first+5; seed++ {
			drawn := tetest.Draw(family, seed)
			fn := tetest.Node(drawn.Func)
			whole, err := interp.Eval(t.Context(), fn, drawn.Inputs[0], fn.Outputs[:1])
			require.NoError(t, err)
			backwards := make([]int, whole[0].Len())
			for i := range backwards {
				backwards[i] = len(backwards) - 1 - i
			}
			sample, err := interp.Sample(t.Context(), fn, drawn.Inputs[0], fn.Outputs[0], backwards)
			require.NoError(t, err, fn.Name)
			widen := func(a *ndarray.NDArray) []float64 {
				wide, err := a.Cast(ndarray.Float64)
				require.NoError(t, err)
				values, err := ndarray.Data[float64](wide)
				require.NoError(t, err)
				return values
			}
			got := widen(sample)
			slices.Reverse(got)
			require.NoError(t, testenv.Compare(widen(whole[0]), got, drawn.Tolerance), fn.Name)
		}
	}
}

func TestExternsAreCalledThroughTheRegistry(t *testing.T) {
	const name = "interp.test.scale"
	y := te.Extern(name, ndarray.Float64, x.Shape(), te.Text("twice"), te.Output, x, te.Const(2.0), columns)
	m := mat.NewDense(1, 3, []float64{1, 2, 3})
	_, err := eval(t.Context(), y, m)
	require.ErrorIs(t, err, registry.ErrNotFound)

	require.NoError(t, registry.Register(name, func(label string, out, in *ndarray.NDArray, scale float64, length int) {
		assert.Equal(t, []any{"twice", 3}, []any{label, length})
		from, _ := ndarray.Data[float64](in)
		to, _ := ndarray.Data[float64](out)
		floats.ScaleTo(to, scale, from)
	}))
	defer registry.Remove(name)
	got, err := eval(t.Context(), y, m)
	require.NoError(t, err)
	assert.Equal(t, []float64{2, 4, 6}, got)
}

func TestEndlessAndHugeWorkIsStopped(t *testing.T) {
	m, zero := mat.NewDense(1, 1, nil), te.Const(0)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := eval(cancelled, te.Compute("y", nil, func() te.Expr {
		return te.Sum(te.Dims(1<<30, 1<<15), func(te.Expr, te.Expr) te.Expr { return x.At(zero, zero) })
	}), m)
	require.ErrorIs(t, err, context.Canceled)

	_, err = eval(t.Context(), te.Compute("y", te.Dims(1<<40), func(te.Expr) te.Expr { return x.At(zero, zero) }), m)
	assert.ErrorContains(t, err, "the interpreter's limit")
}
