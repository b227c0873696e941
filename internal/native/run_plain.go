//go:build !(linux && (amd64 || arm64) && !race && !asan && !msan)

package native

import (
	"runtime"
	"time"
)

// Run does work as ordinary Go code. Outside Linux only Go's runtime knows how to wait, and a sanitizer's atomic
// operations need it too.
func Run(work Work) { work.RunNative() }

func yield() { runtime.Gosched() }

func nap() { time.Sleep(napNanoseconds) }
