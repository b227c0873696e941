package taskloop

import (
	"sync/atomic"

	"github.com/trivet/trivet/internal/native"
	"github.com/trivet/trivet/internal/threads"
)

// crew is what a walker shares with its helpers.
//
// Whoever finishes a step posts the next on the board. Tasks are numbered on from step to step, from table to table and
// from run to run, so no counter is ever reset, and a helper that acts on an old posting finds nothing left to claim.
// A helper reads the table only while it has a task that is not yet counted as done, and so while the walker is
// waiting. Nobody therefore waits for a helper that is late, or that has left.
type crew struct {
	board   *board
	done    *counter  // how many tasks have finished
	walking *counter  // 1 while the walker is in a table, inside [native.Run]
	shares  []counter // the next task in each thread's share, unless it is below the share

	table  *Table
	status *int32
	local  atomic.Int64 // the bytes that each helper brings, which only grow

	team  threads.Team
	shift int64 // counts dismissals
	count int   // the threads that this shift began with, or 0 between shifts
}

// linePair is the bytes that processors fetch together.
const linePair = 128

type counter struct {
	value int64
	_     [linePair - 8]byte
}

// board is the one cache line that waiting threads read.
type board struct {
	serial   int64      // counts postings
	postings [2]posting // the latest is number serial%2, and the next is written beside it
	step     int64      // the latest one's position in the table
	_        [linePair - 64]byte
}

// posting offers the tasks from first to end to the threads of a shift. An empty one ends a table.
type posting struct{ first, end, shift int64 }

func newCrew(capacity int) *crew {
	return &crew{board: new(board), done: new(counter), walking: new(counter), shares: make([]counter, capacity)}
}

// size counts the walker's thread, and the helpers that have not left.
func (c *crew) size() int {
	if c == nil {
		return 1
	}
	return 1 + c.team.Size()
}

// gather begins a shift of at most count threads.
func (c *crew) gather(count, local int) {
	if int64(local) > c.local.Load() {
		c.local.Store(int64(local))
	}
	c.count = c.team.Start(c, c.shift, count-1)
}

// dismiss ends the shift, if one is under way.
func (c *crew) dismiss() {
	if c == nil || c.count == 0 {
		return
	}
	c.shift++
	c.board.post(0, 0, c.shift)
	c.team.Stop()
	c.count, c.table, c.status = 0, nil, nil
}

// lead walks a table as thread 0, the only one that has to be there.
func (c *crew) lead(w *worker, table *Table, status *int32) {
	if c.table != table || c.status != status { // a needless write would empty the helpers' caches
		c.table, c.status = table, status
	}
	w.member = member{caller: w.caller(), crew: c, shift: c.shift, count: int64(c.count)}
	native.Run(&w.member)
}

func (c *crew) Help(shift int64, index, count int) (stayed bool) {
	w, err := borrowWorker()
	if err != nil {
		return false // the run does without this helper
	}
	defer w.giveBack()
	if w.reserve(int(c.local.Load())) != nil {
		return false
	}
	w.member = member{caller: w.caller(), crew: c, shift: shift, index: int64(index), count: int64(count), wanted: threads.Wanted()}
	native.Run(&w.member)
	return !w.member.left
}

// post has one caller at a time: the thread that finished the last step, or else the walker.
//
//go:nosplit
//go:norace
func (b *board) post(first, end, shift int64) {
	serial := b.serial + 1
	b.postings[serial&1] = posting{first, end, shift}
	atomic.StoreInt64(&b.serial, serial)
}

// read copies the posting with a serial number, and reports whether it was still the latest, and so whole.
//
//go:nosplit
//go:norace
func (b *board) read(serial int64, into *posting) bool {
	p := &b.postings[serial&1]
	into.first, into.end, into.shift = atomic.LoadInt64(&p.first), atomic.LoadInt64(&p.end), atomic.LoadInt64(&p.shift)
	return atomic.LoadInt64(&b.serial) == serial
}
