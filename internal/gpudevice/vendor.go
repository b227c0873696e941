package gpudevice

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
)

// Vendor is what differs between ROCm's modules, CUDA's and Vulkan's.
type Vendor struct {
	// Kind is the kind of the vendor's modules.
	Kind string
	// Devices lists the kinds of device that run them. A call that implies no device goes to the first.
	Devices []ndarray.DeviceKind
	// Target returns what to compile for, to run on a device, or "" if the compiler has no target that does.
	Target func(Info) string
	// Pick returns the position of the best of plans' targets for a device, or -1.
	Pick func(device Info, targets []string) int
	// Note, which may be nil, returns why a device may not be what it says that it is, or "".
	Note func(ndarray.Device) string
}

var vendors sync.Map // ndarray.DeviceKind to *Vendor

// RegisterVendor is called by a vendor's package when it is imported.
func RegisterVendor(vendor *Vendor) {
	for _, kind := range vendor.Devices {
		vendors.Store(kind, vendor)
	}
}

// Open returns a device that runs the vendor's code.
func (v *Vendor) Open(id ndarray.Device) (*Device, error) {
	if !slices.Contains(v.Devices, id.Kind) {
		return nil, fmt.Errorf("want a %v device, got %v", v.Devices[0], id)
	}
	return Open(id)
}

// OwnedStream has the methods of the type Stream in each vendor's package, which documents them.
type OwnedStream interface {
	ndarray.Stream
	Copy(dst, src *ndarray.NDArray) error
	Time(work func() error) (time.Duration, error)
	Close() error
}

// NewStream returns a new stream on one of the vendor's devices.
func (v *Vendor) NewStream(id ndarray.Device) (OwnedStream, error) {
	device, err := v.Open(id)
	if err != nil {
		return nil, err
	}
	stream, err := device.NewStream()
	if err != nil {
		return nil, err
	}
	return stream, nil
}

// NewPinned is [Device.NewPinned] for one of the vendor's devices.
func (v *Vendor) NewPinned(id ndarray.Device, dtype ndarray.DType, shape ...int) (*ndarray.NDArray, error) {
	device, err := v.Open(id)
	if err != nil {
		return nil, err
	}
	return device.NewPinned(dtype, shape...)
}

// Mismatch returns the error for a module whose code is all for other devices.
func (v *Vendor) Mismatch(held []string, id ndarray.Device, info Info) error {
	return fmt.Errorf("the module holds code for %v, and none of it runs on %s: %s", held, describe(id, info), v.describe(id, info).Remedy())
}

func (v *Vendor) describe(id ndarray.Device, info Info) launch.DeviceInfo {
	described := launch.DeviceInfo{
		Name: info.Name, Arch: info.Arch, Target: v.Target(info), Memory: info.Memory, Fault: info.Fault, Software: info.Software,
	}
	if v.Note != nil {
		described.Note = v.Note(id)
	}
	return described
}

// planDriver shows a kind of GPU to the host module.
type planDriver struct{ kind ndarray.DeviceKind }

func (p planDriver) devices() (*Vendor, []Info, error) {
	found, _ := vendors.Load(p.kind)
	vendor, ok := found.(*Vendor)
	if !ok {
		return nil, nil, fmt.Errorf("the package that loads code for %v is not linked into this program", p.kind)
	}
	infos, err := Devices(p.kind)
	return vendor, infos, err
}

func (p planDriver) Devices() ([]launch.DeviceInfo, error) {
	vendor, infos, err := p.devices()
	var described []launch.DeviceInfo
	for id, info := range infos {
		described = append(described, vendor.describe(ndarray.Device{Kind: p.kind, ID: id}, info))
	}
	return described, err
}

func (p planDriver) Pick(number int, targets []string) (int, error) {
	vendor, infos, err := p.devices()
	if err != nil {
		return 0, err
	}
	id := ndarray.Device{Kind: p.kind, ID: number}
	if err := checkID(id, len(infos)); err != nil {
		return 0, err
	}
	if best := vendor.Pick(infos[number], targets); best >= 0 {
		return best, nil
	}
	if infos[number].Arch == "" || infos[number].Fault != "" { // opening it says what is wrong
		if _, err := Open(id); err != nil {
			return 0, err
		}
	}
	return 0, vendor.Mismatch(targets, id, infos[number])
}

func (p planDriver) NewStream(number int) (launch.Stream, error) {
	stream, err := NewStream(ndarray.Device{Kind: p.kind, ID: number})
	if err != nil {
		return nil, err
	}
	return stream, nil
}

// NewStream opens a device and returns a new stream on it.
func NewStream(id ndarray.Device) (*Stream, error) {
	device, err := Open(id)
	if err != nil {
		return nil, err
	}
	return device.NewStream()
}
