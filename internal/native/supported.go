//go:build (linux || darwin || windows) && (amd64 || arm64)

package native

const supported = true

// Pause tells the processor that this thread is spinning.
func Pause()
