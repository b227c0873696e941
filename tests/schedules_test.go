package tests

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/internal/testing/tetest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

func (b backend) hardware() te.Hardware {
	return map[bool]te.Hardware{true: te.CPU, false: te.GPU}[b.vendor() == "cpu"]
}

// countScheduled returns how many of a device module's kernels follow a schedule written by hand.
func countScheduled(device *runtime.Module) int {
	return len(slices.DeleteFunc(device.FuncNames(), func(name string) bool { return !strings.Contains(name, "scheduled") }))
}

// The expected values are the interpreter's for the function as it was drawn, before it had any schedule.
func TestDrawnSchedules(t *testing.T) {
	counts := map[string]int{tetest.Nests: 2 * *draws}
	for _, family := range []string{"map", "reduction", "window", "matmul", "convolution", "gather", "quantised"} {
		counts[family] = (*draws + 2) / 3
	}
	forEachBackend(t, func(t *testing.T, b backend) {
		var subjects []subject
		first := b.firstSeed(t)
		for _, family := range shareOf(b, slices.Sorted(maps.Keys(counts))) {
			for i, s := range b.draw(t, []string{family}, testenv.Draws(counts[family]), 0) {
				s.fn = tetest.Scheduled(s.fn, b.hardware(), first+i)
				subjects = append(subjects, s)
			}
		}
		b.checkAll(t, compiler.Options{}, subjects...)
	})
}

// tiled gives a sum over pairs of rows and columns the schedules that people write for one, with no factor that divides.
func tiled(c *te.Tensor, operands ...*te.Tensor) *te.Tensor {
	return c.Schedule(te.CPU, func(s *te.Schedule) {
		tile, rows := s.Split(s.Axis(0), 3)
		strip, columns := s.Split(s.Axis(1), 20)
		step, term := s.Split(s.ReduceAxis(0), 24)
		s.Reorder(strip, step, tile, term, rows, columns)
		s.Parallel(strip)
		s.Unroll(rows)
		s.Vectorize(columns)
		for _, operand := range operands {
			s.Stage(operand, step)
		}
	}).Schedule(te.GPU, func(s *te.Schedule) {
		restY, rows := s.Split(s.Axis(0), 2)
		restX, columns := s.Split(s.Axis(1), 4)
		blockY, threadY := s.Split(restY, 16)
		blockX, threadX := s.Split(restX, 8)
		step, term := s.Split(s.ReduceAxis(0), 8)
		pass, step := s.Split(step, 3) // so that a pass begins in the half of shared memory where the last one ended
		s.Reorder(blockY, blockX, threadY, threadX, pass, step, term, rows, columns)
		s.Bind(blockY, te.BlockY)
		s.Bind(blockX, te.BlockX)
		s.Bind(threadY, te.ThreadY)
		s.Bind(threadX, te.ThreadX)
		s.Vectorize(columns)
		for _, operand := range operands {
			s.Stage(operand, step)
		}
	})
}

func tiledProduct(a, b *te.Tensor) *te.Tensor {
	return tiled(te.Compute("c", te.Shape{a.Dim(0), b.Dim(1)}, func(i, j te.Expr) te.Expr {
		return te.Sum(te.Shape{a.Dim(1)}, func(k te.Expr) te.Expr { return a.At(i, k).Mul(b.At(k, j)) })
	}), a, b)
}

// byRows sums each row of a term, with a vector's lanes or a block's threads.
func byRows(shape te.Shape, term func(i, k te.Expr) te.Expr) *te.Tensor {
	c := te.Compute("c", shape[:1], func(i te.Expr) te.Expr {
		return te.Sum(shape[1:], func(k te.Expr) te.Expr { return term(i, k) })
	})
	return c.Schedule(te.CPU, func(s *te.Schedule) { s.Parallel(s.Axis(0)) }).Schedule(te.GPU, func(s *te.Schedule) {
		_, thread := s.Split(s.ReduceAxis(0), 96)
		s.Bind(s.Axis(0), te.BlockX)
		s.Bind(thread, te.ThreadX)
	})
}

