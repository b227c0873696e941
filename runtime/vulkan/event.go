package vulkan

import (
	"errors"
	"fmt"
	"time"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
)

// event is a timestamp.
type event struct {
	queries uintptr
	stream  gpudevice.StreamHandle // that it was recorded on
}

func (d *device) NewEvent() (gpudevice.EventHandle, error) {
	if d.timestampBits == 0 {
		return 0, fmt.Errorf("the device's queue has no timestamps: %w", errors.ErrUnsupported)
	}
	queries, err := create(d, &d.api.createQueries, &queryPoolCreateInfo{sType: typeQueryPool, queryType: queryTimestamp, queryCount: 1})
	if err != nil {
		return 0, err
	}
	return d.events.add(&event{queries: queries}), nil
}

func (d *device) Record(handle gpudevice.EventHandle, on gpudevice.StreamHandle) error {
	e, err := d.events.get(handle)
	if err != nil {
		return err
	}
	return d.with(on, func(s *stream) error {
		e.stream, s.timing = on, true
		return s.record(func(r *recording) error {
			d.api.resetQueries.Status(r.buffer, e.queries, 0, 1)
			d.api.writeTimestamp.Status(r.buffer, stageLast, e.queries, 0)
			return nil
		})
	})
}

// settle waits for an event that was recorded.
func (d *device) settle(e *event) error {
	return d.with(e.stream, func(s *stream) error {
		s.drain()
		return s.failure
	})
}

func (d *device) Elapsed(start, stop gpudevice.EventHandle) (time.Duration, error) {
	var ticks [2]uint64
	for i, handle := range []gpudevice.EventHandle{start, stop} {
		e, err := d.events.get(handle)
		if err == nil {
			err = d.settle(e)
		}
		if err == nil {
			const size = unsafe.Sizeof(ticks[i])
			err = d.api.queryResults.Call(d.handle, e.queries, 0, 1, size, uintptr(unsafe.Pointer(&ticks[i])), size, result64|resultWait)
		}
		if err != nil {
			return 0, err
		}
	}
	passed := (ticks[1] - ticks[0]) & (1<<d.timestampBits - 1) // the clock may have wrapped
	return time.Duration(float64(passed) * float64(d.limits().timestampPeriod)), nil
}

func (d *device) DestroyEvent(handle gpudevice.EventHandle) error {
	e, err := d.events.remove(handle)
	if err != nil {
		return err
	}
	if e.stream != 0 {
		err = d.settle(e)
	}
	d.destroy(&d.api.destroyQueries, e.queries)
	return err
}
