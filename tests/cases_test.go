package tests

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

// The expected values in this file come from gonum, or were worked out on paper.

var (
	n, m     = te.Size("n"), te.Size("m")
	nan, inf = math.NaN(), math.Inf(1)
)

func input(name string, shape ...te.Expr) *te.Tensor {
	return te.Placeholder(name, ndarray.Float32, shape...)
}

func dims(sizes ...int) []int { return sizes }

func f32(shape []int, values ...float64) *ndarray.NDArray {
	return tetest.Array(ndarray.Float32, shape, values...)
}

func i64(shape []int, values ...int64) *ndarray.NDArray {
	return tetest.Array(ndarray.Int64, shape, values...)
}

// normal returns a matrix of float32 values that use all their bits, so that a product in tf32 would show.
func normal(rows, columns int, mean, deviation float64) *mat.Dense {
	random := rand.New(rand.NewPCG(uint64(rows), uint64(columns)))
	a := mat.NewDense(rows, columns, nil)
	a.Apply(func(int, int, float64) float64 { return float64(float32(mean + deviation*random.NormFloat64())) }, a)
	return a
}

// fromMatrix returns a as an array, with the given axes in front.
func fromMatrix(a *mat.Dense, leading ...int) *ndarray.NDArray {
	rows, columns := a.Dims()
	return f32(append(leading, rows, columns), a.RawMatrix().Data...)
}

func product(a, b mat.Matrix) *mat.Dense {
	var c mat.Dense
	c.Mul(a, b)
	return &c
}

func withRows(a *mat.Dense, change func(i int, row []float64)) *mat.Dense {
	changed := mat.DenseCopyOf(a)
	for i := range changed.RawMatrix().Rows {
		change(i, changed.RawRowView(i))
	}
	return changed
}

func softmaxOf(_ int, row []float64) {
	total := floats.LogSumExp(row)
	for j := range row {
		row[j] = math.Exp(row[j] - total)
	}
}

// xToY returns the subject for a function from x to y, given pairs of arrays.
func xToY(name string, x, y *te.Tensor, tolerance testenv.Tolerance, pairs ...*ndarray.NDArray) subject {
	s := subject{fn: te.NewFunc(name, []*te.Tensor{x}, y.Named("y"))}
	for pair := range slices.Chunk(pairs, 2) {
		s.calls = append(s.calls, trial.Call{Inputs: trial.Arrays{"x": pair[0]}, Want: trial.Arrays{"y": pair[1]}, Tolerance: tolerance})
	}
	return s
}

func denseByHand() subject {
	w := normal(100, 75, 0, 1)
	x, weights := input("x", n, te.Const(100)), te.Constant("w", fromMatrix(w))
	y := te.Compute("y", te.Shape{n, weights.Dim(1)}, func(i, j te.Expr) te.Expr {
		return te.Sum(te.Dims(100), func(k te.Expr) te.Expr { return x.At(i, k).Mul(weights.At(k, j)) })
	})
	pairs := []*ndarray.NDArray{f32(dims(0, 100)), f32(dims(0, 75))}
	for _, rows := range []int{1, 37, 130} {
		a := normal(rows, 100, 0, 1)
		pairs = append(pairs, fromMatrix(a), fromMatrix(product(a, w)))
	}
	return xToY("dense", x, y, testenv.Float32, pairs...)
}

func gramMatrix() subject {
	x, thin, deep := input("x", n, m), normal(70, 3, 0, 1), normal(5, 3001, 0, 1)
	return xToY("gram", x, ops.MatMul(x, ops.Transpose(x)), testenv.Float32,
		fromMatrix(thin), fromMatrix(product(thin, thin.T())), fromMatrix(deep), fromMatrix(product(deep, deep.T())),
		f32(dims(2, 0)), f32(dims(2, 2), 0, 0, 0, 0))
}

