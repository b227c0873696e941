package launch

import (
	"fmt"
	"sync"
	"time"

	"github.com/trivet/trivet/ndarray"
)

// Driver is a kind of device. Its package registers it, with its ndarray.Memory, when imported.
type Driver interface {
	// Devices describes each device, indexed by id. Its error says why there is none.
	Devices() ([]DeviceInfo, error)
	// Pick returns the position of the best of targets for a device. They are plans' targets of this
	// driver's vendor, such as "rocm:gfx942". If none fits, the error says what the module holds, what the
	// device is and which --target would fit.
	Pick(id int, targets []string) (int, error)
	NewStream(id int) (Stream, error)
}

// DeviceInfo describes a device.
type DeviceInfo struct {
	Name   string // such as "NVIDIA H100 80GB HBM3"
	Target string // what to compile for, such as "cuda:sm_90"
	Memory int64  // in bytes, or 0 if unknown
}

// Stream is a stream that its maker owns.
type Stream interface {
	ndarray.Stream
	// Time returns how long the device took over what work queued on the stream. A device whose times mean
	// nothing, such as an emulator, returns an error.
	Time(work func() error) (time.Duration, error)
	Close() error
}

var drivers sync.Map // ndarray.DeviceKind to Driver

// Register makes a kind of device known.
func Register(kind ndarray.DeviceKind, driver Driver) { drivers.Store(kind, driver) }

// DriverFor returns the driver of a kind of device, or an error that names the package to import.
func DriverFor(kind ndarray.DeviceKind) (Driver, error) {
	found, _ := drivers.Load(kind)
	if driver, ok := found.(Driver); ok {
		return driver, nil
	}
	directory := kind.String()
	if kind == ndarray.ROCmEmulator {
		directory = "rocm/emulator"
	}
	return nil, fmt.Errorf("device %v is not linked into this program: import _ %q",
		kind, "github.com/trivet/trivet/runtime/"+directory)
}

// NewStream returns a new stream on device.
func NewStream(device ndarray.Device) (Stream, error) {
	if device.Kind == ndarray.CPU {
		return HostStream{}, nil
	}
	driver, err := DriverFor(device.Kind)
	if err != nil {
		return nil, err
	}
	return driver.NewStream(device.ID)
}

// HostStream is the CPU's stream, on which work is complete as soon as it is queued.
type HostStream struct{}

// Device returns the CPU.
func (HostStream) Device() ndarray.Device { return ndarray.Device{} }

// Handle returns 0.
func (HostStream) Handle() uintptr { return 0 }

// Synchronize has nothing to wait for.
func (HostStream) Synchronize() error { return nil }

// Close has nothing to free.
func (HostStream) Close() error { return nil }

// Time uses the wall clock.
func (HostStream) Time(work func() error) (time.Duration, error) {
	start := time.Now()
	err := work()
	return time.Since(start), err
}
