package rocm

import (
	"time"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
)

// DeviceInfo describes a GPU.
type DeviceInfo struct {
	Device       ndarray.Device
	Name         string
	Arch         string // the target id, such as "gfx90a:sramecc+:xnack-"
	Memory       int64  // in bytes
	ComputeUnits int
}

// Devices lists the GPUs, or says why there is none.
func Devices() ([]DeviceInfo, error) {
	infos, err := gpudevice.Devices(ndarray.ROCm)
	var devices []DeviceInfo
	for id, info := range infos {
		devices = append(devices, DeviceInfo{ndarray.Device{Kind: ndarray.ROCm, ID: id}, info.Name, info.Arch, info.Memory, info.Processors})
	}
	return devices, err
}

// Stream is a queue of work on a GPU. [ndarray.WithStream] directs calls to it. It is safe for concurrent use.
type Stream interface {
	ndarray.Stream
	// Copy queues a copy between arrays on the stream's device, or between it and the CPU.
	// Leave an array on the CPU alone until Synchronize.
	Copy(dst, src *ndarray.NDArray) error
	// Time returns how long the device took over what work queued, measured between two events.
	Time(work func() error) (time.Duration, error)
	// Close waits for the stream's work and frees it.
	Close() error
}

// NewStream returns a stream that waits for no other.
func NewStream(device ndarray.Device) (Stream, error) { return vendor.NewStream(device) }

// NewPinned returns an array of zeros on the CPU that device copies directly, with no staging. It must be closed.
func NewPinned(device ndarray.Device, dtype ndarray.DType, shape ...int) (*ndarray.NDArray, error) {
	return vendor.NewPinned(device, dtype, shape...)
}
