// Package taskloop walks tables of CPU kernels, sharing each step's tasks between threads.
//
// A kernel is
//
//	void name(const long *args, long task, char *local)
//
// where args holds each argument in 8 bytes, task is one of the step's independent tasks, and local is memory
// that only this thread uses.
package taskloop

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/trivet/trivet/internal/native"
	"github.com/trivet/trivet/internal/threads"
)

// Step is a kernel and its tasks, of which there is at least one.
type Step struct {
	Kernel native.Function
	Args   *uint64
	Tasks  int64
}

// Table is steps that run in order.
type Table struct {
	Steps []Step
	Local int // bytes for each thread
	Width int // the most tasks in a step

	stint     uint64 // in which it was last walked
	backwards bool
}

// orient turns a table round each time that a loop comes back to it. A thread then begins a step with the tasks that it
// did last, whose weights are still in its cache. In one direction only, weights that do not quite fit would all miss.
func (t *Table) orient(stint uint64) {
	if t.stint != stint {
		t.stint, t.backwards = stint, false
	} else if t.Width > 1 {
		t.backwards = !t.backwards
	}
}

// inTurn returns which of the tasks from low to high is done in the place of one.
//
//go:nosplit
//go:norace
func (t *Table) inTurn(task, low, high int64) int64 {
	if t.backwards {
		return low + high - 1 - task
	}
	return task
}

// stints counts the times that any walker has taken a thread.
var stints atomic.Uint64

// turn is how long a walker keeps its thread, from table to table, once another caller is waiting for it.
const turn = 10 * time.Millisecond

// Walker runs tables, for one goroutine at a time. From Hold to Rest it keeps its thread, and its helpers stay awake,
// so that the trips of a loop cost no more than the steps of one table. Its zero value is at rest.
type Walker struct {
	caller      *worker // nil at rest
	most        int     // threads, or 0 for all
	stint       uint64
	crew        *crew
	wantedSince time.Time
}

// Holds reports whether the walker has a thread.
func (w *Walker) Holds() bool { return w.caller != nil }

// Hold waits for a thread of the budget. Tables then use at most so many, or for zero all that are free.
func (w *Walker) Hold(ctx context.Context, most int) (err error) {
	if err := threads.Acquire(ctx); err != nil {
		return err
	}
	if w.caller, err = borrowWorker(); err != nil {
		threads.Release()
	}
	w.most, w.stint = most, stints.Add(1)
	return err
}

// Rest gives back the walker's threads, if it has any.
func (w *Walker) Rest() {
	if !w.Holds() {
		return
	}
	w.crew.dismiss()
	w.caller.giveBack()
	w.caller, w.wantedSince = nil, time.Time{}
	threads.Release()
}

// Walk runs a table to its end, skipping what is left once status is not zero. The walker must hold a thread.
// It may be at rest afterwards, if others have waited long enough.
func (w *Walker) Walk(table *Table, status *int32) error {
	if err := w.caller.reserve(table.Local); err != nil {
		return err
	}
	table.orient(w.stint)
	width := table.Width
	if w.most > 0 {
		width = min(width, w.most)
	}
	if width > 1 && w.recruit(width, table.Local) {
		w.crew.lead(w.caller, table, status)
	} else {
		w.caller.walkAlone(table, status)
	}
	if w.hasHadItsTurn() {
		w.Rest()
	}
	return nil
}

// recruit borrows helpers, unless those at hand will do or no more are free, and reports whether there are any.
func (w *Walker) recruit(width, local int) bool {
	present, free := w.crew.size(), threads.Free()
	count := min(width, present+max(free, 0))
	if count == 1 {
		return false
	}
	if count > present || local > int(w.crew.local.Load()) {
		count = max(count, present)
		w.crew.dismiss()
		if w.crew == nil || count > len(w.crew.shares) {
			w.crew = newCrew(count)
		}
		w.crew.gather(count, local)
	}
	return w.crew.size() > 1
}

func (w *Walker) hasHadItsTurn() bool {
	switch {
	case atomic.LoadInt32(threads.Wanted()) == 0:
		w.wantedSince = time.Time{}
		return false
	case w.wantedSince.IsZero():
		w.wantedSince = time.Now()
		return false
	}
	return time.Since(w.wantedSince) > turn
}
