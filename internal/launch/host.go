package launch

import (
	"context"
	"time"
	"unsafe"

	"github.com/trivet/trivet/internal/clock"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/taskloop"
	"github.com/trivet/trivet/ndarray"
)

// hostStream is the CPU's stream, on which work is complete as soon as it is queued.
type hostStream struct {
	status int32
	_      [124]byte // every task reads the status, so nothing that changes may share its cache line
	walker taskloop.Walker
}

// HostTable is a Table of the CPU.
type HostTable interface {
	Table
	// Walk is Run on the walker's threads, which it takes if it has none.
	Walk(ctx context.Context, walker *taskloop.Walker, bases []uintptr) error
}

// Run runs a table of the stream's device. The CPU's stream then keeps its threads, awake, for the next table.
// Until [Rest], its goroutine must not wait for anything that needs a thread, such as another stream's run.
func Run(ctx context.Context, stream Stream, table Table, bases []uintptr) error {
	if host, isHost := stream.(*hostStream); isHost {
		if table, walks := table.(HostTable); walks {
			return table.Walk(ctx, &host.walker, bases)
		}
	}
	return table.Run(ctx, bases)
}

// Rest gives back any threads that the stream has kept.
func Rest(stream Stream) {
	if host, isHost := stream.(*hostStream); isHost {
		host.walker.Rest()
	}
}

func (*hostStream) Device() ndarray.Device { return ndarray.Device{} }
func (*hostStream) Handle() uintptr        { return 0 }
func (*hostStream) Synchronize() error     { return nil }
func (*hostStream) Close() error           { return nil }

func (*hostStream) Time(work func() error) (time.Duration, error) {
	start := clock.Now()
	err := work()
	return clock.Since(start), err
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
