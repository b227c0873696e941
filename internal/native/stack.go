package native

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/trivet/trivet/internal/hostmem"
)

// MaxFrame is the most bytes that one function may keep on the stack. The compiler refuses more.
const MaxFrame = 512 << 10

// Code does not probe its frames, so the guard is larger than any. Go handles signals on stacks of its own.
// The spare half is for a handler that does not: with AMX, its frame takes 11 KiB.
const stackSize, guardSize = 2 * MaxFrame, 2 * MaxFrame

// Stack is where native code keeps its frames. One goroutine uses it at a time, and the garbage collector frees it.
type Stack struct {
	top    uintptr
	memory []byte
}

// NewStack returns a stack over pages that fault.
func NewStack() (*Stack, error) {
	memory, err := hostmem.Map(guardSize + stackSize)
	if err != nil {
		return nil, fmt.Errorf("allocate a stack: %w", err)
	}
	if err := hostmem.Protect(memory[:guardSize], hostmem.NoAccess); err != nil {
		return nil, errors.Join(fmt.Errorf("guard a stack: %w", err), hostmem.Unmap(memory))
	}
	s := &Stack{top: uintptr(unsafe.Pointer(&memory[0])) + uintptr(len(memory)), memory: memory}
	runtime.AddCleanup(s, func(memory []byte) { _ = hostmem.Unmap(memory) }, memory)
	return s, nil
}

// Work is Go code that calls native code. [Run] may hide it from Go's scheduler, as if it were a system call. So
// RunNative and all that it calls must be marked go:nosplit and go:norace, and must not allocate, store a pointer,
// block or panic. What it points to must be on the heap, and stay alive by other references.
type Work interface{ RunNative() }

// A wait spins, then offers its processor to other threads, then sleeps. These count its tries.
const spins, yields = 2048, 8192

const napNanoseconds = 50_000

// BackOff waits a little inside [Run]: longer, and more politely, the more often it has been tried.
// It reports whether it slept.
//
//go:nosplit
//go:norace
func BackOff(tries int) (slept bool) {
	switch {
	case tries < spins:
		Pause()
	case tries < yields:
		yield()
	default:
		nap()
	}
	return tries >= yields
}
