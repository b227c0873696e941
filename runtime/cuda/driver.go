package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/cudalike"
)

// driver finds NVIDIA's GPUs. Its library is loaded when they are first listed.
type driver struct {
	library string
	api     *api
	version int32 // 12040 for CUDA 12.4
}

func libraryName() string {
	if runtime.GOOS == "windows" {
		return "nvcuda.dll"
	}
	return "libcuda.so.1"
}

var errNoDevice = errors.New("the NVIDIA driver finds no GPU: check nvidia-smi and CUDA_VISIBLE_DEVICES")

func (d *driver) Devices() ([]gpudevice.Info, error) {
	library, err := dl.Open(d.library)
	if errors.Is(err, dl.ErrUnsupported) {
		return nil, fmt.Errorf("no NVIDIA GPU can be used: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("no NVIDIA driver is installed (a container needs --gpus): %w", err)
	}
	if d.api, err = bind(library); err != nil {
		return nil, err
	}
	var count int32
	if err = d.api.initialize.Call(0); err == nil {
		err = errors.Join(
			d.api.deviceCount.Call(uintptr(unsafe.Pointer(&count))),
			d.api.driverVersion.Call(uintptr(unsafe.Pointer(&d.version))))
	}
	if gpudevice.HasStatus(err, gpudevice.StatusNoDevice) || err == nil && count == 0 {
		return nil, errNoDevice
	}
	if err != nil {
		return nil, fmt.Errorf("start the NVIDIA driver: %w", err)
	}
	infos := make([]gpudevice.Info, count)
	for id := range infos {
		infos[id], _, _ = d.describe(id) // Open reports a device's fault, which spoils no other
	}
	return infos, nil
}

func (d *driver) describe(id int) (info gpudevice.Info, device int32, err error) {
	if err := d.api.device.Call(uintptr(unsafe.Pointer(&device)), uintptr(id)); err != nil {
		return info, 0, err
	}
	var name [256]byte
	err = errors.Join(
		d.api.deviceName.Call(uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(device)),
		d.api.deviceMemory.Call(uintptr(unsafe.Pointer(&info.Memory)), uintptr(device)))
	attribute := func(which uintptr) int {
		var value int32
		if err == nil {
			err = d.api.deviceAttribute.Call(uintptr(unsafe.Pointer(&value)), which, uintptr(device))
		}
		return int(value)
	}
	info.Name = gpudevice.CString(name[:])
	info.Arch = fmt.Sprintf("sm_%d%d", attribute(attributeMajor), attribute(attributeMinor))
	info.Processors, info.MaxShared = attribute(attributeProcessors), attribute(attributeMaxShared)
	for axis := range info.MaxGrid {
		info.MaxGrid[axis] = attribute(attributeMaxGridX + uintptr(axis))
	}
	return info, device, err
}

// Open takes the device's primary context, which cuDNN, cuBLAS and the rest of the process share.
func (d *driver) Open(id int) (gpudevice.Context, error) {
	_, device, err := d.describe(id)
	if err != nil {
		return nil, err
	}
	c := &primaryContext{
		Resources: cudalike.Resources{API: &d.api.common}, Graphs: cudalike.Graphs{API: &d.api.common},
		api: d.api, version: int(d.version), kernels: map[gpudevice.KernelHandle]*kernelState{},
	}
	return c, d.api.retainContext.Call(uintptr(unsafe.Pointer(&c.handle)), uintptr(device))
}
