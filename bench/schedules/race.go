//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/cpu"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

const (
	checkedElements = 2000
	tolerance       = 1e-5 // of the sum of the terms' magnitudes
	fewestRuns      = 3    // in a turn
	// A kernel this slow is timed once: noise is far smaller than its distance from the rest.
	slow = time.Second
)

// entry is one way to compute a problem.
type entry struct {
	name    string
	problem problem
	arrange arrangement
	tuning  compiler.Tuning
	library string // if set, TVM compiled it to this file
	threads int    // on the CPU; 0 means 1

	arrays   []*ndarray.NDArray // the operands and the result
	module   *runtime.Module
	function *plan.Function // nil for a library
	run      func(context.Context) error
	best     time.Duration
}

// race checks each entry's result, and then keeps its best turn.
func (b bench) race(ctx context.Context, entries ...*entry) error {
	shared := map[problem][]*ndarray.NDArray{} // where arrays lie in memory counts for several percent
	for _, e := range entries {
		var err error
		if shared[e.problem] == nil {
			if shared[e.problem], err = e.problem.arrays(); err != nil {
				return err
			}
		}
		e.arrays = shared[e.problem]
		err = b.open(ctx, e)
		if e.module != nil {
			defer e.module.Close()
		}
		if err != nil {
			return fmt.Errorf("%s: %w", e.name, err)
		}
		e.best = math.MaxInt64
	}
	for round := range b.rounds {
		for _, e := range entries {
			if round > 0 && e.best > slow {
				continue
			}
			best, err := b.takeTurn(ctx, e)
			if err != nil {
				return fmt.Errorf("%s: %w", e.name, err)
			}
			e.best = min(e.best, best)
		}
	}
	return nil
}

// takeTurn returns the median of some runs. On one thread that is processor time, which other programs do not add to;
// its least is no measure, since the system now and then counts part of a run late.
func (b bench) takeTurn(ctx context.Context, e *entry) (time.Duration, error) {
	if b.device != "cpu" {
		timing, err := e.function.Time(ctx, e.arrays[:2], e.arrays[2:], runtime.TimeOptions{Repeat: fewestRuns, Number: 1, Span: b.turn})
		return timing.Median(), err
	}
	clock := int32(unix.CLOCK_PROCESS_CPUTIME_ID)
	if cpu.SetThreads(max(e.threads, 1)); e.threads > 1 {
		clock = unix.CLOCK_MONOTONIC
	}
	var timing runtime.Timing
	for end := time.Now().Add(b.turn); len(timing.Samples) < fewestRuns || time.Now().Before(end); {
		var before, after unix.Timespec
		if err := errors.Join(unix.ClockGettime(clock, &before), e.run(ctx), unix.ClockGettime(clock, &after)); err != nil {
			return 0, err
		}
		elapsed := time.Duration(after.Nano() - before.Nano())
		if elapsed > slow {
			return elapsed, nil
		}
		timing.Samples = append(timing.Samples, elapsed)
	}
	slices.Sort(timing.Samples)
	return timing.Median(), nil
}

// open readies an entry, and checks its result.
func (b bench) open(ctx context.Context, e *entry) error {
	result, err := ndarray.Data[float32](e.arrays[2])
	if err != nil {
		return err
	}
	clear(result)
	if e.library != "" {
		err = e.load()
	} else {
		err = b.compile(ctx, e)
	}
	if err == nil {
		err = e.run(ctx)
	}
	if err != nil {
		return err
	}
	return e.problem.check(e.arrays)
}

func (b bench) compile(ctx context.Context, e *entry) (err error) {
	on := map[bool]te.Hardware{true: te.CPU, false: te.GPU}[b.device == "cpu"]
	options := compiler.Options{Targets: []string{b.target}, Tuning: e.tuning}
	if e.module, err = compiler.Build(ctx, options, e.problem.function(on, e.arrange)); err != nil {
		return err
	}
	e.run = func(ctx context.Context) error { return e.function.Run(ctx, e.arrays[:2], e.arrays[2:]) }
	e.function, err = plan.Find(e.module, "", b.device)
	return err
}

func (e *entry) load() (err error) {
	if e.module, err = runtime.LoadFile(e.library, ""); err != nil {
		return err
	}
	matmul, err := e.module.Func("matmul")
	e.run = func(context.Context) error {
		_, err := matmul.Call(e.arrays[0], e.arrays[1], e.arrays[2])
		return err
	}
	return err
}

// arrays returns random operands, and room for the result.
func (p problem) arrays() (arrays []*ndarray.NDArray, err error) {
	random, shapes := rand.New(rand.NewPCG(1, 2)), [][]int{{p.m, p.k}, {p.k, p.n}, {p.m, p.n}}
	if p.transposed {
		shapes[1] = []int{p.n, p.k}
	}
	for _, shape := range shapes {
		array, err := ndarray.New(ndarray.Float32, shape...)
		if err != nil {
			return nil, err
		}
		values, err := ndarray.Data[float32](array)
		if err != nil {
			return nil, err
		}
		for i := range values {
			values[i] = random.Float32() - 0.5
		}
		arrays = append(arrays, array)
	}
	return arrays, nil
}

// check compares the result's last element, and many others, with sums in float64.
func (p problem) check(arrays []*ndarray.NDArray) error {
	a, errA := ndarray.Data[float32](arrays[0])
	b, errB := ndarray.Data[float32](arrays[1])
	c, errC := ndarray.Data[float32](arrays[2])
	if err := errors.Join(errA, errB, errC); err != nil {
		return err
	}
	random, i, j := rand.New(rand.NewPCG(3, 4)), p.m-1, p.n-1
	for range checkedElements {
		var want, magnitude float64
		for k := range p.k {
			x, y := float64(a[i*p.k+k]), float64(b[k*p.n+j])
			if p.transposed {
				y = float64(b[j*p.k+k])
			}
			term := x * y
			if p.distances {
				term = (x - y) * (x - y)
			}
			want, magnitude = want+term, magnitude+math.Abs(term)
		}
		if got := float64(c[i*p.n+j]); !(math.Abs(got-want) <= tolerance*magnitude) {
			return fmt.Errorf("the result at [%d, %d] is %g, want %g", i, j, got, want)
		}
		i, j = random.IntN(p.m), random.IntN(p.n)
	}
	return nil
}
