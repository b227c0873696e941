//go:build !((linux || darwin || windows) && (amd64 || arm64))

package native

const supported = false

// Pause does nothing here.
func Pause() {}

// Call is never reached, since nothing loads here.
func (*Stack) Call(Function, uintptr, uintptr, uintptr) { panic(Supported()) }

const executePermission = ""

func flushInstructions([]byte) error { return nil }
