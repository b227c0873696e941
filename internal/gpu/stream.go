package gpu

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/trivet/trivet/internal/lifetime"
	"github.com/trivet/trivet/ndarray"
)

// Stream is a queue of work on a GPU, which runs in order. It is safe for concurrent use.
type Stream struct {
	device  *Device
	handle  StreamHandle
	guard   lifetime.Guard
	cleanup runtime.Cleanup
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
	s := &Stream{device: d, handle: handle}
	s.cleanup = runtime.AddCleanup(s, func(handle StreamHandle) { _ = d.destroyStream(handle) }, handle)
	return s, nil
}

func (d *Device) destroyStream(handle StreamHandle) error {
	return d.alone(func() error {
		delete(d.streams, handle)
		return errors.Join(d.context.Synchronize(handle), d.context.DestroyStream(handle))
	})
}

// Device returns where the stream's work runs.
func (s *Stream) Device() ndarray.Device { return s.device.id }

// Handle returns the driver's own stream, a hipStream_t or a CUstream, which is valid until Close.
func (s *Stream) Handle() uintptr { return uintptr(s.handle) }

// Do runs call on a thread where the stream's device is current, and keeps the stream open meanwhile.
// It is the way to hand the stream to a vendor's library.
func (s *Stream) Do(call func() error) error {
	if !s.guard.Enter() {
		return errStreamClosed
	}
	defer s.guard.Leave()
	return s.device.Do(call)
}

// Synchronize waits for all that was queued, and returns any fault that it met.
func (s *Stream) Synchronize() error {
	return s.Do(func() error { return s.device.context.Synchronize(s.handle) })
}

// Time returns how long the work that queue puts on the stream takes, by the device's own clock.
func (s *Stream) Time(queue func() error) (elapsed time.Duration, err error) {
	err = s.Do(func() error {
		laps, err := s.device.stopwatch(s.handle, 1, func(int) error { return queue() })
		if err == nil {
			elapsed = laps[0]
		}
		return err
	})
	return elapsed, err
}

// Close waits for the stream's work and frees it.
func (s *Stream) Close() error {
	return s.guard.Close(func() error {
		s.cleanup.Stop()
		return s.device.destroyStream(s.handle)
	})
}

// Queue runs call with the device current, on the stream that ctx carries for it, and does not wait
// for the work. If ctx carries none, Queue lends a stream, and returns once that is idle.
func (d *Device) Queue(ctx context.Context, call func(StreamHandle) error) error {
	return d.queue(ctx, false, call)
}

func (d *Device) queue(ctx context.Context, wait bool, call func(StreamHandle) error) error {
	stream := ndarray.StreamFrom(ctx, d.id)
	if stream == nil {
		spare, err := d.spare.get(ctx)
		if err != nil {
			return err
		}
		defer d.spare.put(spare)
		stream, wait = spare, true
	}
	handle := StreamHandle(stream.Handle())
	run := func() error {
		err := call(handle)
		if wait {
			return firstError(err, d.context.Synchronize(handle))
		}
		return err
	}
	if ours, ok := stream.(*Stream); ok {
		return ours.Do(run)
	}
	return d.Do(run)
}

// firstError is for a step that must follow even a failure, and would only repeat it.
func firstError(err, next error) error {
	if err != nil {
		return err
	}
	return next
}

// stopwatch queues laps one after another with an event between each two, and returns their times.
// The device is current.
func (d *Device) stopwatch(stream StreamHandle, laps int, queue func(lap int) error) (times []time.Duration, err error) {
	timer, ok := d.context.(Timer)
	if !ok {
		return nil, fmt.Errorf("%v gives no timings, since they would say nothing of real hardware: %w", d.id, errors.ErrUnsupported)
	}
	events := make([]EventHandle, 0, laps+1)
	defer func() {
		for _, event := range events {
			err = firstError(err, timer.DestroyEvent(event))
		}
	}()
	for range laps + 1 {
		event, err := timer.NewEvent()
		if err != nil {
			return nil, err
		}
		events = append(events, event)
	}
	err = timer.Record(events[0], stream)
	for lap := 0; lap < laps && err == nil; lap++ {
		if err = queue(lap); err == nil {
			err = timer.Record(events[lap+1], stream)
		}
	}
	times = make([]time.Duration, laps)
	for lap := 0; lap < laps && err == nil; lap++ {
		times[lap], err = timer.Elapsed(events[lap], events[lap+1])
	}
	return times, err
}
