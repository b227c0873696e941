package te_test

import (
	"fmt"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

func ExampleTensor_Schedule() {
	n := te.Size("n")
	x := te.Placeholder("x", ndarray.Float32, n)
	y := te.Compute("y", te.Shape{n}, func(i te.Expr) te.Expr { return x.At(i).Mul(x.At(i)) })
	y = y.Schedule(te.GPU, func(s *te.Schedule) {
		block, thread := s.Split(s.Axis(0), 256)
		s.Bind(block, te.BlockX)
		s.Bind(thread, te.ThreadX)
	})
	fmt.Print(y.LoopNest(te.GPU))
	// Output:
	// for i0.o < (n + 255) // 256, bound to BlockX
	//   for i0.i < 256, bound to ThreadX
	//     i0 = i0.o * 256 + i0.i
	//     only if i0 < n
	//     y[i0] = x[i0] * x[i0]
}

// rowSums returns x, of n by 5000 by 6, and its sums along the last axis.
func rowSums() (x, y *te.Tensor) {
	x = te.Placeholder("x", ndarray.Float32, te.Size("n"), te.Const(5000), te.Const(6))
	return x, te.Compute("y", x.Shape()[:2], func(i, j te.Expr) te.Expr {
		return te.Sum(te.Dims(6), func(k te.Expr) te.Expr { return x.At(i, j, k) })
	})
}

func TestALoopNestPrintsItsSumsStagesAndGuards(t *testing.T) {
	x, y := rowSums()
	var soFar string
	y = y.Schedule(te.CPU, func(s *te.Schedule) {
		rest, lane := s.Split(s.Axis(1), s.Choose(16, 8))
		outer, inner := s.Split(rest, 2) // which does not divide either, and needs no second guard
		task := s.Fuse(s.Axis(0), outer)
		s.Reorder(s.ReduceAxis(0), lane)
		s.Parallel(task)
		s.Unroll(inner)
		s.Vectorize(lane)
		s.Stage(x, task)
		if soFar == "" {
			soFar = s.String()
		}
	})
	assert.Equal(t, `for f7 < n * 157, parallel
  i0 = f7 // 157
  stage x
  for i1.o.i < 2, unrolled
    for k0 < 6
      for i1.i < 16, vectorized
        i1 = i1.i + i1.o.i * 16 + (f7 % 157) * 32
        only if i1 < 5000
        sum += x[i0, i1, k0]
    for i1.i < 16, vectorized
      i1 = i1.i + i1.o.i * 16 + (f7 % 157) * 32
      only if i1 < 5000
      y[i0, i1] = sum
`, y.LoopNest(te.CPU))
	assert.Equal(t, soFar, y.Named("y").LoopNest(te.CPU))
	assert.Empty(t, y.LoopNest(te.GPU))
}

func TestAScheduleThatCannotBeFollowedSaysWhereAndWhy(t *testing.T) {
	x, y := rowSums()
	var foreign te.Axis
	y.Schedule(te.CPU, func(s *te.Schedule) { foreign = s.Axis(0) })
	type S = *te.Schedule
	place := func() string {
		_, _, line, _ := runtime.Caller(1)
		return fmt.Sprintf("schedule_test.go:%d: ", line)
	}
	for _, c := range []struct {
		place   string
		on      te.Hardware
		arrange func(S)
		want    string
	}{
		{place(), te.CPU, func(s S) { s.Split(s.Axis(0), 4); s.Parallel(s.Axis(0)) }, `i0 is gone, since the Split at schedule_test.go:\d+: use what`},
		{place(), te.CPU, func(s S) { s.Reorder(s.Axis(1), s.Axis(1)) }, "i1 is given twice: name each one once"},
		{place(), te.CPU, func(s S) { s.Parallel(s.Axis(1)); s.Vectorize(s.Axis(1)) }, "already parallel.*Split it"},
		{place(), te.CPU, func(s S) { s.Parallel(s.Axis(1)); s.Split(s.Axis(1), 2) }, "split and fuse first"},
		{place(), te.CPU, func(s S) { s.Parallel(s.ReduceAxis(0)) }, "cannot share a sum: choose an axis of the result"},
		{place(), te.GPU, func(s S) { s.Bind(s.ReduceAxis(0), te.BlockX) }, "cannot share a sum: bind it to threads"},
		{place(), te.GPU, func(s S) { s.Bind(s.Axis(1), te.ThreadX) }, "5000 threads, and the limit is 1024: Split"},
		{place(), te.GPU, func(s S) { s.Bind(s.Axis(0), te.ThreadX) }, "symbolic size n.*Split it"},
		{place(), te.GPU, func(s S) { s.Bind(s.Axis(0), te.BlockX); s.Bind(s.Axis(1), te.BlockX) }, "only one can be: Fuse"},
		{place(), te.GPU, func(s S) { s.Bind(s.Axis(0), 0) }, "no binding 0"},
		{place(), te.CPU, func(s S) { s.Bind(s.Axis(0), te.BlockX) }, "a CPU has no BlockX: use Parallel"},
		{place(), te.GPU, func(s S) { s.Parallel(s.Axis(0)) }, "Bind i0 to them"},
		{place(), te.CPU, func(s S) { s.Unroll(s.Axis(1)) }, "5000 times, and the limit is 4096: Split"},
		{place(), te.CPU, func(s S) { s.Split(s.Axis(0), 0) }, "the factor is 0, want one from 1 to"},
		{place(), te.CPU, func(s S) { s.Split(s.Axis(0), 1<<30) }, "want one from 1 to 4194304"},
		{place(), te.CPU, func(s S) { s.Fuse(s.Axis(1), s.Axis(0)) }, "Reorder them first"},
		{place(), te.CPU, func(s S) { s.Fuse(s.Axis(1), s.ReduceAxis(0)) }, "fuse two of a kind"},
		{place(), te.CPU, func(s S) { s.Parallel(s.Axis(2)) }, "no axis 2: its rank is 2"},
		{place(), te.CPU, func(s S) { s.Unroll(s.ReduceAxis(1)) }, "the reduction has 1"},
		{place(), te.CPU, func(s S) { s.Parallel(foreign) }, "not of this schedule"},
		{place(), te.CPU, func(s S) { s.Parallel(te.Axis{}) }, "not of this schedule"},
		{place(), te.CPU, func(s S) { s.Stage(y, s.Axis(0)) }, `does not read "y"`},
		{place(), te.CPU, func(s S) { s.Stage(nil, s.Axis(0)) }, "a tensor is nil"},
		{place(), te.CPU, func(s S) { s.Stage(x, s.Axis(0)); s.Stage(x, s.Axis(1)) }, "stage it once"},
		{place(), te.CPU, func(s S) { s.Split(s.Axis(0), s.Choose()) }, "at least one candidate"},
		{place(), te.CPU, func(s S) { s.Split(s.Axis(0), s.Choose(-1, 0)) }, "the factor is -1"},
	} {
		err := y.Schedule(c.on, c.arrange).Named("later").Err()
		require.Error(t, err, c.place)
		assert.Regexp(t, c.place+`the schedule of "y": .*`+c.want, err.Error())
	}
}

func TestWhatCannotBeScheduled(t *testing.T) {
	x, y := rowSums()
	plain := func(*te.Schedule) {}
	endless := func(s *te.Schedule) {
		for range 64 {
			s.Choose(1, 2)
		}
	}
	for want, tensor := range map[string]*te.Tensor{
		"has no loops to schedule":    x.Schedule(te.CPU, plain),
		"unknown hardware":            y.Schedule(0, plain),
		"needs a function":            y.Schedule(te.CPU, nil),
		"already has a schedule":      y.Schedule(te.CPU, plain).Named("z").Schedule(te.CPU, plain),
		"more than 1024 combinations": y.Schedule(te.CPU, endless),
	} {
		assert.Regexp(t, `schedule_test.go:\d+: .*`+want, tensor.Err())
	}
	var zero te.Schedule
	zero.Stage(x, zero.ReduceAxis(0))
	assert.Contains(t, zero.String(), "the zero value")
}
