package plan

import (
	"fmt"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
)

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
