package taskloop

import (
	"sync/atomic"

	"github.com/trivet/trivet/internal/native"
)

// member is one thread's part in a shift. Its methods keep the rules of [native.Work].
type member struct {
	caller
	crew                *crew
	shift, index, count int64
	wanted              *int32 // how many callers wait for a thread; nil for thread 0, which never gives way

	serial int64 // of the posting in hand
	posting
	left bool // before the shift ended
}

const (
	// ownersLead is how many pauses a thread with no share of a step leaves the others to start on theirs.
	ownersLead = 32
	// idleNaps is how often a helper sleeps between tables before it leaves.
	idleNaps = 20
)

// RunNative works on each posting. Thread 0 returns at the end of the table, and a helper at that of the shift.
//
//go:nosplit
//go:norace
func (m *member) RunNative() {
	if m.index == 0 {
		// A helper waits without limit only while this is set, so it is set only where Go cannot stop the walker. Go 1.26 may
		// stop the world for as long as a system call that began at the wrong moment lasts, and the helper's would never end.
		atomic.StoreInt64(&m.crew.walking.value, 1)
		m.serial = atomic.LoadInt64(&m.crew.board.serial)
		m.advance(0, atomic.LoadInt64(&m.crew.done.value))
	}
	for m.await() && m.posting.shift <= m.shift {
		switch {
		case m.first == m.end && m.index == 0:
			atomic.StoreInt64(&m.crew.walking.value, 0)
			return
		case m.first < m.end && m.posting.shift == m.shift:
			m.work()
		}
	}
}

// await takes the next posting in hand, or reports that this helper leaves.
//
//go:nosplit
//go:norace
func (m *member) await() bool {
	board := m.crew.board
	for tries, naps := 0, 0; !m.left; tries++ {
		if serial := atomic.LoadInt64(&board.serial); serial != m.serial {
			if board.read(serial, &m.posting) {
				m.serial = serial
				return true
			}
			continue
		}
		if native.BackOff(tries) && atomic.LoadInt64(&m.crew.walking.value) == 0 {
			naps++
		}
		m.left = m.index > 0 && naps > idleNaps || m.givesWay()
	}
	return false
}

// givesWay reports whether this thread is a helper that has just agreed to make way for a caller.
//
//go:nosplit
//go:norace
func (m *member) givesWay() bool {
	if m.wanted == nil {
		return false
	}
	wanted := atomic.LoadInt32(m.wanted)
	return wanted > 0 && atomic.CompareAndSwapInt32(m.wanted, wanted, wanted-1)
}

//go:nosplit
//go:norace
func (m *member) isCurrent() bool { return atomic.LoadInt64(&m.crew.board.serial) == m.serial }

// work starts on the thread's own contiguous share of the step, which keeps a tensor's parts in the same caches,
// and then helps with the rest.
//
//go:nosplit
//go:norace
func (m *member) work() {
	tasks := m.end - m.first
	for i := 0; m.index >= tasks && i < ownersLead && m.isCurrent(); i++ {
		native.Pause()
	}
	each, extra, owner := tasks/m.count, tasks%m.count, m.index
	for visited := int64(0); visited < m.count && !m.left && m.isCurrent(); visited++ {
		low, high := m.first+owner*each+min(owner, extra), m.first+(owner+1)*each+min(owner+1, extra)
		if low < high {
			finished := m.drain(&m.crew.shares[owner].value, low, high)
			if finished > 0 && atomic.AddInt64(&m.crew.done.value, finished) == m.end {
				m.advance(m.crew.board.step+1, m.end)
			}
		}
		if owner++; owner == m.count {
			owner = 0
		}
	}
}

// drain runs the tasks that it can claim of the share from low to high, and returns how many those were.
//
//go:nosplit
//go:norace
func (m *member) drain(next *int64, low, high int64) (finished int64) {
	for c := m.crew; !m.left; {
		seen := atomic.LoadInt64(next)
		task := max(seen, low)
		if task >= high {
			break
		}
		if !atomic.CompareAndSwapInt64(next, seen, task+1) {
			continue
		}
		if atomic.LoadInt32(c.status) != 0 { // skip the whole share
			return finished + 1 + high - atomic.SwapInt64(next, high)
		}
		m.call(&c.table.Steps[c.board.step], c.table.inTurn(task, low, high)-m.first)
		finished++
		m.left = m.givesWay()
	}
	return finished
}

// advance posts the step at a position, with its tasks numbered from first. Thread 0 tells nobody of a single task,
// which would be its own.
//
//go:nosplit
//go:norace
func (m *member) advance(position, first int64) {
	c, end := m.crew, first
	steps := c.table.Steps
	for ; position < int64(len(steps)) && atomic.LoadInt32(c.status) == 0; position++ {
		if tasks := steps[position].Tasks; tasks > 1 || m.index > 0 {
			end += tasks
			break
		}
		m.call(&steps[position], 0)
	}
	c.board.step = position
	c.board.post(first, end, m.shift)
}
