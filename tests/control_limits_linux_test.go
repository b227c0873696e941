package tests

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
	"github.com/trivet/trivet/tests/internal/trial"
)

// devices has a backend for each kind of device. What is tried here is the plan's work, and not the kernels'.
var devices = slices.DeleteFunc(slices.Clone(backends), func(b backend) bool {
	return b.name != "portable" && b.name != "gfx942" && !b.isRealGPU()
})

// counted is a model from the int64 scalar x to y.
type counted struct{ *trivet.Model }

// openCounted compiles a model for each of the functions that make y from the value of x.
func (b backend) openCounted(t *testing.T, results ...func(x te.Expr) *te.Tensor) (models []counted) {
	var fns []*te.Func
	for i, result := range results {
		x := te.Placeholder("x", ndarray.Int64)
		fns = append(fns, te.NewFunc(fmt.Sprint("f", i), list(x), result(x.At()).Named("y")))
	}
	module := load(t, b.compile(t, compiler.Options{}, fns...))
	for _, fn := range fns {
		model, err := trivet.FromModule(module, trivet.WithFunction(fn.Name()), trivet.WithDevice(b.device))
		require.NoError(t, err)
		models = append(models, counted{model})
	}
	return models
}

func (m counted) run(ctx context.Context, x int64) ([]int64, error) {
	array, err := ndarray.FromSlice([]int64{x})
	if err != nil {
		return nil, err
	}
	outputs, err := m.Run(ctx, trial.Arrays{"x": array})
	if err != nil {
		return nil, err
	}
	return ndarray.Data[int64](outputs["y"])
}

func (m counted) check(t *testing.T, x int64, want ...int64) {
	got, err := m.run(t.Context(), x)
	if assert.NoError(t, err, x) {
		assert.True(t, slices.Equal(want, got), "x is %d: want %v, got %v", x, want, got)
	}
}

func whole(value te.Expr) *te.Tensor { return ops.Vector(value.Cast(ndarray.Int64)) }

func countUp(_ te.Expr, carried []*te.Tensor) te.Trip {
	return te.Trip{Next: list(plus(carried[0], te.Const(1)))}
}

func TestALoopThatNeverEndsStopsAtTheDeadline(t *testing.T) {
	const never = 1 << 62
	start := list(whole(te.Const(0)))
	byCount := func(x te.Expr) *te.Tensor { return te.Loop("count", te.LoopOptions{Trips: x}, start, countUp).Next[0] }
	byCondition := func(x te.Expr) *te.Tensor {
		return te.Loop("while", te.LoopOptions{}, start, func(trip te.Expr, carried []*te.Tensor) te.Trip {
			next := countUp(trip, carried).Next
			return te.Trip{Next: next, Continue: firstOf(next[0]).Lt(x)}
		}).Next[0]
	}
	withNoKernel := func(x te.Expr) *te.Tensor {
		return te.Loop("idle", te.LoopOptions{Trips: x}, list(whole(x)), func(_ te.Expr, c []*te.Tensor) te.Trip { return te.Trip{Next: c} }).Next[0]
	}
	nested := func(x te.Expr) *te.Tensor {
		return te.Loop("outer", te.LoopOptions{Trips: x.Min(te.Const(2))}, start, func(_ te.Expr, c []*te.Tensor) te.Trip {
			return te.Trip{Next: te.Loop("inner", te.LoopOptions{Trips: x.FloorDiv(te.Const(2))}, c, countUp).Next}
		}).Next[0]
	}
	forEach(t, devices, func(t *testing.T, b backend) {
		for _, model := range b.openCounted(t, byCount, byCondition, withNoKernel, nested) {
			model.check(t, 6, 6)
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			_, err := model.run(ctx, never)
			cancel()
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			model.check(t, 40, 40)
		}
	})
}

// ramp returns the numbers from x up to twice x.
func ramp(x te.Expr) *te.Tensor {
	return te.Compute("ramp", te.Shape{te.SizeOf("count", x)}, func(i te.Expr) te.Expr { return i.Add(x) })
}

func rampOf(x int64) (numbers []int64) {
	for i := range x {
		numbers = append(numbers, x+i)
	}
	return numbers
}