func causalSelfAttention() subject {
	x := input("x", te.Const(1), te.Const(1), n, te.Const(32))
	y := ops.Attention(x, x, x, ops.AttentionOptions{Scale: 0.05, Visible: func(_, query, key te.Expr) te.Expr { return key.Le(query) }})
	var pairs []*ndarray.NDArray
	for _, length := range []int{1, 19, 150} {
		a := normal(length, 32, 0, 1)
		weights := withRows(product(a, a.T()), func(i int, row []float64) {
			floats.Scale(0.05, row)
			softmaxOf(i, row[:i+1])
			clear(row[i+1:])
		})
		pairs = append(pairs, fromMatrix(a, 1, 1), fromMatrix(product(weights, a), 1, 1))
	}
	return xToY("attention", x, y, testenv.Float32, pairs...)
}

func rowCases() []subject {
	x := input("x", n, m)
	wide, offset, long := normal(3, 1027, 0, 100), normal(5, 384, 100, 1), normal(1, 300_000, 1, 0.1)
	standardized := withRows(offset, func(_ int, row []float64) {
		mean, deviation := stat.PopMeanStdDev(row, nil)
		floats.AddConst(-mean, row)
		floats.Scale(1/deviation, row)
	})
	ties := f32(dims(3, 5), 1, 7, 7, 0, 7, 3, nan, inf, nan, 3, -inf, -inf, -inf, -inf, -inf)
	return []subject{
		xToY("softmax", x, ops.Softmax(x, 1), testenv.Float32,
			fromMatrix(wide), fromMatrix(withRows(wide, softmaxOf)), f32(dims(2, 0)), f32(dims(2, 0)),
			f32(dims(2, 3), -1e30, -inf, -1e30, 0, nan, 0), f32(dims(2, 3), 0.5, 0, 0.5, nan, nan, nan)),
		// The mean of squares less the square of the mean would lose every digit.
		xToY("norm", x, ops.LayerNorm(x, 1, ops.NormOptions{}), testenv.Model, fromMatrix(offset), fromMatrix(standardized)),
		xToY("sum", x, ops.Sum(x, 1), testenv.Float32, fromMatrix(long), f32(dims(1), mat.Sum(long)), f32(dims(2, 0)), f32(dims(2), 0, 0)),
		xToY("max", x, ops.Max(x, 1), testenv.Exact, ties, f32(dims(3), 7, nan, -inf), f32(dims(1, 0)), f32(dims(1), -inf)),
		xToY("argmax", x, ops.ArgMax(x, 1), testenv.Exact,
			ties, i64(dims(3), 1, 1, 0), fromMatrix(long), i64(dims(1), int64(floats.MaxIdx(long.RawRowView(0))))),
		xToY("scan", x, ops.CumSum(x, 1, ops.CumulativeOptions{}), testenv.Float32,
			fromMatrix(wide), fromMatrix(withRows(wide, func(_ int, row []float64) { floats.CumSum(row, row) }))),
		xToY("sort", x, te.ArgSort("y", x, 1, true), testenv.Exact, ties, i64(dims(3, 5), 1, 2, 4, 0, 3, 1, 3, 2, 0, 4, 0, 1, 2, 3, 4)),
	}
}

func windowCases() []subject {
	x, same := input("x", te.Const(1), te.Const(1), n, m), ops.Window{Before: []int{1, 1}, After: []int{1, 1}}
	image := f32(dims(1, 1, 3, 4), -1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, nan)
	sobel := te.Constant("sobel", f32(dims(2, 1, 3, 3), -1, 0, 1, -2, 0, 2, -1, 0, 1, -1, -2, -1, 0, 0, 0, 1, 2, 1))
	return []subject{
		xToY("max_pool", x, ops.MaxPool(x, []int{3, 3}, same), testenv.Exact,
			image, f32(dims(1, 1, 3, 4), -1, -1, -2, -3, -1, -1, nan, nan, -5, -5, nan, nan)),
		xToY("sobel", x, ops.Map(ops.Relu, ops.Conv(x, sobel, ops.ConvOptions{Window: same})), testenv.Float32,
			f32(dims(1, 1, 2, 3), 1, 2, 3, 4, 5, 6), f32(dims(1, 2, 2, 3), 9, 6, 0, 12, 6, 0, 13, 20, 17, 0, 0, 0),
			f32(dims(1, 1, 1, 1), nan), f32(dims(1, 2, 1, 1), nan, nan)),
	}
}

