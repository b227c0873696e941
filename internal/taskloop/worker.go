package taskloop

import (
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/native"
)

// worker is what one thread needs to call kernels.
type worker struct {
	stack *native.Stack
	local *hostmem.Block

	alone  alone
	member member
}

// workers holds them between runs, for all models. What stays unused goes back to the system.
var workers sync.Pool

func borrowWorker() (*worker, error) {
	if w, ok := workers.Get().(*worker); ok {
		return w, nil
	}
	stack, err := native.NewStack()
	if err != nil {
		return nil, err
	}
	w := &worker{stack: stack, local: new(hostmem.Block)}
	runtime.AddCleanup(w, func(local *hostmem.Block) { _ = local.Free() }, w.local)
	return w, nil
}

func (w *worker) giveBack() {
	w.alone, w.member = alone{}, member{}
	workers.Put(w)
}

// reserve makes the worker's local memory hold at least size bytes.
func (w *worker) reserve(size int) error {
	// A packed panel must not conflict with itself in the cache, and only a huge page is contiguous there.
	const small, hugePage = 64 << 10, 2 << 20
	if size = max(size, small); len(w.local.Bytes) >= size {
		return nil
	}
	if size > small {
		size = max(size, (size+hugePage-1)/hugePage*hugePage)
	}
	block, err := hostmem.Alloc(size)
	if err != nil {
		return fmt.Errorf("a thread's local memory: %w", err)
	}
	old := *w.local
	*w.local = block
	return old.Free()
}

// caller calls kernels for one thread.
type caller struct {
	stack *native.Stack
	local uintptr
}

func (w *worker) caller() caller { return caller{w.stack, w.local.Address()} }

//go:nosplit
//go:norace
func (c *caller) call(step *Step, task int64) {
	c.stack.Call(step.Kernel, uintptr(unsafe.Pointer(step.Args)), uintptr(task), c.local)
}

// alone is the walk of a table on one thread, which shares no counter.
type alone struct {
	caller
	table  *Table
	status *int32
}

func (w *worker) walkAlone(table *Table, status *int32) {
	w.alone = alone{w.caller(), table, status}
	native.Run(&w.alone)
}

//go:nosplit
//go:norace
func (a *alone) RunNative() {
	for i := range a.table.Steps {
		step := &a.table.Steps[i]
		for task := int64(0); task < step.Tasks && atomic.LoadInt32(a.status) == 0; task++ {
			a.call(step, a.table.inTurn(task, 0, step.Tasks))
		}
	}
}
