package cpu

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/taskloop"
	"github.com/trivet/trivet/internal/threads"
	"github.com/trivet/trivet/ndarray"
	modules "github.com/trivet/trivet/runtime"
)

// maxTasks keeps the running count of tasks far from overflow.
const maxTasks = 1 << 40

// table is a stretch of kernels in the form that the task loop walks. That memory is Go's, so a helper that
// turns up after Close still has it to look at.
type table struct {
	node    *node
	entry   uintptr
	words   []uint64
	patches []patch
	local   int   // bytes for each thread
	width   int   // the most threads that can be of use
	tasks   int64 // in one run
	first   int64 // the number of the next shared run's first task
	team    threads.Team
}

// patch is an argument that may differ from run to run.
type patch struct {
	word int
	arg  launch.Arg
}

func (n *node) NewTable(device ndarray.Device, launches []launch.Launch) (launch.Table, error) {
	if err := n.Load(device); err != nil {
		return nil, err
	}
	t := &table{node: n, entry: n.addresses[taskloop.Entry]}
	size := 0
	for _, l := range launches {
		if !n.kernels[l.Kernel] {
			return nil, fmt.Errorf("the %s module has no kernel %q", n.code.Target, l.Kernel)
		}
		if l.Grid[0] > maxTasks {
			return nil, fmt.Errorf("launch %s: %d tasks, and the limit is 2^40", l.Kernel, l.Grid[0])
		}
		t.tasks += l.Grid[0]
		t.width = max(t.width, int(l.Grid[0]))
		t.local = max(t.local, int(l.Local))
		size += taskloop.StepWords + len(l.Args)
	}
	t.width = min(t.width, max(threads.Limit(), runtime.NumCPU()))

	steps := taskloop.SharesWord + t.width*taskloop.LineWords
	words := alignedWords(steps + size)[:steps]
	words[taskloop.StepCountWord] = uint64(len(launches))
	words[taskloop.StepsWord] = uint64(steps)
	words[taskloop.WantedWord] = uint64(uintptr(unsafe.Pointer(threads.Wanted())))
	t.patches = []patch{{taskloop.StatusWord, launch.Arg{Base: launch.BaseStatus}}}
	for _, l := range launches {
		words = append(words, uint64(n.addresses[l.Kernel]), uint64(l.Grid[0]), uint64(len(l.Args)))
		for _, arg := range l.Args {
			if arg.Map != nil {
				return nil, fmt.Errorf("launch %s: the CPU has no tensor maps", l.Kernel)
			}
			if arg.Base != launch.BaseNone {
				t.patches = append(t.patches, patch{len(words), arg})
			}
			words = append(words, arg.Value)
		}
	}
	t.words = words
	return t, nil
}

func alignedWords(count int) []uint64 {
	words := make([]uint64, count+taskloop.LineWords)
	return words[-uintptr(unsafe.Pointer(&words[0]))/8%taskloop.LineWords:]
}

func (t *table) Run(ctx context.Context, bases []uintptr) error {
	if !t.node.guard.Enter() {
		return modules.ErrClosed
	}
	defer t.node.guard.Leave()
	for _, p := range t.patches {
		if value := p.arg.Resolve(bases); t.words[p.word] != value { // a needless write would empty the helpers' caches
			t.words[p.word] = value
		}
	}
	if err := threads.Acquire(ctx); err != nil {
		return err
	}
	defer threads.Release()
	local, err := borrowLocal(t.local)
	if err != nil {
		return err
	}
	defer locals.Put(local)

	first, count, width := t.first, 1, t.width
	if limit := launch.Threads(ctx); limit > 0 {
		width = min(width, limit)
	}
	if width > 1 {
		count = t.team.Start(t, first, width-1)
		defer t.team.Stop()
	}
	if count > 1 {
		t.first += t.tasks
	}
	t.walk(first, 0, count, local)
	return nil
}

func (t *table) Help(first int64, index, count int) bool {
	if !t.node.guard.Enter() {
		return false
	}
	defer t.node.guard.Leave()
	local, err := borrowLocal(t.local)
	if err != nil {
		return false // the run does without this helper
	}
	defer locals.Put(local)
	return t.walk(first, index, count, local)
}

func (t *table) walk(first int64, index, count int, local *hostmem.Block) bool {
	return dl.Call(t.entry, uintptr(unsafe.Pointer(&t.words[0])), uintptr(first), uintptr(index), uintptr(count), local.Address()) != 0
}

func (t *table) Close() error { return nil }

// locals holds threads' local memory between runs, for all models. What stays unused goes back to the system.
var locals sync.Pool

func borrowLocal(size int) (*hostmem.Block, error) {
	if block, ok := locals.Get().(*hostmem.Block); ok && len(block.Bytes) >= size {
		return block, nil
	}
	// A packed panel must not conflict with itself in the cache, and only a huge page is contiguous there.
	const small, hugePage = 64 << 10, 2 << 20
	if size = max(size, small); size > small {
		size = max(size, (size+hugePage-1)/hugePage*hugePage)
	}
	block, err := hostmem.Alloc(size)
	if err != nil {
		return nil, fmt.Errorf("a thread's local memory: %w", err)
	}
	runtime.AddCleanup(&block, func(block hostmem.Block) { _ = block.Free() }, block)
	return &block, nil
}
