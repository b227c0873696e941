//go:build amd64 || arm64

package native

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

const executePermission = "Arbitrary Code Guard must be off for this program"

// thunkAddress is that of a Windows function with the parameters of Call's system call. The assembly sets it.
var thunkAddress uintptr

// Call calls f on the stack, as Go calls any function of Windows. It must be inside [Run].
// All of the stack is committed, so frames need none of the probes that a thread's own stack does.
//
//go:noinline
func (s *Stack) Call(f Function, a, b, c uintptr) {
	_, _, _ = syscall.SyscallN(thunkAddress, a, b, c, f.address, s.top)
}

var flushInstructionCache = windows.NewLazySystemDLL("kernel32.dll").NewProc("FlushInstructionCache")

func flushInstructions(code []byte) error {
	ok, _, err := flushInstructionCache.Call(uintptr(windows.CurrentProcess()), uintptr(unsafe.Pointer(&code[0])), uintptr(len(code)))
	if ok == 0 {
		return fmt.Errorf("flush the instruction cache: %w", err)
	}
	return nil
}