// comparedBytes needs a true lane to have all its bits set, whatever the width of what was compared.
func comparedBytes() subject {
	x := te.Placeholder("x", ndarray.Uint8, te.Const(64))
	y := ops.Map(func(x te.Expr) te.Expr { return x.Ne(te.Const(0)) }, x)
	return xToY("compared_bytes", x, y, testenv.Exact,
		tetest.Fill(ndarray.Uint8, dims(64), func(i int) int64 { return int64(i % 3) }), tetest.Fill(ndarray.Bool, dims(64), func(i int) bool { return i%3 != 0 }))
}

// indexCases fail, and then work again.
func indexCases() []subject {
	x, ids := input("x", n, te.Const(2)), te.Placeholder("ids", ndarray.Int64, m)
	inputs, table := []*te.Tensor{x, ids}, f32(dims(3, 2), 1, 2, 3, 4, 5, 6)
	call := func(want *ndarray.NDArray, fails string, positions ...int64) trial.Call {
		return trial.Call{Inputs: trial.Arrays{"x": table, "ids": i64(dims(len(positions)), positions...)}, Want: trial.Arrays{"y": want}, Fails: fails}
	}
	const outOfRange = "out of range"
	gathered := f32(dims(3, 2), 5, 6, 1, 2, 5, 6)
	fromNothing := call(gathered, outOfRange, 0, 0, 0)
	fromNothing.Inputs["x"] = f32(dims(0, 2))
	// Each update shifts in a digit, so the result spells the order that they came in.
	digits := te.Scatter("y", x, te.Shape{m, te.Const(2)}, func(i []te.Expr) ([]te.Expr, te.Expr) {
		return []te.Expr{ids.At(i[0]), i[1]}, i[0].Cast(ndarray.Float32)
	}, func(old, value te.Expr) te.Expr { return old.Mul(te.Const(10)).Add(value) })
	guarded := te.Compute("y", te.Shape{m}, func(i te.Expr) te.Expr {
		at := ids.At(i)
		return te.Select(at.Ge(te.Const(0)).And(at.Lt(n)), x.At(at, te.Const(1)), te.Const(-1))
	})
	// Only some lanes read the row, whose number they all share.
	masked := te.Compute("y", te.Shape{m}, func(i te.Expr) te.Expr {
		row := ops.Tile(x, te.Const(1), m).Materialize()
		return te.Select(ids.At(i).Gt(te.Const(0)), row.At(ids.At(te.Const(0)), i), te.Const(-1))
	})
	shifted := te.Compute("y", te.Shape{m}, func(i te.Expr) te.Expr { return x.At(i.Add(te.Const(1)), te.Const(0)) })
	return []subject{
		{te.NewFunc("gather", inputs, ops.Gather(x, ids, 0).Named("y")), []trial.Call{
			call(gathered, outOfRange, 0, 3, 0), call(gathered, outOfRange, 0, 0, -4), call(gathered, outOfRange, 1<<32, 0, 0),
			call(gathered, outOfRange, math.MinInt64, math.MaxInt64, 0), fromNothing, call(gathered, "", 2, 0, -1), call(f32(dims(0, 2)), ""),
		}},
		{te.NewFunc("scatter", inputs, digits), []trial.Call{
			call(table, outOfRange, 0, 3), call(table, outOfRange, -1<<40), call(f32(dims(3, 2), 11, 21, 3, 4, 5023, 6023), "", 2, 0, 2, 2), call(table, ""),
		}},
		{te.NewFunc("guarded_gather", inputs, guarded), []trial.Call{call(f32(dims(5), -1, 6, -1, 2, -1), "", 1<<40, 2, -1, 0, 3)}},
		{te.NewFunc("masked_row", inputs, masked), []trial.Call{call(f32(dims(5), 5, 6, -1, 6, 5), "", 2, 1, 0, 1, 1)}},
		{te.NewFunc("guarded_sizes", inputs, shifted), []trial.Call{call(f32(dims(3), 0, 0, 0), outOfRange, 0, 0, 0), call(f32(dims(2), 3, 5), "", 0, 0)}},
	}
}