func TestABadSizeFromDataIsAnErrorAndTheModelStillRuns(t *testing.T) {
	inScratch := func(x te.Expr) *te.Tensor { return ops.Vector(ramp(x).Materialize().At(te.Const(1))) }
	squared := func(x te.Expr) *te.Tensor {
		side := te.SizeOf("side", x)
		return te.Compute("square", te.Shape{side, side}, func(i, j te.Expr) te.Expr { return i.Add(j) })
	}
	inALoop := func(x te.Expr) *te.Tensor {
		return te.Loop("pieces", te.LoopOptions{Trips: te.Const(2)}, nil, func(trip te.Expr, _ []*te.Tensor) te.Trip {
			return te.Trip{Joined: list(ramp(te.Select(trip.Eq(te.Const(0)), te.Const(1), x)))}
		}).Joined[0]
	}
	forEach(t, devices, func(t *testing.T, b backend) {
		wanted := [][]int64{{2, 3}, {3}, {0, 1, 1, 2}, {1, 2, 3}}
		for i, model := range b.openCounted(t, ramp, inScratch, squared, inALoop) {
			for size, message := range map[int64]string{-1: "want one from 0", 1 << 40: "memory|overflows|at most", 1<<63 - 1: "want one from 0"} {
				_, err := model.run(t.Context(), size)
				require.Error(t, err, "function %d, size %d", i, size)
				assert.Regexp(t, message, err.Error())
				model.check(t, 2, wanted[i]...)
			}
		}
	})
}

func TestAThousandCallersEachGetTheirOwnResult(t *testing.T) {
	const callers = 1000
	inPieces := func(x te.Expr) *te.Tensor {
		all := ramp(x)
		half := all.Dim(0).FloorDiv(te.Const(2))
		return te.Loop("halves", te.LoopOptions{Trips: te.Const(2)}, nil, func(trip te.Expr, _ []*te.Tensor) te.Trip {
			length := te.SizeOf("length", te.Select(trip.Eq(te.Const(0)), half, all.Dim(0).Sub(half)))
			return te.Trip{Joined: list(te.Compute("piece", te.Shape{length}, func(i te.Expr) te.Expr { return all.At(half.Mul(trip).Add(i)) }))}
		}).Joined[0]
	}
	forEach(t, devices, func(t *testing.T, b backend) {
		model, results, errs := b.openCounted(t, inPieces)[0], make([][]int64, callers), make([]error, callers)
		var group sync.WaitGroup
		for size := range callers {
			group.Go(func() { results[size], errs[size] = model.run(t.Context(), int64(size)) })
		}
		group.Wait() // so that a result that a later run wrote over shows
		for size, got := range results {
			require.NoError(t, errs[size], size)
			require.True(t, slices.Equal(rampOf(int64(size)), got), "caller %d got %v", size, got)
		}
	})
}

func residentBytes(t *testing.T) int {
	debug.FreeOSMemory()
	text, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var total, resident int
	_, err = fmt.Sscan(string(text), &total, &resident)
	require.NoError(t, err)
	return resident * os.Getpagesize()
}

// It is not parallel, as it weighs the process. A real GPU's memory is outside that, so there a buffer for each trip
// would be more than any has.
func TestMemoryDoesNotGrowWithTheTrips(t *testing.T) {
	const warmUp, allowed = 100, 8 << 20
	for _, b := range devices {
		t.Run(b.name, func(t *testing.T) {
			b.require(t)
			elements, trips := 1<<13, int64(5000)
			switch {
			case b.isEmulatedGPU():
				trips = 400
			case b.isRealGPU():
				elements = 1 << 24
			}
			// Each trip has sizes that no earlier one had, and so tables of its own.
			shrinking := func(x te.Expr) *te.Tensor {
				zeros := te.Compute("zeros", te.Dims(elements), func(te.Expr) te.Expr { return te.Const(0).Cast(ndarray.Int64) })
				last := te.Loop("shrink", te.LoopOptions{Trips: x}, list(zeros), func(trip te.Expr, c []*te.Tensor) te.Trip {
					return te.Trip{Next: list(plus(prefix(c[0], te.SizeOf("left", te.Const(elements).Sub(trip))), te.Const(1)))}
				}).Next[0]
				return whole(firstOf(last))
			}
			model := b.openCounted(t, shrinking)[0]
			model.check(t, warmUp, warmUp)
			before := residentBytes(t)
			model.check(t, trips, trips)
			if !b.isRealGPU() {
				assert.Less(t, residentBytes(t)-before, allowed, "a buffer for each trip would be %d bytes", 8*elements*int(trips))
			}
		})
	}
}
