//go:build (darwin || (linux && (race || asan || msan))) && (amd64 || arm64)

package native

// Call calls f on the stack. It must be inside [Run].
//
//go:norace
//go:noinline
func (s *Stack) Call(f Function, a, b, c uintptr) {
	entersyscall()
	callOnStack(s.top, f.address, a, b, c, f.masked)
	exitsyscall()
}
