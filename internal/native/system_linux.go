//go:build amd64 || arm64

package native

const executePermission = "a seccomp, SELinux or systemd policy must allow that (execmem, MemoryDenyWriteExecute=no)"

// flushInstructions has nothing to do: Linux does it when a page becomes executable.
func flushInstructions([]byte) error { return nil }
