package emulator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/gpudevice"
)

// device is a gpudevice.Context that finishes all work before it returns, so its streams are always idle.
type device struct {
	machine *machine.Machine
	handles atomic.Uintptr // the last one given out

	mutex   sync.RWMutex
	modules map[gpudevice.CodeHandle]*module
	kernels map[gpudevice.KernelHandle]*machine.Kernel
}

type module struct {
	*machine.Module
	kernels []gpudevice.KernelHandle
}

var errNotLoaded = errors.New("the code is not loaded on this device")

func (*device) Enter() (uintptr, error) { return 0, nil }
func (*device) Leave(uintptr)           {}

func (d *device) NewStream() (gpudevice.StreamHandle, error) {
	return gpudevice.StreamHandle(d.handles.Add(1)), nil
}
func (*device) Synchronize(gpudevice.StreamHandle) error   { return nil }
func (*device) DestroyStream(gpudevice.StreamHandle) error { return nil }

func (d *device) Alloc(size int) (gpudevice.Pointer, error) {
	address, err := d.machine.Alloc(size)
	if err != nil {
		return 0, fmt.Errorf("%w: the emulator has %d bytes", gpudevice.ErrOutOfMemory, int64(machine.MemorySize))
	}
	return gpudevice.Pointer(address), nil
}

func (d *device) Free(address gpudevice.Pointer) error { return d.machine.Free(uint64(address)) }

func (d *device) AllocPinned(size int) (gpudevice.Pinned, error) {
	address, err := d.Alloc(size)
	if err != nil {
		return gpudevice.Pinned{}, err
	}
	data, err := d.machine.Bytes(uint64(address), size)
	return gpudevice.Pinned{Bytes: data, Address: address}, err
}

func (d *device) FreePinned(pinned gpudevice.Pinned) error { return d.Free(pinned.Address) }

func (d *device) Upload(dst gpudevice.Pointer, src []byte, _ gpudevice.StreamHandle) error {
	data, err := d.machine.Bytes(uint64(dst), len(src))
	copy(data, src)
	return err
}

func (d *device) Download(dst []byte, src gpudevice.Pointer, _ gpudevice.StreamHandle) error {
	data, err := d.machine.Bytes(uint64(src), len(dst))
	copy(dst, data)
	return err
}

func (d *device) Copy(dst, src gpudevice.Pointer, size int, stream gpudevice.StreamHandle) error {
	data, err := d.machine.Bytes(uint64(src), size)
	if err != nil {
		return err
	}
	return d.Upload(dst, data, stream)
}

func (d *device) Load(code []byte) (gpudevice.CodeHandle, error) {
	loaded, err := d.machine.Load(code)
	if err != nil {
		return 0, err
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	handle := gpudevice.CodeHandle(d.handles.Add(1))
	d.modules[handle] = &module{Module: loaded}
	return handle, nil
}

func (d *device) Unload(code gpudevice.CodeHandle) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	loaded := d.modules[code]
	if loaded == nil {
		return errNotLoaded
	}
	for _, kernel := range loaded.kernels {
		delete(d.kernels, kernel)
	}
	delete(d.modules, code)
	return loaded.Unload()
}

func (d *device) Kernel(code gpudevice.CodeHandle, name string) (gpudevice.KernelHandle, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	loaded := d.modules[code]
	if loaded == nil {
		return 0, errNotLoaded
	}
	kernel, err := loaded.Kernel(name)
	if err != nil {
		return 0, err
	}
	handle := gpudevice.KernelHandle(d.handles.Add(1))
	d.kernels[handle], loaded.kernels = kernel, append(loaded.kernels, handle)
	return handle, nil
}

func (d *device) Launch(ctx context.Context, launch *gpudevice.Launch, _ gpudevice.StreamHandle) error {
	d.mutex.RLock()
	kernel := d.kernels[launch.Kernel]
	d.mutex.RUnlock()
	if kernel == nil {
		return errNotLoaded
	}
	err := kernel.Launch(ctx, machine.Launch{Grid: launch.Grid, Block: launch.Block, DynamicLDS: launch.Shared, Args: launch.Args})
	if errors.Is(err, machine.ErrHazard) {
		return fmt.Errorf("%w; if the kernel means to, set %s=ignore", err, hazardsVariable)
	}
	return err
}
