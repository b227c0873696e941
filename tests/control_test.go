package tests

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/mat"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

// The expected values in this file come from gonum, or were worked out on paper.

func list(tensors ...*te.Tensor) []*te.Tensor { return tensors }

func vector(values ...float64) *ndarray.NDArray { return f32(dims(len(values)), values...) }

func plus(x *te.Tensor, addend te.Expr) *te.Tensor {
	return ops.Map(func(v te.Expr) te.Expr { return v.Add(addend.Cast(v.DType())) }, x)
}

func firstOf(x *te.Tensor) te.Expr { return x.At(te.Const(0)) }

func prefix(x *te.Tensor, length te.Expr) *te.Tensor {
	return te.Compute("prefix", te.Shape{length}, func(i te.Expr) te.Expr { return x.At(i) })
}

// failing adds a call that must fail, before the others, which then show that the function still runs.
func (s subject) failing(x *ndarray.NDArray, message string) subject {
	s.calls = append([]trial.Call{{Inputs: trial.Arrays{"x": x}, Want: s.calls[0].Want, Fails: message}}, s.calls...)
	return s
}

// positives returns the elements above zero.
func positives(x *te.Tensor) *te.Tensor {
	kept := ops.Map(func(v te.Expr) te.Expr { return v.Gt(te.Const(0)).Cast(ndarray.Int64) }, x)
	count := te.SizeOf("positives", ops.Sum(kept, 0).At())
	return ops.Gather(x, prefix(te.ArgSort("order", kept, 0, true), count), 0)
}

func sizeCases() []subject {
	x := input("x", n)
	count := te.SizeOf("count", firstOf(x).Cast(ndarray.Int64))
	ramp := te.Compute("ramp", te.Shape{count}, func(i te.Expr) te.Expr { return i.Cast(ndarray.Float32) })
	twice := positives(plus(positives(x), te.Const(-2)))
	atLeastTwo := positives(x)
	atLeastTwo = atLeastTwo.Require(atLeastTwo.Dim(0).Ge(te.Const(2)), "too few are positive")
	inner := te.NewFunc("inner", list(x), positives(x))
	applied := inner.Apply(plus(inner.Apply(x)[0], te.Const(-2)))[0]
	return []subject{
		xToY("positives", x, positives(x), 0, vector(3, -1, 0, 7), vector(3, 7), vector(-1), vector(), vector(), vector(), vector(2), vector(2)),
		xToY("ramp", x, ramp, 0, vector(3), vector(0, 1, 2), vector(0), vector()).failing(vector(-4), "-4"),
		xToY("twice", x, twice, 0, vector(5, -1, 1, 3), vector(3, 1), vector(1, 2), vector()),
		xToY("applied", x, applied, 0, vector(5, -1, 1, 3), vector(3, 1)),
		xToY("mean_of_positives", x, ops.Mean(atLeastTwo, 0), 0, vector(1, -9, 5), f32(nil, 3)).failing(vector(1, -9), "too few are positive"),
	}
}

func branchCases() []subject {
	x := input("x", n)
	doubled := ops.Map(te.Expr.Add, x, x)
	isPositive := firstOf(x).Gt(te.Const(0))
	lengths := te.If("lengths", isPositive,
		func() []*te.Tensor { return list(doubled, x) },
		func() []*te.Tensor { return list(ops.Concat(0, x, doubled), doubled) })
	guarded := te.If("guarded", n.Gt(te.Const(2)),
		func() []*te.Tensor { return list(prefix(x, te.Const(3))) },
		func() []*te.Tensor { return list(te.Constant("none", vector(-1, -1, -1))) })
	lookUp := te.If("look_up", isPositive,
		func() []*te.Tensor { return list(ops.Vector(x.At(firstOf(x).Cast(ndarray.Int64)))) },
		func() []*te.Tensor {
			return te.If("inner", firstOf(x).Lt(te.Const(0)),
				func() []*te.Tensor { return list(positives(doubled)) },
				func() []*te.Tensor { return list(x) })
		})
	var late *te.Tensor
	declaring := te.If("declaring", isPositive,
		func() []*te.Tensor { late = input("late", n); return list(ops.Map(te.Expr.Add, x, late)) },
		func() []*te.Tensor { return list(x) })
	return []subject{
		{te.NewFunc("input_made_in_a_side", list(x, late), declaring[0].Named("y")), []trial.Call{
			{Inputs: trial.Arrays{"x": vector(1, 2), "late": vector(10, 20)}, Want: trial.Arrays{"y": vector(11, 22)}},
		}},
		xToY("lengths", x, plus(lengths[0], firstOf(lengths[1])), 0, vector(1, 2), vector(3, 5), vector(-1, 2), vector(-3, 0, -4, 2)),
		xToY("guarded", x, guarded[0], 0, vector(1, 2, 3, 4), vector(1, 2, 3), vector(1), vector(-1, -1, -1), vector(), vector(-1, -1, -1)),
		xToY("look_up", x, lookUp[0], 0, vector(1, 8), vector(8), vector(-9, 4), vector(8), vector(0, 5), vector(0, 5)).
			failing(vector(9, 4), "out of range"),
	}
}

