package tvmlib

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/dltensor"
	"github.com/trivet/trivet/ndarray"
)

// frame is one thread's stay in a library: a call, or a task of a parallel launch. TVM's C interface passes
// no context, so the services find the frame by the thread that they are called on.
type frame struct {
	library *library
	session *session
	ctx     context.Context
	team    *team // nil outside a parallel launch
	err     error // the last one raised
	served  bool  // the library has asked for more than to raise an error

	holdsThread bool // of the process's budget
}

var frames sync.Map // a thread's id to its *atomic.Pointer[frame]

func threadFrame() *atomic.Pointer[frame] {
	id := threadID()
	found, ok := frames.Load(id)
	if !ok {
		found, _ = frames.LoadOrStore(id, new(atomic.Pointer[frame]))
	}
	current, _ := found.(*atomic.Pointer[frame])
	return current
}

// insideCall reports whether a library is calling this goroutine.
func insideCall() bool {
	runtime.LockOSThread() // else the goroutine might move, and another's call take its thread
	defer runtime.UnlockOSThread()
	return threadFrame().Load() != nil
}

// run calls native code that returns a status, and turns a failure into the error that it raised.
func (f *frame) run(function uintptr, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	current := threadFrame()
	defer current.Store(current.Swap(f))

	f.err = nil
	status := int32(dl.Call(function, args...))
	if status == 0 {
		return nil
	}
	if f.err == nil {
		return fmt.Errorf("the library failed with status %d and no message", status)
	}
	return f.err
}

// serve does a service for the calling thread's frame and returns its status for C.
func serve(service func(*frame) error) (status int32) {
	const failed = -1
	f := threadFrame().Load()
	if f == nil {
		return failed // a thread that the library started itself
	}
	// A panic must not unwind through the library's frames, or end the process from a worker.
	defer func() {
		if cause := recover(); cause != nil {
			f.err, status = fmt.Errorf("panic: %v", cause), failed
		}
	}()
	f.served = true
	if err := service(f); err != nil {
		f.err = err
		return failed
	}
	return 0
}

// raise records the error of the calling thread's frame.
func raise(message string) {
	if f := threadFrame().Load(); f != nil {
		f.err = errors.New(message)
	}
}

// device returns what the library means by d. It cannot tell the emulator from an AMD GPU; the call can.
func (f *frame) device(d dltensor.Device) (ndarray.Device, error) {
	device, err := d.Device()
	emulated := ndarray.Device{Kind: ndarray.ROCmEmulator, ID: device.ID}
	if device.Kind == ndarray.ROCm && ndarray.StreamFrom(f.ctx, emulated) != nil {
		return emulated, nil
	}
	return device, err
}

// useDevice directs the frame's GPU work to a stream of device: the caller's, or else the session's.
func (f *frame) useDevice(device ndarray.Device) error {
	if device.Kind == ndarray.CPU || ndarray.StreamFrom(f.ctx, device) != nil {
		return nil
	}
	stream, err := f.session.stream(device)
	if err == nil {
		f.ctx = ndarray.WithStream(f.ctx, stream)
	}
	return err
}
