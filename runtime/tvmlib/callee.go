package tvmlib

import (
	"fmt"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/dltensor"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
)

// setDevice is what GPU host code calls before its kernels. It changes the frame, so it is not in the registry.
const setDevice = "__tvm_set_device"

// callee is a function that the library calls by name.
type callee struct {
	name     string
	imported packed.Func // nil for the registry's, which is found at each call so that Override takes effect
}

// calleeTable holds what the library has looked up. It caches each handle, a position from 1, for good.
type calleeTable struct {
	mutex   sync.RWMutex
	callees []callee
	// initMutex is held while the library fills a handle's slot.
	initMutex sync.Mutex
}

// lookup searches the library's imports depth first, then the registry.
func (l *library) lookup(name string) (handle uintptr, err error) {
	t := &l.callees
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if known := slices.IndexFunc(t.callees, func(c callee) bool { return c.name == name }); known >= 0 {
		return uintptr(known + 1), nil
	}
	found := callee{name: name}
	for _, module := range l.module.Tree()[1:] {
		if slices.Contains(module.FuncNames(), name) {
			if found.imported, err = module.Func(name); err != nil {
				return 0, err
			}
			break
		}
	}
	if found.imported == nil && name != setDevice {
		if _, err := registry.Get(name); err != nil {
			return 0, err
		}
	}
	t.callees = append(t.callees, found)
	return uintptr(len(t.callees)), nil
}

func (t *calleeTable) get(handle uintptr) (callee, error) {
	t.mutex.RLock()
	defer t.mutex.RUnlock()
	if handle-1 >= uintptr(len(t.callees)) {
		return callee{}, fmt.Errorf("the library called %#x, which is not a function that it looked up", handle)
	}
	return t.callees[handle-1], nil
}

// callOut makes a call for the library.
func (f *frame) callOut(handle uintptr, cells []cell) (cell, error) {
	c, err := f.library.callees.get(handle)
	if err != nil {
		return cell{}, err
	}
	args := make([]packed.Value, len(cells))
	// A function that keeps an array then gets an error from it, not memory that has been reused.
	defer closeArrays(args)
	for i := range cells {
		if args[i], err = f.decode(cells[i]); err != nil {
			return cell{}, fmt.Errorf("call %s: argument %d: %w", c.name, i, err)
		}
	}
	result, err := f.dispatch(c, args)
	if err != nil {
		return cell{}, fmt.Errorf("in %s: %w", c.name, err)
	}
	returned, err := f.library.abi.encodeScalar(result)
	if err != nil {
		err = fmt.Errorf("the result of %s: %w", c.name, err)
	}
	return returned, err
}

func closeArrays(values []packed.Value) {
	for _, v := range values {
		if array, ok := v.Any().(*ndarray.NDArray); ok {
			_ = array.Close() // a view frees nothing, so it cannot fail
		}
	}
}

func (f *frame) dispatch(c callee, args []packed.Value) (result packed.Value, err error) {
	if err := f.ctx.Err(); err != nil {
		return result, err
	}
	if c.name == setDevice {
		return result, f.setDevice(args)
	}
	if c.imported != nil {
		return c.imported(f.ctx, args)
	}
	function, err := registry.Get(c.name)
	if err != nil {
		return result, err
	}
	f.withoutThread(func() { result, err = function(f.ctx, args) })
	return result, err
}

func (f *frame) setDevice(args []packed.Value) error {
	deviceType, err := packed.Arg[int32](setDevice, args, 0)
	if err != nil {
		return err
	}
	id, err := packed.Arg[int32](setDevice, args, 1)
	if err != nil {
		return err
	}
	device, err := f.device(dltensor.Device{Type: deviceType, ID: id})
	if err != nil {
		return err
	}
	return f.useDevice(device)
}
