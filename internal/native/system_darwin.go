//go:build amd64 || arm64

package native

import (
	"runtime"
	"unsafe"
)

const executePermission = "a program with the Hardened Runtime needs the entitlement com.apple.security.cs.allow-unsigned-executable-memory"

//go:cgo_import_dynamic libc_sys_icache_invalidate sys_icache_invalidate "/usr/lib/libSystem.B.dylib"

// invalidateAddress is that of a jump to sys_icache_invalidate. The assembly sets it.
var invalidateAddress uintptr

func flushInstructions(code []byte) error {
	stack, err := NewStack()
	if err != nil {
		return err
	}
	stack.Call(Function{address: invalidateAddress}, uintptr(unsafe.Pointer(&code[0])), uintptr(len(code)), 0)
	runtime.KeepAlive(stack)
	return nil
}
