//go:build (linux || darwin) && (amd64 || arm64)

package native

import _ "unsafe" // for go:linkname

// Go's source promises to keep these two for packages such as this. Between them the goroutine's stack must not grow.

//go:linkname entersyscall runtime.entersyscall
func entersyscall()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()

// callOnStack calls function(a, b, c) with the stack pointer at top. Only linux/arm64 needs masked.
func callOnStack(top, function, a, b, c uintptr, masked bool)
