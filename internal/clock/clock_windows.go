package clock

import (
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

var (
	kernel32       = windows.NewLazySystemDLL("kernel32.dll")
	counter        = kernel32.NewProc("QueryPerformanceCounter")
	ticksPerSecond = query(kernel32.NewProc("QueryPerformanceFrequency"))
)

func query(function *windows.LazyProc) (value int64) {
	_, _, _ = function.Call(uintptr(unsafe.Pointer(&value))) // neither can fail
	return value
}

func read() Instant { return Instant(query(counter)) }

func duration(ticks int64) time.Duration {
	return time.Duration(float64(ticks) / float64(ticksPerSecond) * float64(time.Second))
}
