// Package tune searches for each kernel's fastest schedule by running the candidates, and keeps records of them.
package tune

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"runtime"
	"slices"
	"time"

	"github.com/trivet/trivet/compiler/internal/schedule"
)

// Task is the search for one kernel's schedule on one machine.
type Task struct {
	Kernel, Note string // as in Record
	Machine
	Candidates []schedule.Schedule // the cost model's choice first
	// Work is in proportion to the kernel's share of a run. Those with most are searched first.
	Work float64
	Open func(context.Context) (Bench, error)

	// Dropped is filled with why each candidate was given up, or why none could be tried.
	Dropped []error

	tried int
}

// Bench compiles the candidates of a kernel, several at once.
type Bench interface {
	Compile(context.Context, schedule.Schedule) (Trial, error)
	Close() error
}

// Trial is a compiled candidate. It is checked before it is timed.
type Trial interface {
	Check(context.Context) error
	Time(context.Context) (time.Duration, error)
	Close() error
}

// Search works through the tasks until the budget is spent, and adds what it finds to the records as it goes.
// It takes up each task where the records show that an earlier search stopped. progress counts candidates.
func Search(ctx context.Context, records *Records, tasks []*Task, budget time.Duration, progress func(done, total int)) error {
	s := search{records: records, progress: progress}
	pending := slices.DeleteFunc(slices.Clone(tasks), func(t *Task) bool {
		if record := s.resumable(t); record != nil {
			t.tried = min(max(record.Tried, 0), len(t.Candidates))
		}
		s.total += len(t.Candidates) - t.tried
		return t.isDone()
	})
	slices.SortStableFunc(pending, func(a, b *Task) int { return cmp.Compare(b.Work, a.Work) })

	limited, cancel := context.WithTimeout(ctx, budget)
	defer cancel()
	deadline, _ := limited.Deadline()
	for ; len(pending) > 0; pending = slices.DeleteFunc(pending, (*Task).isDone) {
		for i, t := range pending {
			share := time.Until(deadline) / time.Duration(len(pending)-i)
			if err := s.visit(limited, t, time.Now().Add(share)); limited.Err() != nil && (err == nil || errors.Is(err, limited.Err())) {
				return ctx.Err()
			} else if err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Task) isDone() bool { return t.tried == len(t.Candidates) }

type search struct {
	records     *Records
	progress    func(done, total int)
	done, total int
}

// resumable returns the task's record, unless that was made from another list of candidates.
func (s *search) resumable(t *Task) *Record {
	if r := s.records.find(t.Kernel, t.Machine); r != nil && r.Candidates == len(t.Candidates) && positionOf(r, t.Candidates) >= 0 {
		return r
	}
	return nil
}

func (s *search) advance(t *Task, tried int) {
	if tried > t.tried {
		s.done, t.tried = s.done+tried-t.tried, tried
		s.progress(s.done, s.total)
	}
}

// visit tries one batch of candidates, and more until the time is up.
func (s *search) visit(ctx context.Context, t *Task, until time.Time) (err error) {
	bench, err := t.Open(ctx)
	if err != nil {
		if ctx.Err() == nil {
			t.Dropped = append(t.Dropped, err)
			s.advance(t, len(t.Candidates))
		}
		return ctx.Err()
	}
	c := contest{Task: t}
	defer func() { err = errors.Join(err, c.close(), bench.Close()) }()

	var batch []int // starts with those to beat, since times from an earlier visit do not compare
	if record := s.resumable(t); record != nil && t.tried > 0 {
		batch = slices.Compact([]int{0, positionOf(record, t.Candidates)})
	}
	for !t.isDone() {
		for next := t.tried; next < min(t.tried+max(runtime.GOMAXPROCS(0), 2), len(t.Candidates)); next++ {
			batch = append(batch, next)
		}
		for _, e := range compileAll(ctx, bench, t.Candidates, batch) {
			if c.enter(ctx, e); ctx.Err() == nil {
				s.advance(t, e.position+1)
			}
		}
		if err := cmp.Or(s.save(&c), ctx.Err()); err != nil || time.Now().After(until) {
			return err
		}
		batch = nil
	}
	return nil
}

// save leaves the record alone if the contest was cut short before it had got further.
func (s *search) save(c *contest) error {
	if held := s.resumable(c.Task); c.best == nil || held != nil && held.Tried >= c.tried {
		return nil
	}
	text := json.RawMessage(c.Candidates[c.best.position].String())
	record := Record{Kernel: c.Kernel, Note: c.Note, Machine: c.Machine, Schedule: text, Time: int64(c.best.time), Tried: c.tried, Candidates: len(c.Candidates)}
	if c.untuned != nil {
		record.Untuned = int64(c.untuned.time)
	}
	return s.records.Add(record)
}
