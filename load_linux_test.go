package trivet_test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet"
	"github.com/trivet/trivet/internal/testing/plantest"

	"github.com/trivet/trivet/internal/testing/testenv"
)

// status returns a number from /proc/self/status. Memory is in KiB.
func status(t testing.TB, field string) int {
	t.Helper()
	match := regexp.MustCompile(field + `:\s+(\d+)`).FindSubmatch(read(t, "/proc/self/status"))
	require.NotNil(t, match, field)
	value, err := strconv.Atoi(string(match[1]))
	require.NoError(t, err)
	return value
}

func TestAThousandCallersGetTheirOwnAnswersFromFewThreads(t *testing.T) {
	models := []*trivet.Model{open(t, plantest.File(t, 0, plantest.Chain(turns))), open(t, plantest.File(t, 1, plantest.Chain(turns)))}
	before := status(t, "Threads")
	var callers sync.WaitGroup
	for caller := range 1000 {
		callers.Go(func() {
			scale := min(caller%10, 1) // most share one model
			for round := range 3 {
				checkChain(t, models[scale], float32(scale), caller, (caller*37+round)%3000)
			}
		})
	}
	callers.Wait()
	t.Logf("%d threads before, %d after", before, status(t, "Threads"))
	assert.LessOrEqual(t, status(t, "Threads"), before+2*runtime.GOMAXPROCS(0)+8, "Go keeps every thread that it starts")
}

// Each caller needs 16 MiB of scratch memory, so all of them at once would take 3 GiB.
func TestScratchMemoryIsBoundedByCoresAndNotByCallers(t *testing.T) {
	testenv.Slow(t)
	const n, callerCount, scratchKiB = 2 << 20, 200, 16 << 10
	model := open(t, plantest.File(t, 2, plantest.Chain(turns)))
	inputs, outputs := arrays{"x": plantest.Ramp(t, 0, n)}, arrays{"y": plantest.Ramp(t, 0, n)} // all write the same values
	before := status(t, "VmRSS")
	var callers sync.WaitGroup
	for range callerCount {
		callers.Go(func() { assert.NoError(t, model.RunInto(t.Context(), inputs, outputs)) })
	}
	callers.Wait()
	assert.Less(t, status(t, "VmRSS")-before, (runtime.GOMAXPROCS(0)+4)*(scratchKiB+4<<10))
}

// spinning returns the arguments of plantest.Spin.
func spinning(t testing.TB, tasks int, cycles int64) (inputs, outputs arrays, counts []int64) {
	counts = make([]int64, tasks)
	return arrays{"cycles": plantest.Array(t, slices.Repeat([]int64{cycles}, tasks), tasks)}, arrays{"counts": plantest.Array(t, counts, tasks)}, counts
}

func TestEveryTaskRunsOnceWhileHelpersComeAndGo(t *testing.T) {
	const steps, rounds = 20, 100
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(6))
	model := open(t, plantest.File(t, 0, plantest.Spin(steps)))
	var callers sync.WaitGroup
	for caller := range 4 {
		callers.Go(func() {
			inputs, outputs, counts := spinning(t, 3+caller*9, 200)
			for range rounds {
				assert.NoError(t, model.RunInto(t.Context(), inputs, outputs))
				runtime.Gosched()
			}
			assert.Equal(t, slices.Repeat([]int64{steps * rounds}, len(counts)), counts)
		})
	}
	callers.Wait()
}

// Left alone, these runs would take days.
func TestCancellingStopsRunsAndThoseWhoWait(t *testing.T) {
	model := open(t, plantest.File(t, 0, plantest.Spin(1000)))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	var callers sync.WaitGroup
	for range 2*runtime.GOMAXPROCS(0) + 1 {
		inputs, outputs, _ := spinning(t, 100_000, 1e7)
		callers.Go(func() { assert.ErrorIs(t, model.RunInto(ctx, inputs, outputs), context.DeadlineExceeded) })
	}
	callers.Wait()

	inputs, outputs, counts := spinning(t, 2, 1)
	require.NoError(t, model.RunInto(t.Context(), inputs, outputs))
	assert.Equal(t, []int64{1000, 1000}, counts)
}

func TestALateCancellationNeverStrikesTheNextRun(t *testing.T) {
	model := open(t, plantest.File(t, 2, plantest.Chain(turns)))
	inputs := arrays{"x": plantest.Ramp(t, 0, 2000)}
	for i := range 500 {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i%50)*time.Microsecond)
		if outputs, err := model.Run(ctx, inputs); err != nil {
			require.ErrorIs(t, err, context.DeadlineExceeded)
		} else {
			require.Equal(t, plantest.WantChain(plantest.Floats(t, inputs["x"]), 2, turns), plantest.Floats(t, outputs["y"]))
		}
		cancel()
		require.True(t, checkChain(t, model, 2, i, 2000))
	}
}

func TestAnIdleModelUsesNoProcessorTime(t *testing.T) {
	checkChain(t, open(t, plantest.File(t, 2, plantest.Chain(turns))), 2, 0, 100_000)
	used := func() time.Duration {
		var usage syscall.Rusage
		assert.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	assert.Eventually(t, func() bool {
		before := used()
		time.Sleep(200 * time.Millisecond)
		return used()-before < 2*time.Millisecond
	}, time.Minute, time.Millisecond)
}

// BenchmarkThroughput sets many callers beside one single-threaded caller for each core. Runs take about a millisecond.
func BenchmarkThroughput(b *testing.B) {
	path, cores := plantest.File(b, 0, plantest.Spin(10)), runtime.GOMAXPROCS(0)
	for _, c := range []struct{ callers, threads, models int }{{cores, 1, 1}, {1, 0, 1}, {1000, 0, 1}, {1000, 0, 2}} {
		b.Run(fmt.Sprintf("callers=%d/threads=%d/models=%d", c.callers, c.threads, c.models), func(b *testing.B) {
			var models []*trivet.Model
			for range c.models {
				models = append(models, open(b, path, trivet.WithThreads(c.threads)))
			}
			var started atomic.Int64
			var callers sync.WaitGroup
			b.ResetTimer()
			for caller := range c.callers {
				callers.Go(func() {
					inputs, outputs, _ := spinning(b, 64, 5000)
					for started.Add(1) <= int64(b.N) {
						assert.NoError(b, models[caller%c.models].RunInto(b.Context(), inputs, outputs))
					}
				})
			}
			callers.Wait()
			b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "runs/s")
		})
	}
}

// BenchmarkRunInto is the fixed cost of a run.
func BenchmarkRunInto(b *testing.B) {
	model := open(b, plantest.File(b, 2, plantest.Chain(1)))
	inputs, outputs := arrays{"x": plantest.Ramp(b, 0, 8)}, arrays{"y": plantest.Ramp(b, 0, 8)}
	b.ReportAllocs()
	for b.Loop() {
		if err := model.RunInto(context.Background(), inputs, outputs); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkOpen opens the module that TRIVET_MODULE names, or a tiny one.
func BenchmarkOpen(b *testing.B) {
	path := os.Getenv("TRIVET_MODULE")
	if path == "" {
		path = plantest.File(b, 2, plantest.Chain(1))
	}
	for b.Loop() {
		model, err := trivet.Open(path)
		require.NoError(b, err)
		b.StopTimer()
		require.NoError(b, model.Close())
		b.StartTimer()
	}
}
