package vulkan

import (
	"cmp"
	"math"
	"sync"
	"time"
	"unsafe"

	"github.com/trivet/trivet/internal/gpudevice"
)

const (
	// commandsPerSubmission is how many are gathered before the device is given them, unless someone waits sooner.
	commandsPerSubmission = 64
	// maxUnfinished bounds the recordings of a stream that nobody waits for, and the buffers of a submission.
	maxUnfinished = 256
	// spinTime is how long a wait polls before it sleeps. Waking takes as long as a small model runs.
	spinTime = 2 * time.Millisecond
)

// stream gathers commands, and submits them together: a submission costs as much as many launches.
type stream struct {
	device *device
	mutex  sync.Mutex

	open      *recording
	capturing bool      // open is to be a graph
	timing    bool      // submissions are put off, so that the host's delays fall outside the time
	ready     []uintptr // command buffers that are ended but not submitted
	spent     []*recording
	spare     []*recording

	semaphore          uintptr // counts the submissions that have ended
	submitted, reached uint64
	failure            error // since the last Synchronize
}

func (d *device) NewStream() (gpudevice.StreamHandle, error) {
	timeline := semaphoreTypeCreateInfo{sType: typeSemaphoreType, semaphoreType: semaphoreTimeline}
	semaphore, err := create(d, &d.api.createSemaphore, &semaphoreCreateInfo{sType: typeSemaphore, pNext: unsafe.Pointer(&timeline)})
	if err != nil {
		return 0, err
	}
	return d.streams.add(&stream{device: d, semaphore: semaphore}), nil
}

// with calls use with a stream locked.
func (d *device) with(handle gpudevice.StreamHandle, use func(*stream) error) error {
	s, err := d.streams.get(handle)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return d.driver.validated(use(s))
}

func (d *device) Synchronize(handle gpudevice.StreamHandle) error {
	return d.with(handle, func(s *stream) (err error) {
		s.drain()
		err, s.failure = s.failure, nil
		return err
	})
}

func (d *device) DestroyStream(handle gpudevice.StreamHandle) error {
	return d.with(handle, func(s *stream) error {
		s.drain()
		for _, r := range s.spare {
			r.destroy()
		}
		d.destroy(&d.api.destroySemaphore, s.semaphore)
		_, err := d.streams.remove(handle)
		return err
	})
}

func (s *stream) fail(err error) bool {
	s.failure = cmp.Or(s.failure, err)
	return err != nil
}

// record adds commands to the stream.
func (s *stream) record(commands func(*recording) error) error {
	if s.open == nil {
		if err := s.begin(submitOnce); err != nil {
			return err
		}
	}
	err := commands(s.open)
	if !s.capturing && s.open.commands >= commandsPerSubmission {
		s.advance()
	}
	return err
}

func (s *stream) begin(usage uint32) (err error) {
	var r *recording
	if last := len(s.spare) - 1; last >= 0 {
		r, s.spare = s.spare[last], s.spare[:last]
	} else if r, err = s.device.newRecording(); err != nil {
		return err
	}
	if err := r.begin(usage); err != nil {
		r.destroy()
		return err
	}
	s.open = r
	return nil
}

func (s *stream) end() {
	if r := s.open; r != nil && !s.capturing {
		s.open, s.spent = nil, append(s.spent, r)
		if !s.fail(r.end()) {
			s.ready = append(s.ready, r.buffer)
		}
	}
}

// advance starts the device on what has been gathered.
func (s *stream) advance() {
	s.end()
	switch {
	case len(s.spent) >= maxUnfinished:
		s.drain()
	case !s.timing || len(s.ready) >= maxUnfinished:
		s.submit()
	}
}

func (s *stream) submit() {
	if s.end(); len(s.ready) == 0 {
		return
	}
	d, count := s.device, s.submitted+1
	info := submitInfo{
		sType: typeSubmitInfo, commandBufferCount: uint32(len(s.ready)), pCommandBuffers: &s.ready[0],
		signalSemaphoreCount: 1, pSignalSemaphores: &s.semaphore,
		pNext: unsafe.Pointer(&timelineSemaphoreSubmitInfo{
			sType: typeTimelineSemaphoreSubmitInfo, signalSemaphoreValueCount: 1, pSignalSemaphoreValues: &count,
		}),
	}
	d.queueMutex.Lock()
	defer d.queueMutex.Unlock()
	if !s.fail(d.api.submit.Call(d.queue, 1, uintptr(unsafe.Pointer(&info)), 0)) {
		s.submitted = count
	}
	s.ready = s.ready[:0]
}

// await waits until count submissions have ended, or the device is lost.
func (s *stream) await(count uint64) {
	d := s.device
	for start := time.Now(); s.reached < count; {
		if d.isSoftware() || time.Since(start) > spinTime {
			info := semaphoreWaitInfo{sType: typeSemaphoreWaitInfo, semaphoreCount: 1, pSemaphores: &s.semaphore, pValues: &count}
			if s.fail(d.api.waitSemaphores.Call(d.handle, uintptr(unsafe.Pointer(&info)), math.MaxUint)) {
				return
			}
		}
		if s.fail(d.api.semaphoreValue.Call(d.handle, s.semaphore, uintptr(unsafe.Pointer(&s.reached)))) {
			return
		}
		if s.reached > s.submitted { // a driver may end every wait on a lost device this way, and report success
			s.reached = 0
			s.fail(status(statusDeviceLost))
			return
		}
	}
}

// drain runs all that was gathered, and waits for it.
func (s *stream) drain() {
	const maxSpare = 8
	s.submit()
	s.await(s.submitted)
	for _, r := range s.spent {
		if len(s.spare) < maxSpare && r.reset() == nil {
			s.spare = append(s.spare, r)
		} else {
			r.destroy()
		}
	}
	s.spent, s.timing = s.spent[:0], false
}
