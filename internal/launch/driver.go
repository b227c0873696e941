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
	Arch   string // what a GPU's driver calls it, such as "sm_90"
	Target string // what to compile for, such as "cuda:sm_90"; "" if the compiler has no target for it
	Memory int64  // in bytes, or 0 if unknown
	Note   string // why it may not be what it says that it is, if there is reason to doubt
	Fault  string // why it can run no code at all, if so
	// Software marks a GPU that its driver imitates on the CPU. It is used only when named.
	Software bool
}

// PassedOver says why the device counts as absent when none is named, or returns "".
func (d DeviceInfo) PassedOver() string {
	if d.Fault == "" && d.Software {
		return "it runs on the CPU, so it is used only when named"
	}
	return d.Fault
}

// Remedy says what to do when a module's code does not suit the device.
func (d DeviceInfo) Remedy() string {
	remedy := "compile it with --target " + d.Target
	switch {
	case d.Fault != "":
		remedy = d.Fault
	case d.Target == "" && d.Arch == "":
		remedy = "its driver cannot describe it"
	case d.Target == "":
		remedy = "this release of Trivet cannot compile for " + d.Arch
	}
	if d.Note != "" {
		remedy += "; " + d.Note
	}
	return remedy
}

// Stream is a stream that its maker owns.
type Stream interface {
	ndarray.Stream
	// Time returns how long the device took over what work queued on the stream. A device whose times mean
	// nothing, such as an emulator, returns an error.
	Time(work func() error) (time.Duration, error)
	// Status returns the stream's status word, and its address for kernels.
	Status() (word *int32, address uintptr, err error)
	// Upload queues a copy to the device.
	Upload(dst uintptr, src []byte) error
	// Download queues a copy from the device, which the next Synchronize completes.
	Download(dst []byte, src uintptr) error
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
	return nil, fmt.Errorf("device %v is not linked into this program: import _ %q",
		kind, "github.com/trivet/trivet/runtime/"+KindOf(kind).Package)
}

// NewStream returns a new stream on device.
func NewStream(device ndarray.Device) (Stream, error) {
	if device.Kind == ndarray.CPU {
		return new(hostStream), nil
	}
	driver, err := DriverFor(device.Kind)
	if err != nil {
		return nil, err
	}
	return driver.NewStream(device.ID)
}
