package plan

import (
	"errors"
	"fmt"
	"runtime"
	"slices"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/threads"
	"github.com/trivet/trivet/ndarray"
)

// maxSchedules bounds the sets of sizes that a lane remembers.
const maxSchedules = 64

// lane is what one run at a time needs: a stream, scratch memory, and the schedules of recent sizes.
type lane struct {
	*Function
	stream    launch.Stream
	status    *int32
	scratch   *ndarray.NDArray
	staging   *ndarray.NDArray // on a GPU, the copies of the arguments that are staged
	schedules []*schedule      // the most recent first
	flow      *flow            // nil unless the function has one

	// The rest belongs to the current run.
	schedule  *schedule
	symbols   []int64
	needless  []int              // the steps that would copy an input to itself
	args      []*ndarray.NDArray // those acquired so far; nil for an output that is made late
	bases     []uintptr
	spans     []span
	pinner    runtime.Pinner
	cancelled chan struct{}
	cancel    func()
}

// gpuLanes is enough for one run's copies to overlap the kernels of others. Each holds an OS thread while it waits.
const gpuLanes = 4

func maxLanes(device ndarray.Device) int {
	if device.Kind == ndarray.CPU {
		return threads.Limit()
	}
	return gpuLanes
}

func (f *Function) newLane() (*lane, error) {
	stream, err := launch.NewStream(f.device)
	if err != nil {
		return nil, err
	}
	l := &lane{
		Function: f, stream: stream, symbols: make([]int64, len(f.places)),
		bases: make([]uintptr, launch.BaseParams+len(f.params)), cancelled: make(chan struct{}, 1),
	}
	l.cancel = l.interrupt
	if l.status, l.bases[launch.BaseStatus], err = stream.Status(); err != nil {
		return nil, errors.Join(err, stream.Close())
	}
	if f.code.Flow != nil {
		l.flow = newFlow(l)
	}
	return l, nil
}

// findSchedule checks the inputs' extents, and sets the schedule for the symbols' values.
func (l *lane) findSchedule() (err error) {
	known := slices.IndexFunc(l.schedules, func(s *schedule) bool {
		return slices.Equal(s.symbols, l.symbols) && slices.Equal(s.needless, l.needless)
	})
	var sizes []int64
	if known >= 0 {
		sizes = l.schedules[known].sizes
	} else if sizes, err = l.code.Evaluate(l.symbols); err != nil {
		return fmt.Errorf("%w%s", err, l.given(l.symbols))
	}
	for i, input := range l.args {
		if err := l.checkExtents(i, input, sizes); err != nil {
			return err
		}
	}
	if known < 0 {
		if err := l.checkGuards(l.symbols, sizes); err != nil {
			return err
		}
		fresh, err := l.newSchedule(slices.Clone(l.symbols), sizes, slices.Clone(l.needless))
		if err != nil {
			return err
		}
		known = min(len(l.schedules), maxSchedules-1)
		evicted := slices.Clone(l.schedules[known:])
		l.schedules = append(l.schedules[:known], fresh)
		if err := closeSchedules(evicted); err != nil {
			return err
		}
	}
	l.schedule = l.schedules[known]
	copy(l.schedules[1:], l.schedules[:known])
	l.schedules[0] = l.schedule
	return nil
}

// reserve makes memory hold at least size bytes. It grows by more than it must, so that a series of
// ever longer inputs does not allocate at each run.
func (l *lane) reserve(memory **ndarray.NDArray, size int) error {
	old, roomy := *memory, size
	if old != nil {
		if old.ByteSize() > size {
			return nil
		}
		*memory, roomy = nil, max(size, old.ByteSize()/4*5)
		if err := old.Close(); err != nil {
			return err
		}
	}
	grown, err := allocate(l.device, roomy)
	if err != nil { // perhaps there is room without the spare, or what idle lanes hold
		if err := l.closeIdleLanes(); err != nil {
			return err
		}
		grown, err = allocate(l.device, size)
	}
	*memory = grown
	return err
}

func (l *lane) close() error {
	return errors.Join(l.stream.Close(), closeSchedules(l.schedules), l.flow.close(), l.scratch.Close(), l.staging.Close())
}

func (f *Function) closeIdleLanes() (err error) {
	for l, found := f.lanes.TakeIdle(); found; l, found = f.lanes.TakeIdle() {
		err = errors.Join(err, l.close())
	}
	return err
}
