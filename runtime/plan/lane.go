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

// bind checks a run's arguments, makes the outputs that are missing, and finds every address.
func (l *lane) bind(inputs, outputs []*ndarray.NDArray) error {
	for i, input := range inputs {
		if err := l.acquire(i, input); err != nil {
			return err
		}
	}
	for i, place := range l.places {
		if place.Input >= 0 {
			l.symbols[i] = int64(inputs[place.Input].Dim(place.Axis))
		}
	}
	l.findNeedless(inputs, outputs)
	if err := l.findSchedule(); err != nil {
		return err
	}
	for _, output := range outputs {
		if output == nil && l.isMadeLate(len(l.args)) {
			l.args = append(l.args, nil)
		} else if err := l.bindOutput(len(l.args), output); err != nil {
			return err
		}
	}
	if err := l.checkOverlaps(); err != nil {
		return err
	}
	if err := l.reserve(&l.scratch, l.schedule.scratch); err != nil {
		return fmt.Errorf("scratch memory%s: %w", l.given(l.symbols), err)
	}
	l.bases[launch.BaseScratch] = l.scratch.Address()
	return l.locateArgs()
}

func (l *lane) acquire(position int, a *ndarray.NDArray) error {
	if err := l.checkType(position, a); err != nil {
		return err
	}
	if err := a.Acquire(); err != nil {
		return fmt.Errorf("%s: %w", l.label(position), err)
	}
	l.args = append(l.args, a)
	return nil
}

// isMadeLate reports whether a missing output is made while a GPU runs, since clearing a large one takes about as long.
func (l *lane) isMadeLate(position int) bool {
	const large = 256 << 10
	return l.device.Kind != ndarray.CPU && l.bytesOf(position) >= large
}

// bytesOf returns the size of an argument, or 0 if it is too large for any.
func (l *lane) bytesOf(position int) int {
	bytes, _ := byteCount(int64(l.params[position].DType.Size()), l.params[position].Shape, l.schedule.sizes)
	return bytes
}

func (l *lane) newOutput(position int) (*ndarray.NDArray, error) {
	param := l.params[position]
	output, err := ndarray.New(param.DType, extents(param.Shape, l.schedule.sizes)...)
	if err != nil {
		return nil, fmt.Errorf("%s%s: %w", l.label(position), l.given(l.symbols), err)
	}
	return output, nil
}

func (l *lane) bindOutput(position int, output *ndarray.NDArray) (err error) {
	if output == nil {
		if output, err = l.newOutput(position); err != nil {
			return err
		}
		return l.acquire(position, output)
	}
	if err := l.acquire(position, output); err != nil {
		return err
	}
	return l.checkExtents(position, output, l.schedule.sizes)
}

// findNeedless notes the copies that outputs in place save. Arguments that are staged have a copy each.
func (l *lane) findNeedless(inputs, outputs []*ndarray.NDArray) {
	l.needless = l.needless[:0]
	for _, u := range l.code.Updates {
		if in, out := inputs[u.Input], outputs[u.Output]; out != nil && out.Overlaps(in) && !l.isStaged(in) {
			l.needless = append(l.needless, u.Copy)
		}
	}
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

// isStaged reports whether kernels get a copy of an argument: it is on the CPU and they are not, or it is a view
// that is not aligned as a GPU's wide loads need.
func (l *lane) isStaged(a *ndarray.NDArray) bool {
	const gpuAlignment = 16
	return a == nil || a.Device() != l.device || l.device.Kind != ndarray.CPU && a.Address()%gpuAlignment != 0
}

// stagingOffset returns where an argument's copy is in the staging memory.
func (l *lane) stagingOffset(position int) int {
	return int(l.bases[launch.BaseParams+position] - l.staging.Address())
}

func (l *lane) locateArgs() error {
	staged := 0
	for i, a := range l.args {
		if l.isStaged(a) {
			staged += align(l.bytesOf(i))
		}
	}
	if staged > 0 {
		if err := l.reserve(&l.staging, staged); err != nil {
			return fmt.Errorf("device memory for the arguments: %w", err)
		}
	}
	offset := 0
	for i, a := range l.args {
		base := &l.bases[launch.BaseParams+i]
		switch {
		case a != nil && a.Len() == 0:
			*base = l.scratch.Address()
		case l.isStaged(a):
			*base = l.staging.Address() + uintptr(offset)
			offset += align(l.bytesOf(i))
		default:
			*base = a.Address()
		}
		if a != nil && a.Device().Kind == ndarray.CPU && a.Len() > 0 {
			data, err := a.Bytes()
			if err != nil {
				return fmt.Errorf("%s: %w", l.label(i), err)
			}
			l.pinner.Pin(&data[0])
		}
	}
	return nil
}

func (l *lane) unbind() {
	l.pinner.Unpin()
	for _, a := range l.args {
		if a != nil {
			a.Release()
		}
	}
	clear(l.args)
	l.args, l.schedule = l.args[:0], nil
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
