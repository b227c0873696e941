// Package threads holds the process's one budget of threads for native code on the CPU. Callers wait for
// it in Go, where waiting takes no OS thread, and what they leave free is lent to runs as helpers.
package threads

import (
	"container/list"
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

var (
	mutex   sync.Mutex
	busy    int       // threads taken
	waiters list.List // of chan struct{}, oldest first
	limit   atomic.Int64
	free    atomic.Int64 // threads that were not taken when the budget last changed
	wanted  struct {
		_     [128]byte // helpers read it between tasks, so it has a cache line to itself
		count int32
		_     [128]byte
	}
)

// Limit returns the size of the budget.
func Limit() int {
	if n := limit.Load(); n > 0 {
		return int(n)
	}
	return runtime.GOMAXPROCS(0)
}

// SetLimit sets the size of the budget. Zero or less means GOMAXPROCS.
func SetLimit(n int) {
	limit.Store(int64(n))
	mutex.Lock()
	defer mutex.Unlock()
	settle()
}

// Wanted is how many callers wait for a helper to give its thread up. A helper that does so subtracts one.
// Use it atomically.
func Wanted() *int32 { return &wanted.count }

// Free is how many threads a run could borrow. It takes no lock, so it is only a hint.
func Free() int { return int(free.Load()) }

// TryAcquire takes a thread if one is free.
func TryAcquire() bool {
	mutex.Lock()
	defer mutex.Unlock()
	return take()
}

// Acquire takes a thread, waiting its turn if none is free.
func Acquire(ctx context.Context) error {
	mutex.Lock()
	if take() {
		mutex.Unlock()
		return nil
	}
	granted := make(chan struct{})
	place := waiters.PushBack(granted)
	settle()
	mutex.Unlock()

	select {
	case <-granted:
		return nil
	case <-ctx.Done():
	}
	mutex.Lock()
	defer mutex.Unlock()
	select {
	case <-granted:
		busy--
	default:
		waiters.Remove(place)
	}
	settle()
	return ctx.Err()
}

// Release gives back a thread.
func Release() {
	mutex.Lock()
	defer mutex.Unlock()
	busy--
	settle()
}

func take() bool {
	n := Limit()
	if waiters.Len() > 0 || busy >= n {
		return false
	}
	busy++
	free.Store(int64(n - busy))
	return true
}

// settle hands free threads to waiters, and publishes what helpers need to know.
func settle() {
	n := Limit()
	for ; waiters.Len() > 0 && busy < n; busy++ {
		granted, _ := waiters.Remove(waiters.Front()).(chan struct{})
		close(granted)
	}
	if count := int32(waiters.Len()); atomic.LoadInt32(&wanted.count) != count {
		atomic.StoreInt32(&wanted.count, count)
	}
	free.Store(int64(max(0, n-busy)))
}