// signatureCases have inputs and outputs that need no kernel, or that a kernel never touches.
func signatureCases() []subject {
	x, unused, scalar := input("x", n), input("unused", m), input("scalar")
	doubled := ops.Map(te.Expr.Mul, x, scalar)
	fn := te.NewFunc("signature", []*te.Tensor{x, unused, scalar},
		x.Named("input"), te.Constant("constant", i64(dims(2), 7, 8)), doubled.Named("first"), doubled.Named("again"),
		ops.Vector(n, m.Mul(n)).Named("sizes"), ops.Map(te.Expr.Neg, scalar).Named("scalar"), ops.Slice(x, 0, te.Const(0), te.Const(0), 1).Named("empty"))
	call := func(values, twice *ndarray.NDArray, length int64) trial.Call {
		return trial.Call{
			Inputs: trial.Arrays{"x": values, "unused": f32(dims(3), 0, 0, 0), "scalar": f32(nil, 2)},
			Want: trial.Arrays{
				"input": values, "constant": i64(dims(2), 7, 8), "first": twice, "again": twice,
				"sizes": i64(dims(2), length, 3*length), "scalar": f32(nil, -2), "empty": f32(dims(0)),
			},
		}
	}
	odd := te.Compute("y", te.Dims(4), func(i te.Expr) te.Expr { return i.Add(i).Add(te.Const(1)) })
	return []subject{
		{fn, []trial.Call{call(f32(dims(2), 1, 3), f32(dims(2), 2, 6), 2), call(f32(dims(0)), f32(dims(0)), 0)}},
		{te.NewFunc("no_inputs", nil, odd), []trial.Call{{Want: trial.Arrays{"y": i64(dims(4), 1, 3, 5, 7)}}}},
	}
}

// oddNameCases name everything with text that would end a comment, a string or a line of C, or be a keyword in it.
func oddNameCases() (subjects []subject) {
	for _, name := range []string{"*/ #error \"quoted\"\n/* %s ??/\n\\", "int", "0/../名前 é", "0_.._名前 é"} {
		length := te.Size(name)
		x, ids := input(name, length), te.Placeholder(name+name, ndarray.Int64, length)
		taken := te.Compute(name, x.Shape(), func(i te.Expr) te.Expr { return x.At(ids.At(i)) }).Materialize()
		y := ops.Map(te.Expr.Add, taken, te.Constant(name, f32(nil, 10))).Named(name)
		call := func(fails string, last int64) trial.Call {
			return trial.Call{
				Inputs: trial.Arrays{name: f32(dims(2), 1, 2), name + name: i64(dims(2), 1, last)}, Want: trial.Arrays{name: f32(dims(2), 12, 11)}, Fails: fails,
			}
		}
		subjects = append(subjects, subject{te.NewFunc(name, []*te.Tensor{x, ids}, y), []trial.Call{call("", 0), call("whose size is "+name, 2)}})
	}
	return subjects
}

func TestCases(t *testing.T) {
	subjects := slices.Concat([]subject{denseByHand(), gramMatrix(), causalSelfAttention(), comparedBytes()},
		rowCases(), windowCases(), indexCases(), signatureCases(), oddNameCases())
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, subjects...) })
}
