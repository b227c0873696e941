package gpudevice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/trivet/trivet/internal/lifetime"
	"github.com/trivet/trivet/ndarray"
)

// Stream is a queue of work on a GPU, which runs in order. It is safe for concurrent use.
type Stream struct {
	*streamResources
	guard   lifetime.Guard
	cleanup runtime.Cleanup
}

// streamResources is what is left to free of a stream that was dropped.
type streamResources struct {
	device  *Device
	handle  StreamHandle
	staging staging

	mutex    sync.Mutex
	status   Pinned
	attached map[any]io.Closer
}

var errStreamClosed = errors.New("stream is closed")

// NewStream returns a stream that waits for no other.
func (d *Device) NewStream() (*Stream, error) {
	handle, err := create(d, func() (StreamHandle, error) {
		handle, err := d.context.NewStream()
		if err == nil {
			d.streams[handle] = true
		}
		return handle, err
	})
	if err != nil {
		return nil, fmt.Errorf("create a stream on %v: %w", d.id, err)
	}
	s := d.wrapStream(handle)
	s.cleanup = runtime.AddCleanup(s, func(r *streamResources) { _ = r.free() }, s.streamResources)
	return s, nil
}

func (d *Device) wrapStream(handle StreamHandle) *Stream {
	return &Stream{streamResources: &streamResources{device: d, handle: handle, attached: map[any]io.Closer{}}}
}

// Device returns where the stream's work runs.
func (s *Stream) Device() ndarray.Device { return s.device.id }

// Handle returns the driver's own stream, a hipStream_t or a CUstream, which is valid until Close. Vulkan has none, and
// gives a number that only this package knows.
func (s *Stream) Handle() uintptr { return uintptr(s.handle) }

// Do is [Device.Do] that also keeps the stream open.
func (s *Stream) Do(call func() error) error {
	if !s.guard.Enter() {
		return errStreamClosed
	}
	defer s.guard.Leave()
	return s.device.Do(call)
}

// Synchronize waits for all that was queued, and returns any fault that it met.
func (s *Stream) Synchronize() error { return s.Do(s.wait) }

// Time returns how long the work that queue puts on the stream takes, by the device's own clock.
func (s *Stream) Time(queue func() error) (elapsed time.Duration, err error) {
	timer, ok := s.device.context.(Timer)
	if !ok {
		return 0, fmt.Errorf("%v gives no timings, since they would say nothing of real hardware: %w", s.Device(), errors.ErrUnsupported)
	}
	err = s.Do(func() (err error) {
		var start, stop EventHandle
		for _, event := range []*EventHandle{&start, &stop} {
			if *event, err = timer.NewEvent(); err != nil {
				return err
			}
			defer func() { err = cmp.Or(err, timer.DestroyEvent(*event)) }()
		}
		if err := timer.Record(start, s.handle); err != nil {
			return err
		}
		if err := queue(); err != nil {
			return err
		}
		if err := timer.Record(stop, s.handle); err != nil {
			return err
		}
		elapsed, err = timer.Elapsed(start, stop)
		return err
	})
	return elapsed, err
}

// Status returns the stream's status word, and its address for kernels. It is in host memory, so
// reading it after Synchronize takes no copy.
func (s *Stream) Status() (word *int32, address uintptr, err error) {
	if !s.guard.Enter() {
		return nil, 0, errStreamClosed
	}
	defer s.guard.Leave()
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.status.Bytes == nil {
		if s.status, err = s.device.allocPinned(int(unsafe.Sizeof(*word))); err != nil {
			return nil, 0, err
		}
		clear(s.status.Bytes)
	}
	return (*int32)(unsafe.Pointer(&s.status.Bytes[0])), uintptr(s.status.Address), nil
}

// Attach returns what the stream keeps under key, such as a library's handle, and makes it the first time.
// Call it inside Do or Queue. It is closed, with the device current, just before the stream is destroyed.
func (s *Stream) Attach(key any, create func() (io.Closer, error)) (io.Closer, error) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if value, ok := s.attached[key]; ok {
		return value, nil
	}
	value, err := create()
	if err == nil {
		s.attached[key] = value
	}
	return value, err
}

// Close waits for the stream's work and frees it.
func (s *Stream) Close() error {
	return s.guard.Close(func() error {
		s.cleanup.Stop()
		return s.free()
	})
}

func (r *streamResources) free() error {
	d := r.device
	err := d.Do(func() error {
		err := r.wait()
		for _, value := range r.attached {
			err = errors.Join(err, value.Close())
		}
		return err
	})
	return errors.Join(err, d.Alone(func() error {
		delete(d.streams, r.handle)
		err := d.context.DestroyStream(r.handle)
		if r.status.Bytes != nil {
			err = errors.Join(err, d.context.FreePinned(r.status))
		}
		if awaiter, ok := d.context.(Awaiter); ok {
			for _, event := range r.staging.events {
				err = errors.Join(err, awaiter.DestroyEvent(event))
			}
		}
		for _, block := range r.staging.blocks {
			err = errors.Join(err, d.context.FreePinned(block.Pinned))
		}
		return err
	}))
}

// Queue runs call inside Do, with the stream that ctx carries for the device, and does not wait for
// the work. If ctx carries none, Queue lends a stream, and returns once that is idle.
func (d *Device) Queue(ctx context.Context, call func(*Stream) error) error {
	return d.queue(ctx, false, call)
}

func (d *Device) queue(ctx context.Context, wait bool, call func(*Stream) error) error {
	var stream *Stream
	switch carried := ndarray.StreamFrom(ctx, d.id).(type) {
	case *Stream:
		stream = carried
	case nil:
		spare, err := d.spare.Get(ctx)
		if err != nil {
			return err
		}
		defer d.spare.Put(spare)
		stream, wait = spare, true
	default:
		stream = d.foreignStream(StreamHandle(carried.Handle()))
	}
	return stream.Do(func() error {
		err := call(stream)
		if wait {
			return cmp.Or(err, stream.wait())
		}
		return err
	})
}

// foreignStream wraps a stream that the caller got from another library. The wrapper is never closed.
func (d *Device) foreignStream(handle StreamHandle) *Stream {
	found, ok := d.foreign.Load(handle)
	if !ok {
		found, _ = d.foreign.LoadOrStore(handle, d.wrapStream(handle))
	}
	stream, _ := found.(*Stream)
	return stream
}
