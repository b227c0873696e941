package tvmlib

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/threads"
)

const (
	// maxCalls bounds the calls in flight, each of which occupies an OS thread even while it waits in Go.
	maxCalls = 256
	// maxTasks bounds a launch that asks for a number of tasks, each of which needs a thread.
	maxTasks = 1024
)

var callsInFlight = make(chan struct{}, maxCalls)

// admit waits for the right to call a library, and for a thread of the process's budget.
func (f *frame) admit() (leave func(), err error) {
	if err := f.ctx.Err(); err != nil {
		return nil, err
	}
	leave = f.releaseThread
	// A call made from inside another is on a thread that is already counted.
	if !insideCall() {
		select {
		case callsInFlight <- struct{}{}:
		case <-f.ctx.Done():
			return nil, f.ctx.Err()
		}
		leave = func() {
			f.releaseThread()
			<-callsInFlight
		}
	}
	if err := threads.Acquire(f.ctx); err != nil {
		leave()
		return nil, err
	}
	f.holdsThread = true
	return leave, nil
}

func (f *frame) releaseThread() {
	if f.holdsThread {
		threads.Release()
		f.holdsThread = false
	}
}

// withoutThread runs Go code that may itself need the budget. It does not wait to get the thread back,
// since other tasks may hold the rest and wait for this one at a barrier.
func (f *frame) withoutThread(work func()) {
	f.releaseThread()
	work()
	f.holdsThread = threads.TryAcquire()
}

// taskEnv is a TVMParallelGroupEnv.
type taskEnv struct {
	_     uintptr
	tasks int32
}

// launch runs a parallel loop's tasks, all at once. If the library leaves their number open, it is this
// thread and as many more as the budget has free.
func (f *frame) launch(task, data uintptr, tasks int) error {
	if err := f.ctx.Err(); err != nil {
		return err
	}
	if tasks < 0 || tasks > maxTasks {
		return fmt.Errorf("the library asked for %d parallel tasks, and the limit is %d", tasks, maxTasks)
	}
	wanted, helpers := cmp.Or(tasks, launch.Threads(f.ctx), threads.Limit()), 0
	for helpers+1 < wanted && threads.TryAcquire() {
		helpers++
	}
	tasks = cmp.Or(tasks, helpers+1)

	var memory arguments
	defer memory.release()
	env, t := pin(&memory, &taskEnv{tasks: int32(tasks)}), newTeam(tasks)
	work := func(member *frame, id int) { t.finish(member.run(task, uintptr(id), env, data)) }
	var group sync.WaitGroup
	for id := 1; id < tasks; id++ {
		member := &frame{library: f.library, session: f.session, ctx: f.ctx, team: t, holdsThread: id <= helpers}
		group.Go(func() {
			defer member.releaseThread()
			work(member, id)
		})
	}
	outer := f.team
	f.team = t
	work(f, 0)
	f.team = outer
	group.Wait()
	return t.err
}

// team is the tasks of one launch.
type team struct {
	mutex   sync.Mutex
	changed sync.Cond
	size    int
	waiting int
	round   int
	ended   bool  // a task has returned, so no barrier can be passed any more
	err     error // the first task's to fail
}

func newTeam(size int) *team {
	t := &team{size: size}
	t.changed.L = &t.mutex
	return t
}

func (t *team) finish(err error) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.ended, t.err = true, cmp.Or(t.err, err)
	t.changed.Broadcast()
}

func (t *team) barrier() error {
	if t == nil {
		return errors.New("the library waits at a barrier outside a parallel launch")
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	round := t.round
	if t.waiting++; t.waiting == t.size && !t.ended {
		t.waiting, t.round = 0, round+1
		t.changed.Broadcast()
	}
	for t.round == round {
		if t.ended {
			// Generated code ignores a barrier's status, so the launch itself must fail.
			t.err = cmp.Or(t.err, errors.New("a parallel task ended while others waited at a barrier"))
			return t.err
		}
		t.changed.Wait()
	}
	return nil
}
