package emulator

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/trivet/trivet/internal/amdgpu/machine"
	"github.com/trivet/trivet/internal/gpu"
)

// device is a gpu.Context that finishes all work before it returns, so its streams are always idle.
type device struct {
	machine *machine.Machine
	handles atomic.Uintptr // the last one given out

	mutex   sync.RWMutex
	modules map[gpu.CodeHandle]*module
	kernels map[gpu.KernelHandle]*machine.Kernel
}

type module struct {
	*machine.Module
	kernels []gpu.KernelHandle
}

var errNotLoaded = errors.New("the code is not loaded on this device")

func (*device) Enter() (uintptr, error) { return 0, nil }
func (*device) Leave(uintptr)           {}

func (d *device) NewStream() (gpu.StreamHandle, error) {
	return gpu.StreamHandle(d.handles.Add(1)), nil
}
func (*device) Synchronize(gpu.StreamHandle) error   { return nil }
func (*device) DestroyStream(gpu.StreamHandle) error { return nil }

func (d *device) Alloc(size int) (gpu.Pointer, error) {
	address, err := d.machine.Alloc(size)
	if err != nil {
		return 0, fmt.Errorf("%w: the emulator has %d bytes", gpu.ErrOutOfMemory, int64(machine.MemorySize))
	}
	return gpu.Pointer(address), nil
}

func (d *device) Free(address gpu.Pointer) error { return d.machine.Free(uint64(address)) }

func (d *device) AllocPinned(size int) (gpu.Pinned, error) {
	address, err := d.Alloc(size)
	if err != nil {
		return gpu.Pinned{}, err
	}
	data, err := d.machine.Bytes(uint64(address), size)
	return gpu.Pinned{Bytes: data, Address: address}, err
}

func (d *device) FreePinned(pinned gpu.Pinned) error { return d.Free(pinned.Address) }

func (d *device) Upload(dst gpu.Pointer, src []byte, _ gpu.StreamHandle) error {
	data, err := d.machine.Bytes(uint64(dst), len(src))
	copy(data, src)
	return err
}

func (d *device) Download(dst []byte, src gpu.Pointer, _ gpu.StreamHandle) error {
	data, err := d.machine.Bytes(uint64(src), len(dst))
	copy(dst, data)
	return err
}

func (d *device) Copy(dst, src gpu.Pointer, size int, stream gpu.StreamHandle) error {
	data, err := d.machine.Bytes(uint64(src), size)
	if err != nil {
		return err
	}
	return d.Upload(dst, data, stream)
}

func (d *device) Zero(dst gpu.Pointer, size int, _ gpu.StreamHandle) error {
	data, err := d.machine.Bytes(uint64(dst), size)
	clear(data)
	return err
}

func (d *device) Load(code []byte) (gpu.CodeHandle, error) {
	loaded, err := d.machine.Load(code)
	if err != nil {
		return 0, err
	}
	d.mutex.Lock()
	defer d.mutex.Unlock()
	handle := gpu.CodeHandle(d.handles.Add(1))
	d.modules[handle] = &module{Module: loaded}
	return handle, nil
}

func (d *device) Unload(code gpu.CodeHandle) error {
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

func (d *device) Kernel(code gpu.CodeHandle, name string) (gpu.KernelHandle, error) {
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
	handle := gpu.KernelHandle(d.handles.Add(1))
	d.kernels[handle], loaded.kernels = kernel, append(loaded.kernels, handle)
	return handle, nil
}

func (d *device) Launch(ctx context.Context, launch *gpu.Launch, _ gpu.StreamHandle) error {
	d.mutex.RLock()
	kernel := d.kernels[launch.Kernel]
	d.mutex.RUnlock()
	if kernel == nil {
		return errNotLoaded
	}
	return kernel.Launch(ctx, machine.Launch{Grid: launch.Grid, Block: launch.Block, DynamicLDS: launch.Shared, Args: launch.Args})
}
