package tune

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/trivet/trivet/compiler/internal/schedule"
)

// The times of a scripted candidate that stand for its faults.
const (
	wrong time.Duration = -1 - iota
	uncompilable
)

// script is a bench whose candidate number i takes times[i], of the fake clock too.
type script struct {
	times   []time.Duration
	onCheck func(position int)

	mutex    sync.Mutex
	compiled []int
	open     int
}

func candidates(count int) []schedule.Schedule {
	list := make([]schedule.Schedule, count)
	for i := range list {
		list[i].TileM = i + 1
	}
	return list
}

var here = Machine{Target: "cpu:avx2", Device: "this one", Compiler: "cc 1"}

func (s *script) task(kernel string, work float64) *Task {
	return &Task{Kernel: kernel, Machine: here, Candidates: candidates(len(s.times)), Work: work, Open: func(context.Context) (Bench, error) {
		s.count(1)
		return s, nil
	}}
}

func (s *script) count(opened int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.open += opened
}

func (s *script) Compile(_ context.Context, candidate schedule.Schedule) (Trial, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	position := candidate.TileM - 1
	if s.compiled = append(s.compiled, position); s.times[position] == uncompilable {
		return nil, errors.New("too many registers")
	}
	s.open++
	return scripted{s, position}, nil
}

func (s *script) Close() error {
	s.count(-1)
	return nil
}

type scripted struct {
	*script
	position int
}

func (s scripted) Check(context.Context) error {
	if s.onCheck != nil {
		s.onCheck(s.position)
	}
	if s.times[s.position] == wrong {
		return errors.New("its result is wrong")
	}
	return nil
}

func (s scripted) Time(context.Context) (time.Duration, error) {
	time.Sleep(s.times[s.position])
	return s.times[s.position], nil
}

// searchInto searches with the records of a file, and returns what the file then holds.
func searchInto(ctx context.Context, t *testing.T, path string, budget time.Duration, tasks ...*Task) (*Records, error) {
	records, err := Open(path, true)
	require.NoError(t, err)
	outcome := Search(ctx, records, tasks, budget, func(done, total int) { assert.LessOrEqual(t, done, total) })
	saved, err := Open(path, false)
	require.NoError(t, err)
	return saved, outcome
}

func TestTheFastestRightCandidateWins(t *testing.T) {
	for name, c := range map[string]struct {
		times           []time.Duration
		winner, dropped int
	}{
		"the fastest":                {[]time.Duration{900, 1000, 300, 700, 500}, 2, 0},
		"not a wrong one":            {[]time.Duration{900, wrong, 700, uncompilable, 800}, 2, 2},
		"not by noise":               {[]time.Duration{1000, 990, 985}, 0, 0},
		"any, if the first is wrong": {[]time.Duration{wrong, 5000, 9000}, 1, 1},
	} {
		t.Run(name, func(t *testing.T) {
			bench := &script{times: c.times}
			task := bench.task("k", 1)
			records, err := searchInto(t.Context(), t, filepath.Join(t.TempDir(), "records.json"), time.Hour, task)
			require.NoError(t, err)
			record, position := records.Choose("k", here, task.Candidates)
			assert.Equal(t, c.winner, position)
			assert.EqualValues(t, c.times[c.winner], record.Time)
			assert.EqualValues(t, max(c.times[0], 0), record.Untuned)
			assert.Equal(t, len(c.times), record.Tried)
			assert.Len(t, task.Dropped, c.dropped)
			assert.Zero(t, bench.open, "all that was opened is closed")
		})
	}
}

func TestAKernelThatCannotBeTriedSpoilsNoOther(t *testing.T) {
	broken, allWrong := (&script{times: []time.Duration{1, 2}}).task("broken", 3), (&script{times: []time.Duration{wrong, wrong}}).task("wrong", 2)
	broken.Open = func(context.Context) (Bench, error) { return nil, errors.New("out of device memory") }
	sound := (&script{times: []time.Duration{200, 100}}).task("sound", 1)
	records, err := searchInto(t.Context(), t, filepath.Join(t.TempDir(), "records.json"), time.Hour, broken, allWrong, sound)
	require.NoError(t, err)
	assert.ErrorContains(t, errors.Join(broken.Dropped...), "out of device memory")
	assert.ErrorContains(t, errors.Join(allWrong.Dropped...), `schedule {"tile_m":2}: its result is wrong`)
	assert.Len(t, records.byKernel, 1)
	assert.NotNil(t, records.find("sound", here))
}

// slowSeconds has more candidates than any machine has cores, since those are compiled together.
func slowSeconds() []time.Duration { return slices.Repeat([]time.Duration{time.Second}, 4000) }

func TestAnInterruptedSearchIsKeptAndResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		path, times := filepath.Join(t.TempDir(), "records.json"), slowSeconds()[:40]
		times[3], times[30] = time.Second/2, time.Second/4
		ctx, interrupt := context.WithCancel(t.Context())
		first := &script{times: times, onCheck: func(position int) {
			if position == 9 {
				interrupt()
			}
		}}
		records, err := searchInto(ctx, t, path, time.Hour, first.task("k", 1))
		require.ErrorIs(t, err, context.Canceled)
		record, position := records.Choose("k", here, candidates(40))
		assert.Equal(t, []int{3, 9}, []int{position, record.Tried})
		assert.Zero(t, first.open)

		second := &script{times: times}
		records, err = searchInto(t.Context(), t, path, time.Hour, second.task("k", 1))
		require.NoError(t, err)
		_, position = records.Choose("k", here, candidates(40))
		assert.Equal(t, 30, position)
		assert.Equal(t, []int{0, 3, 9, 10}, slices.Sorted(slices.Values(second.compiled))[:4], "only those to beat are compiled again")

		third := &script{times: times}
		_, err = searchInto(t.Context(), t, path, time.Hour, third.task("k", 1))
		require.NoError(t, err)
		assert.Empty(t, third.compiled)

		longer := &script{times: append(times, time.Second)}
		_, err = searchInto(t.Context(), t, path, time.Hour, longer.task("k", 1))
		require.NoError(t, err)
		assert.Len(t, longer.compiled, 41, "a count of other candidates means nothing")
	})
}

func TestTheBudgetIsSharedAndKept(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const budget = 2 * time.Hour
		var first string
		tasks := map[string]*Task{}
		for name, work := range map[string]float64{"light": 1, "heavy": 100} {
			tasks[name] = (&script{times: slowSeconds(), onCheck: func(int) { first = cmp.Or(first, name) }}).task(name, work)
		}
		records, err := Open("", false)
		require.NoError(t, err)
		start := time.Now()
		require.NoError(t, Search(t.Context(), records, []*Task{tasks["light"], tasks["heavy"]}, budget, func(int, int) {}))
		assert.InDelta(t, budget, time.Since(start), float64(10*time.Second), "it overruns by one candidate at most")
		assert.Equal(t, "heavy", first)
		for name := range tasks {
			record := records.find(name, here)
			require.NotNil(t, record, name)
			assert.Less(t, record.Tried, record.Candidates)
		}
	})
}