// collatz lists the numbers from x[0] down to 1, without that.
func collatz() subject {
	x := input("x", te.Const(1))
	start := ops.Cast(ops.Reshape(x, nil), ndarray.Int32)
	goesOn := func(v *te.Tensor) te.Expr { return v.At().Gt(te.Const(1)) }
	loop := te.Loop("collatz", te.LoopOptions{While: goesOn(start)}, list(start), func(_ te.Expr, carried []*te.Tensor) te.Trip {
		v := carried[0]
		next := te.If("parity", v.At().Mod(te.Const(2)).Eq(te.Const(0)),
			func() []*te.Tensor { return list(ops.Map(func(v te.Expr) te.Expr { return v.Div(te.Const(2)) }, v)) },
			func() []*te.Tensor {
				return list(plus(ops.Map(func(v te.Expr) te.Expr { return v.Mul(te.Const(3)) }, v), te.Const(1)))
			})
		return te.Trip{Next: next, Stacked: list(v), Continue: goesOn(next[0])}
	})
	return xToY("collatz", x, ops.Cast(loop.Stacked[0], ndarray.Float32), 0, vector(6), vector(6, 3, 10, 5, 16, 8, 4, 2), vector(1), vector())
}

// recurrence stacks h = tanh(x[t] + h·w).
func recurrence() subject {
	const width = 24
	w := normal(width, width, 0, 0.2)
	x, weights := input("x", n, te.Const(width)), te.Constant("w", fromMatrix(w))
	zeros := te.Compute("h", te.Dims(1, width), func(_, _ te.Expr) te.Expr { return te.Const(0.0) })
	loop := te.Loop("steps", te.LoopOptions{Trips: n}, list(zeros), func(trip te.Expr, h []*te.Tensor) te.Trip {
		sums := ops.MatMul(h[0], weights)
		next := te.Compute("h", sums.Shape(), func(i, j te.Expr) te.Expr { return sums.At(i, j).Add(x.At(trip, j)).Tanh() })
		return te.Trip{Next: list(next), Joined: list(next)}
	})
	pairs := []*ndarray.NDArray{f32(dims(0, width)), f32(dims(0, width))}
	for _, steps := range []int{1, 40} {
		a, h := normal(steps, width, 0, 1), mat.NewDense(1, width, nil)
		pairs = append(pairs, fromMatrix(a), fromMatrix(withRows(a, func(_ int, row []float64) {
			for j, sum := range product(h, w).RawRowView(0) {
				row[j] = math.Tanh(row[j] + sum)
			}
			h.SetRow(0, row)
		})))
	}
	return xToY("recurrence", x, loop.Joined[0], testenv.Float32, pairs...)
}

