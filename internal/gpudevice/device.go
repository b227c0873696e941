package gpudevice

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/pool"
	"github.com/trivet/trivet/ndarray"
)

// family is a registered driver and the devices of it that have been opened.
type family struct {
	driver  Driver
	devices func() ([]Info, error)
	opening sync.Mutex
	open    sync.Map // id to *Device
}

var families sync.Map // ndarray.DeviceKind to *family

// Register makes a kind of device usable, touching no hardware yet. It returns a function that
// brings back the driver it replaced, for tests.
func Register(kind ndarray.DeviceKind, driver Driver) (restore func()) {
	previous, replaced := families.Swap(kind, &family{driver: driver, devices: sync.OnceValues(driver.Devices)})
	ndarray.RegisterMemory(kind, func(id int) (ndarray.Memory, error) {
		device, err := Open(ndarray.Device{Kind: kind, ID: id})
		return memory{device}, err
	})
	launch.Register(kind, planDriver{kind})
	return func() {
		if replaced {
			families.Store(kind, previous)
		} else {
			families.Delete(kind)
		}
	}
}

func familyOf(kind ndarray.DeviceKind) (*family, error) {
	found, _ := families.Load(kind)
	if f, ok := found.(*family); ok {
		return f, nil
	}
	return nil, fmt.Errorf("%v is not a kind of GPU that is linked into this program", kind)
}

// Devices describes the devices of a kind, by id, or says why there is none. The result is shared.
func Devices(kind ndarray.DeviceKind) ([]Info, error) {
	f, err := familyOf(kind)
	if err != nil {
		return nil, err
	}
	return f.devices()
}

// Device is an open GPU. It stays open for the life of the process, and is safe for concurrent use.
type Device struct {
	Info
	id      ndarray.Device
	context Context

	// quiet is held to capture a graph, and for the calls that wait for the whole device: drivers
	// may abandon a capture that overlaps one. It also makes callers queue in Go, not on threads.
	quiet         sync.Mutex
	streams       map[StreamHandle]bool // all that exist; guarded by quiet
	captureStream StreamHandle          // guarded by quiet

	spare   *pool.Pool[*Stream] // for calls whose context carries no stream
	foreign sync.Map            // StreamHandle to *Stream, for streams that others own
	pinned  pinnedArrays
}

// maxSpareStreams bounds the threads that copies and bare launches keep waiting in the driver.
const maxSpareStreams = 8

// Open returns a device, starting its driver if this is the first use.
func Open(id ndarray.Device) (*Device, error) {
	f, err := familyOf(id.Kind)
	if err == nil {
		var device *Device
		if device, err = f.device(id); err == nil {
			return device, nil
		}
	}
	return nil, fmt.Errorf("open %v: %w", id, err)
}

func (f *family) opened(id int) (*Device, bool) {
	found, _ := f.open.Load(id)
	device, ok := found.(*Device)
	return device, ok
}

func (f *family) device(id ndarray.Device) (*Device, error) {
	if device, ok := f.opened(id.ID); ok {
		return device, nil
	}
	f.opening.Lock()
	defer f.opening.Unlock()
	if device, ok := f.opened(id.ID); ok {
		return device, nil
	}
	infos, err := f.devices()
	if err != nil {
		return nil, err
	}
	if err := checkID(id, len(infos)); err != nil {
		return nil, err
	}
	context, err := f.driver.Open(id.ID)
	if err != nil {
		return nil, err
	}
	device := &Device{Info: infos[id.ID], id: id, context: context, streams: map[StreamHandle]bool{}}
	device.spare = pool.New(maxSpareStreams, device.NewStream)
	f.open.Store(id.ID, device)
	return device, nil
}

func checkID(id ndarray.Device, count int) error {
	if id.ID < 0 || id.ID >= count {
		return fmt.Errorf("device number %d is out of range: the last is %v", id.ID, ndarray.Device{Kind: id.Kind, ID: count - 1})
	}
	return nil
}

// ID returns the device's name in package ndarray.
func (d *Device) ID() ndarray.Device { return d.id }

// String names the device in messages, as in "rocm:0 (AMD Instinct MI300X, gfx942:sramecc+:xnack-)".
func (d *Device) String() string { return describe(d.id, d.Info) }

func describe(id ndarray.Device, info Info) string {
	return fmt.Sprintf("%v (%s, %s)", id, info.Name, info.Arch)
}

// Do runs call on one thread, with the device current there, and then restores the thread's
// own device. Any call into a vendor's library belongs inside it. It may be nested.
func (d *Device) Do(call func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	previous, err := d.context.Enter()
	if err != nil {
		return err
	}
	defer d.context.Leave(previous)
	return call()
}

// Alone is Do for calls that must not overlap a capture, such as those that wait for the whole device.
// Call must not allocate or free through this package, which would wait for Alone to end.
func (d *Device) Alone(call func() error) error {
	d.quiet.Lock()
	defer d.quiet.Unlock()
	return d.Do(call)
}

// create makes a resource with Alone.
func create[T any](d *Device, call func() (T, error)) (resource T, err error) {
	err = d.Alone(func() error {
		resource, err = call()
		return err
	})
	return resource, err
}