func scheduledSubjects(t *testing.T) []subject {
	k := te.Size("k")
	a, b := input("a", m, k), input("b", k, n)
	matmul := subject{fn: te.NewFunc("matmul", []*te.Tensor{a, b}, tiledProduct(a, b))}
	for _, size := range [][3]int{{37, 45, 53}, {1, 1, 1}, {48, 160, 48}} {
		x, y := normal(size[0], size[2], 0, 1), normal(size[2], size[1], 1, 1)
		matmul.calls = append(matmul.calls, trial.Call{
			Inputs: trial.Arrays{"a": fromMatrix(x), "b": fromMatrix(y)}, Want: trial.Arrays{"c": fromMatrix(product(x, y))}, Tolerance: testenv.Float32,
		})
	}
	matmul.calls = append(matmul.calls, trial.Call{
		Inputs: trial.Arrays{"a": f32(dims(1, 0)), "b": f32(dims(0, 2))}, Want: trial.Arrays{"c": f32(dims(1, 2), 0, 0)},
	})

	// In float32, a running sum would stop at 2^24.
	const terms = 500_001
	long := subject{te.NewFunc("long", []*te.Tensor{a}, byRows(a.Shape(), func(i, k te.Expr) te.Expr { return a.At(i, k) })), []trial.Call{{
		Inputs: trial.Arrays{"a": tetest.Fill(ndarray.Float32, dims(1, terms), func(i int) float64 { return map[bool]float64{true: 1 << 24, false: 1}[i == 0] })},
		Want:   trial.Arrays{"c": f32(dims(1), 1<<24+terms-1)},
	}}}

	table, at := input("table", n), te.Placeholder("at", ndarray.Int64, m, k)
	lookUp := subject{te.NewFunc("look_up", []*te.Tensor{table, at}, byRows(at.Shape(), func(i, k te.Expr) te.Expr { return table.At(at.At(i, k)) })), []trial.Call{
		{Inputs: trial.Arrays{"table": f32(dims(2), 3, 5), "at": i64(dims(1, 3), 1, 0, 1)}, Want: trial.Arrays{"c": f32(dims(1), 13)}},
		{Inputs: trial.Arrays{"table": f32(dims(2), 3, 5), "at": i64(dims(1, 3), 1, 2, 1)}, Want: trial.Arrays{"c": f32(dims(1), 0)}, Fails: `"table"`},
	}}

	// Automatic kernels come before and after, and the scheduled one is applied to other sizes than it was written for.
	x, w := input("x", m, te.Const(19)), te.Constant("w", fromMatrix(normal(19, 19, 0, 0.3)))
	hidden := ops.Map(ops.Relu, ops.MatMul(x, w))
	y := ops.Softmax(ops.MatMul(matmul.fn.Apply(hidden, ops.Transpose(w, 1, 0))[0], w), 1)
	points := tetest.Arrays{"x": fromMatrix(normal(21, 19, 0, 1))}
	mixed := interpreted(t, te.NewFunc("mixed", []*te.Tensor{x}, y), testenv.Float32, points)

	power := te.Loop("power", te.LoopOptions{Trips: te.Const(3)}, []*te.Tensor{x}, func(_ te.Expr, carried []*te.Tensor) te.Trip {
		return te.Trip{Next: []*te.Tensor{tiledProduct(ops.Map(te.Expr.Abs, carried[0]), w)}}
	})
	looped := interpreted(t, te.NewFunc("looped", []*te.Tensor{x}, power.Next[0]), testenv.Float32, points)
	return []subject{matmul, long, lookUp, mixed, looped}
}

func TestSchedulesAsPeopleWriteThem(t *testing.T) {
	subjects := scheduledSubjects(t)
	forEachBackend(t, func(t *testing.T, b backend) { b.check(t, compiler.Options{}, subjects...) })
}
