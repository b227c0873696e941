package launch

import (
	"time"
	"unsafe"

	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/ndarray"
)

// hostStream is the CPU's stream, on which work is complete as soon as it is queued.
type hostStream struct {
	status int32
	_      [124]byte // every task reads the status, so nothing that changes may share its cache line
}

func (*hostStream) Device() ndarray.Device { return ndarray.Device{} }
func (*hostStream) Handle() uintptr        { return 0 }
func (*hostStream) Synchronize() error     { return nil }
func (*hostStream) Close() error           { return nil }

func (*hostStream) Time(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}

func (s *hostStream) Status() (*int32, uintptr, error) {
	return &s.status, uintptr(unsafe.Pointer(&s.status)), nil
}

func (*hostStream) Upload(dst uintptr, src []byte) error {
	copy(unsafe.Slice((*byte)(hostmem.Pointer(dst)), len(src)), src)
	return nil
}

func (*hostStream) Download(dst []byte, src uintptr) error {
	copy(dst, unsafe.Slice((*byte)(hostmem.Pointer(src)), len(dst)))
	return nil
}