func loopCases() []subject {
	x := input("x", n)
	repeat := func(trips te.Expr, initial []*te.Tensor, body func(te.Expr, []*te.Tensor) te.Trip) te.Trip {
		return te.Loop("loop", te.LoopOptions{Trips: trips}, initial, body)
	}
	count := firstOf(x).Cast(ndarray.Int64)
	growing := repeat(count, list(x), func(trip te.Expr, c []*te.Tensor) te.Trip {
		return te.Trip{Next: list(ops.Concat(0, c[0], ops.Vector(ops.Sum(c[0], 0).At().Add(trip.Cast(ndarray.Float32)))))}
	})
	swapping := repeat(count, list(x, plus(x, te.Const(10)), x), func(_ te.Expr, c []*te.Tensor) te.Trip {
		return te.Trip{Next: list(c[1], c[0], c[2])}
	})
	ragged := repeat(te.Const(3), nil, func(trip te.Expr, _ []*te.Tensor) te.Trip {
		return te.Trip{Joined: list(positives(plus(x, trip.Neg())))}
	})
	uneven := repeat(count, nil, func(trip te.Expr, _ []*te.Tensor) te.Trip {
		return te.Trip{Stacked: list(positives(plus(x, trip.Neg())))}
	})
	nested := repeat(n, list(ops.Vector(te.Const(0.0))), func(outer te.Expr, total []*te.Tensor) te.Trip {
		inner := repeat(outer.Add(te.Const(1)), total, func(trip te.Expr, c []*te.Tensor) te.Trip {
			return te.Trip{Next: list(plus(c[0], x.At(trip)))}
		})
		return te.Trip{Next: inner.Next, Joined: inner.Next}
	})
	hoisted := repeat(count, list(x), func(_ te.Expr, c []*te.Tensor) te.Trip {
		return te.Trip{Next: list(plus(c[0], ops.Sum(prefix(x, te.Const(3)), 0).At()))}
	})
	indexing := repeat(count, nil, func(trip te.Expr, _ []*te.Tensor) te.Trip { return te.Trip{Joined: list(ops.Vector(x.At(trip)))} })
	nothing := prefix(x, te.Const(0))
	inVain := repeat(count, list(x), func(trip te.Expr, c []*te.Tensor) te.Trip { return te.Trip{Next: list(plus(c[0], nothing.At(trip)))} })
	return []subject{
		collatz(), recurrence(),
		xToY("over_nothing", x, inVain.Next[0], 0, vector(0, 7), vector(0, 7)).failing(vector(1, 7), "out of range"),
		xToY("growing", x, growing.Next[0], 0, vector(3), vector(3, 3, 7, 15), vector(0, 5), vector(0, 5), vector(-2), vector(-2)),
		xToY("swapping", x, ops.Concat(0, swapping.Next...), 0, vector(3), vector(13, 3, 3), vector(70), vector(70, 80, 70)),
		xToY("ragged", x, ragged.Joined[0], 0, vector(2, 1, 5), vector(2, 1, 5, 1, 4, 3), vector(-1), vector()),
		xToY("uneven", x, uneven.Stacked[0], 0, vector(2, 7, -1), f32(dims(2, 2), 2, 7, 1, 6), vector(0), f32(dims(0, 0))).
			failing(vector(2, 1), "same extents in every trip"),
		xToY("nested", x, nested.Joined[0], 0, vector(1, 10, 100), vector(1, 12, 123), vector(), vector()),
		xToY("hoisted", x, hoisted.Next[0], 0, vector(2, 1, 1), vector(10, 9, 9), vector(0), vector(0)),
		xToY("indexing", x, indexing.Joined[0], 0, vector(2, 5, 6), vector(2, 5)).failing(vector(1e9, 1), "out of range"),
	}
}

func controlCases() []subject { return append(append(sizeCases(), branchCases()...), loopCases()...) }

func TestControlFlowInTheInterpreter(t *testing.T) {
	for _, s := range controlCases() {
		t.Run(s.fn.Name(), func(t *testing.T) {
			require.NoError(t, s.fn.Err())
			for _, call := range s.calls {
				got, err := s.fn.Eval(t.Context(), call.Inputs)
				if call.Fails != "" {
					assert.ErrorContains(t, err, call.Fails)
					continue
				}
				require.NoError(t, err, call.Inputs)
				assert.NoError(t, testenv.CompareArrays(call.Want["y"], got["y"], call.Tolerance), call.Inputs)
			}
		})
	}
}

func TestControlFlow(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, controlCases()...) })
}

// loopingModels are exports with branches, loops and recurrent layers. The first few hold most kinds.
var loopingModels = []string{
	"control/stream_if", "control/loop_scan_outputs", "control/bilstm_lengths",
	"control/gru", "control/loop_scripted", "control/scan", "control/while_cond",
}

const essentialLoopingModels = 3

func TestLoopingModelsInTheInterpreter(t *testing.T) {
	t.Parallel()
	for _, path := range loopingModels {
		t.Run(path, func(t *testing.T) { fixture(t, path).interpret(t) })
	}
}

func TestLoopingModels(t *testing.T) {
	forEachBackend(t, func(t *testing.T, b backend) { b.checkFixtures(t, loopingModels, essentialLoopingModels) })
}
