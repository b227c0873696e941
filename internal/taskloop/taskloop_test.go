package taskloop

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/native"
	"github.com/trivet/trivet/internal/testing/cctest"
	"github.com/trivet/trivet/internal/threads"
)

const kernels = `
struct tally { long finished, early, open; int status; };
#define TALLY ((struct tally *)args[0])
#define READ(field) __atomic_load_n(&TALLY->field, __ATOMIC_SEQ_CST)
#define ADD(field) __atomic_add_fetch(&TALLY->field, 1, __ATOMIC_SEQ_CST)

/* args: the tally; the tasks before this step, and in the table; the local bytes. */
void count(const long *args, long task, char *local) {
  if (READ(finished) % args[2] < args[1]) ADD(early);
  local[args[3] - 1] = 1;
  ADD(finished);
}
void fail(const long *args, long task, char *local) { TALLY->status = 7; }
void gate(const long *args, long task, char *local) { while (!READ(open)) {} }
/* Each task waits for another, so two threads must be there. */
void meet(const long *args, long task, char *local) { for (ADD(finished); READ(finished) % 2 && !READ(status);) {} }
/* Appends the task's number, from 1, as a digit. */
void spell(const long *args, long task, char *local) { TALLY->finished = 10 * TALLY->finished + task + 1; }
void sum(const long *args, long task, char *local) { __atomic_add_fetch(&TALLY->finished, 1L << 4 * task, __ATOMIC_SEQ_CST); }
void nothing(const long *args, long task, char *local) {}
`

type tally struct {
	finished, early, open atomic.Int64
	status                int32
}

type rig struct {
	testing.TB
	library *native.Library
	*tally
}

func newRig(t testing.TB, budget int) rig {
	library, err := native.Load(cctest.Library(t, kernels), true)
	require.NoError(t, err)
	threads.SetLimit(budget)
	t.Cleanup(func() {
		assert.Equal(t, threads.Limit(), threads.Free(), "every thread is back")
		threads.SetLimit(0)
		assert.NoError(t, library.Close())
	})
	return rig{TB: t, library: library}.afresh()
}

// afresh returns the rig with a tally of its own.
func (r rig) afresh() rig {
	block, err := hostmem.Alloc(int(unsafe.Sizeof(tally{})))
	require.NoError(r, err)
	r.Cleanup(func() { assert.NoError(r, block.Free()) })
	r.tally = (*tally)(unsafe.Pointer(&block.Bytes[0]))
	return r
}

// table has a step of the kernel for each count of tasks.
func (r rig) table(kernel string, local int, tasks ...int64) *Table {
	function, err := r.library.Function(kernel)
	require.NoError(r, err)
	table, before, total := &Table{Local: local, Width: int(slices.Max(tasks))}, int64(0), int64(0)
	for _, count := range tasks {
		total += count
	}
	for _, count := range tasks {
		args := []uint64{uint64(uintptr(unsafe.Pointer(r.tally))), uint64(before), uint64(total), uint64(local)}
		table.Steps = append(table.Steps, Step{function, &args[0], count})
		before += count
	}
	return table
}

func join(a, b *Table) *Table {
	return &Table{Steps: slices.Concat(a.Steps, b.Steps), Local: max(a.Local, b.Local), Width: max(a.Width, b.Width)}
}

func (r rig) walk(w *Walker, table *Table) {
	if !w.Holds() {
		assert.NoError(r, w.Hold(r.Context(), 0))
	}
	assert.NoError(r, w.Walk(table, &r.status))
}

func TestALoopTurnsItsTableRound(t *testing.T) {
	r := newRig(t, 1)
	table := r.table("spell", 1, 3)
	var w Walker
	for _, trips := range []int{3, 2} {
		for range trips {
			r.walk(&w, table)
		}
		w.Rest()
	}
	assert.EqualValues(t, 123_321_123_123_321, r.finished.Load())
}

func TestACrewDoesEachTaskInBothDirections(t *testing.T) {
	r := newRig(t, 3)
	table := r.table("sum", 1, 11)
	var w Walker
	defer w.Rest()
	for trip := range int64(4) {
		r.walk(&w, table)
		assert.Equal(t, (trip+1)*0x111_1111_1111, r.finished.Load())
	}
}

func TestStepsRunInOrderAndTasksOnceWhileWalkersCompete(t *testing.T) {
	const walkers, trips, tasks = 3, 100, 24
	shared := newRig(t, 5)
	var group sync.WaitGroup
	for number := range walkers {
		r := shared.afresh()
		tables := []*Table{r.table("count", 1, 1, 1, 2, 20), r.table("count", 3<<20, 7, 1, 13, 3), r.table("count", 1, slices.Repeat([]int64{2}, 12)...)}
		group.Go(func() {
			var w Walker
			defer w.Rest()
			for trip := range trips {
				if r.walk(&w, tables[trip%len(tables)]); trip%(number+4) == 0 {
					w.Rest()
				}
			}
			assert.EqualValues(t, trips*tasks, r.finished.Load())
			assert.Zero(t, r.early.Load())
		})
	}
	group.Wait()
}

func TestAStatusSkipsTheRestAndSpoilsNoLaterWalk(t *testing.T) {
	for _, budget := range []int{1, 3} {
		t.Run(fmt.Sprint(budget), func(t *testing.T) {
			r := newRig(t, budget)
			var w Walker
			defer w.Rest()
			r.walk(&w, join(r.table("fail", 1, 1<<40), r.table("count", 1, 9)))
			assert.EqualValues(t, 7, r.status)
			assert.Zero(t, r.finished.Load())
			r.status = 0
			r.walk(&w, r.table("count", 1, 9))
			assert.EqualValues(t, 9, r.finished.Load())
		})
	}
}

func TestHelpersOutlastALongSingleTaskAndReturnAfterAPause(t *testing.T) {
	const long = 100 * time.Millisecond
	r := newRig(t, 2)
	defer time.AfterFunc(time.Minute, func() { atomic.StoreInt32(&r.status, 1) }).Stop()
	var w Walker
	defer w.Rest()
	time.AfterFunc(long, func() { r.open.Store(1) })
	r.walk(&w, join(r.table("gate", 1, 1), r.table("meet", 1, 2)))
	require.Eventually(t, func() bool { return threads.Free() == 1 }, time.Minute, time.Millisecond, "an idle helper leaves")
	r.walk(&w, r.table("meet", 1, 2))
	assert.Zero(t, atomic.LoadInt32(&r.status))
}

func TestAnEndlessLoopLetsAnotherCallerIn(t *testing.T) {
	r := newRig(t, 1)
	var w Walker
	defer w.Rest()
	table := r.table("nothing", 1, 1)
	r.walk(&w, table)
	var served atomic.Bool
	go func() {
		assert.NoError(t, threads.Acquire(t.Context()))
		served.Store(true)
		threads.Release()
	}()
	for !served.Load() {
		r.walk(&w, table)
	}
}

// BenchmarkTrip is the cost of a table of one step that does nothing, with the threads at hand.
func BenchmarkTrip(b *testing.B) {
	for _, tasks := range []int64{1, 64} {
		b.Run(fmt.Sprint("tasks=", tasks), func(b *testing.B) {
			r := newRig(b, 0)
			var w Walker
			defer w.Rest()
			table := r.table("nothing", 1, tasks)
			r.walk(&w, table)
			for b.Loop() {
				if err := w.Walk(table, &r.status); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
