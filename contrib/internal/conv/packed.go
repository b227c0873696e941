package conv

import (
	"context"
	"errors"
	"fmt"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
)

// The functions' names, after the library's prefix.
const (
	setupName   = ".conv2d.setup"
	forwardName = ".conv2d.forward"
)

// Both functions start with eight integers: mode, data type, then padding, stride and dilation as pairs.
const windowArgs = 8

func (l *Library) setup(ctx context.Context, args []packed.Value) (packed.Value, error) {
	var ints [windowArgs + 9]int // then x's sizes, w's sizes and the group count
	var shape [1]*ndarray.NDArray
	if err := l.unpack(setupName, args, ints[:], shape[:]); err != nil {
		return packed.Value{}, err
	}
	algorithm, err := l.setUp(ctx, ints[:], shape[0])
	if err != nil {
		return packed.Value{}, fmt.Errorf("call %s: %w", l.Prefix+setupName, err)
	}
	return packed.Int(int64(algorithm)), nil
}

func (l *Library) forward(ctx context.Context, args []packed.Value) (packed.Value, error) {
	var ints [windowArgs + 1]int // then the algorithm
	var arrays [3]*ndarray.NDArray
	if err := l.unpack(forwardName, args, ints[:], arrays[:]); err != nil {
		return packed.Value{}, err
	}
	if err := l.convolve(ctx, ints[:], arrays); err != nil {
		return packed.Value{}, fmt.Errorf("call %s: %w", l.Prefix+forwardName, err)
	}
	return packed.Value{}, nil
}

// unpack reads integers, then arrays. The function's whole name is only put together for an error.
func (l *Library) unpack(name string, args []packed.Value, ints []int, arrays []*ndarray.NDArray) (err error) {
	if want := len(ints) + len(arrays); len(args) != want {
		return packed.CheckCount(l.Prefix+name, args, want)
	}
	for i, arg := range args {
		if i < len(ints) {
			ints[i], err = packed.As[int](arg)
		} else {
			arrays[i-len(ints)], err = packed.As[*ndarray.NDArray](arg)
		}
		if err != nil {
			return fmt.Errorf("call %s: argument %d: %w", l.Prefix+name, i, err)
		}
	}
	return nil
}

func parseWindow(ints []int) (window, ndarray.DType, error) {
	if ints[1] < 0 || ints[1] >= len(dtypes) {
		return window{}, 0, fmt.Errorf("data type is %d: want 0 (half) or 1 (float)", ints[1])
	}
	win, err := newWindow(ints[0], [2]int(ints[2:]), [2]int(ints[4:]), [2]int(ints[6:]))
	return win, dtypes[ints[1]], err
}

func (l *Library) setUp(ctx context.Context, ints []int, outputShape *ndarray.NDArray) (algorithm int, err error) {
	win, dtype, err := parseWindow(ints)
	if err != nil {
		return 0, err
	}
	x, w, groups := [4]int(ints[windowArgs:]), [4]int(ints[windowArgs+4:]), ints[windowArgs+8]
	if !win.transposed && groups > 1 && w[1] == x[1] {
		w[1] /= groups // TVM's callers give all the input channels here, not one group's
	}
	p, err := newProblem(win, dtype, groups, x, w)
	if err != nil {
		return 0, err
	}
	sizes, err := ndarray.Data[int32](outputShape)
	if err == nil && len(sizes) != len(p.y) {
		err = fmt.Errorf("it has %d elements, want %d", len(sizes), len(p.y))
	}
	if err != nil {
		return 0, fmt.Errorf("the array for the output's shape: %w", err)
	}
	for i, size := range p.y {
		sizes[i] = int32(size)
	}
	if device, ok := l.streamDevice(ctx); ok && p.x[0] > 0 {
		return l.rehearse(ctx, device, p)
	}
	return fastest, nil
}

// streamDevice returns the device of the library's kind that ctx carries a stream for.
func (l *Library) streamDevice(ctx context.Context) (ndarray.Device, bool) {
	devices, _ := gpudevice.Devices(l.Device) // with no driver, there is no stream either
	for id := range devices {
		if device := (ndarray.Device{Kind: l.Device, ID: id}); ndarray.StreamFrom(ctx, device) != nil {
			return device, true
		}
	}
	return ndarray.Device{}, false
}

// rehearse searches for the problem's algorithm, on arrays of its own.
func (l *Library) rehearse(ctx context.Context, device ndarray.Device, p problem) (int, error) {
	if err := l.Load(); err != nil {
		return 0, err
	}
	var addresses [3]uintptr
	for i, shape := range [...][4]int{p.x, p.w, p.y} {
		array, err := ndarray.NewOn(device, p.dtype, shape[:]...)
		if err != nil {
			return 0, err
		}
		defer array.Close()
		addresses[i] = array.Address()
	}
	algorithm, err := l.run(ctx, device, p, buffers{x: addresses[0], w: addresses[1], y: addresses[2]}, fastest)
	return algorithm, errors.Join(err, ndarray.StreamFrom(ctx, device).Synchronize())
}

func (l *Library) convolve(ctx context.Context, ints []int, arrays [3]*ndarray.NDArray) error {
	x, w, y := arrays[0], arrays[1], arrays[2]
	held := 0
	defer func() { // one defer in each turn of the loop would allocate
		for _, array := range arrays[:held] {
			array.Release()
		}
	}()
	for ; held < len(arrays); held++ {
		if err := arrays[held].Acquire(); err != nil {
			return fmt.Errorf("%s: %w", operandNames[held], err)
		}
	}
	p, err := problemOf(ints, arrays)
	if err != nil {
		return err
	}
	if err := l.Load(); err != nil {
		return err
	}
	device := x.Device()
	switch {
	case device.Kind != l.Device || w.Device() != device || y.Device() != device:
		return fmt.Errorf("x is on %v, w on %v and y on %v: %s needs them on one %v device",
			device, w.Device(), y.Device(), l.Name, l.Device)
	case y.Overlaps(x) || y.Overlaps(w):
		return errors.New("y shares memory with x or w")
	case y.Len() == 0:
		return nil
	}
	_, err = l.run(ctx, device, p, buffers{x: x.Address(), w: w.Address(), y: y.Address()}, ints[windowArgs])
	return err
}

// problemOf reads forward's arguments. They do not include the group count, so it comes from the shapes.
func problemOf(ints []int, arrays [3]*ndarray.NDArray) (problem, error) {
	win, dtype, err := parseWindow(ints)
	if err != nil {
		return problem{}, err
	}
	if err := checkDTypes(dtype, arrays[0].DType(), arrays[1].DType(), arrays[2].DType()); err != nil {
		return problem{}, err
	}
	var shapes [3][4]int
	for i, array := range arrays {
		if array.Rank() != 4 {
			return problem{}, fmt.Errorf("%s has shape %v: want four axes", operandNames[i], array.Shape())
		}
		shapes[i] = [4]int{array.Dim(0), array.Dim(1), array.Dim(2), array.Dim(3)}
	}
	x, w, y := shapes[0], shapes[1], shapes[2]
	grouped := 0 // the operand whose channels w's second axis divides
	if win.transposed {
		grouped = 2
	}
	channels := shapes[grouped][1]
	if w[1] == 0 || channels%w[1] != 0 {
		return problem{}, fmt.Errorf("%s's %d channels do not divide into groups of %d, w's second size",
			operandNames[grouped], channels, w[1])
	}
	p, err := newProblem(win, dtype, channels/w[1], x, w)
	if err == nil && p.y != y {
		err = fmt.Errorf("y has shape %v, want %v", y, p.y)
	}
	return p, err
}
