//go:build linux && (amd64 || arm64) && !race && !asan && !msan

package native

import (
	"syscall"
	"unsafe"
)

// Run does work as one system call, however many functions it calls. Collections go on meanwhile, and the thread
// keeps running even if other goroutines take all of Go's processors. Entering and leaving at each call would
// instead put it at the back of their queue after each.
//
//go:noinline
func Run(work Work) {
	entersyscall()
	work.RunNative()
	exitsyscall()
}

// Call calls f on the stack. It must be inside [Run].
//
//go:nosplit
func (s *Stack) Call(f Function, a, b, c uintptr) { callOnStack(s.top, f.address, a, b, c, f.masked) }

//go:nosplit
func yield() { _, _, _ = syscall.RawSyscall6(syscall.SYS_SCHED_YIELD, 0, 0, 0, 0, 0, 0) }

var napTime = syscall.Timespec{Nsec: napNanoseconds}

//go:nosplit
func nap() {
	_, _, _ = syscall.RawSyscall6(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&napTime)), 0, 0, 0, 0, 0)
}
