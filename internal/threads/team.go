package threads

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// linger is how long a helper watches for another run before it sleeps. Waking an idle virtual core can take
// milliseconds, which made runs of 5 ms take 15.
const linger = time.Millisecond

// Work is something that helpers can join.
type Work interface {
	// Help does thread number index's part in a run that has count threads, and reports whether it stayed to
	// the end. It may be called after that run has ended, even during a later one, and must then do nothing.
	Help(run int64, index, count int) (stayed bool)
}

// Team is the helpers lent to one run. Its zero value is ready to use, and to use again.
type Team struct {
	members []*helper
	present atomic.Int64 // those that have not left
}

// Size returns how many helpers the team still has.
func (t *Team) Size() int { return int(t.present.Load()) }

type assignment struct {
	work         Work
	run          int64
	index, count int
}

type helper struct {
	// These two are guarded by the budget's mutex.
	team *Team
	turn int64 // counts assignments

	posted  atomic.Bool
	wake    chan struct{}
	mailbox struct {
		sync.Mutex
		assignment
		turn int64
	}
}

// idle is a stack, so that a series of runs finds the same helpers in the same places, with warm caches.
var idle []*helper

// Start lends the run up to most of the free threads, and returns how many it has with the caller's, which is
// number 0. The caller holds a thread of its own, and calls Stop when the run ends.
func (t *Team) Start(work Work, run int64, most int) (count int) {
	mutex.Lock()
	defer mutex.Unlock()
	count = 1
	if waiters.Len() == 0 {
		count += max(0, min(most, Limit()-busy))
	}
	busy += count - 1
	free.Add(int64(1 - count))
	t.present.Store(int64(count - 1))
	for index := 1; index < count; index++ {
		if len(idle) == 0 {
			fresh := &helper{wake: make(chan struct{}, 1)}
			idle = append(idle, fresh)
			go fresh.serve()
		}
		h := idle[len(idle)-1]
		idle = idle[:len(idle)-1]
		t.members = append(t.members, h)
		h.team = t
		h.turn++
		h.post(assignment{work, run, index, count})
	}
	return count
}

// Stop returns the helpers to the budget. It does not wait for them, so one that is slow delays nobody.
func (t *Team) Stop() {
	mutex.Lock()
	defer mutex.Unlock()
	for _, h := range slices.Backward(t.members) {
		if h.team == t {
			h.dismiss()
		}
	}
	t.members = t.members[:0]
	settle()
}

func (h *helper) post(a assignment) {
	h.mailbox.Lock()
	h.mailbox.assignment, h.mailbox.turn = a, h.turn
	h.mailbox.Unlock()
	h.posted.Store(true)
	select {
	case h.wake <- struct{}{}:
	default:
	}
}

func (h *helper) dismiss() {
	h.team.present.Add(-1)
	h.team = nil
	idle = append(idle, h)
	busy--
}

func (h *helper) serve() {
	for {
		for !h.posted.Swap(false) {
			<-h.wake
		}
		if h.help() {
			h.linger()
		}
	}
}

// help does the assignment in the mailbox, and reports whether another is likely to follow.
func (h *helper) help() bool {
	h.mailbox.Lock()
	a, turn := h.mailbox.assignment, h.mailbox.turn
	h.mailbox.assignment = assignment{}
	h.mailbox.Unlock()
	if a.work == nil || a.work.Help(a.run, a.index, a.count) {
		return true
	}
	mutex.Lock()
	defer mutex.Unlock()
	if h.team != nil && h.turn == turn {
		h.dismiss()
	}
	settle()
	return false
}

// linger watches for an assignment while letting other goroutines run. It gives up early if callers have
// taken the whole budget, since it would only be in their way.
func (h *helper) linger() {
	const looks, grace = 1 << 14, 50 * time.Microsecond // some microseconds of looking; time for Stop to run
	for start := time.Now(); ; runtime.Gosched() {
		for range looks {
			if h.posted.Load() {
				return
			}
		}
		if waited := time.Since(start); waited > linger || waited > grace && Free() <= 0 {
			return
		}
	}
}
