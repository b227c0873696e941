package plan

import (
	"errors"
	"fmt"
	"strings"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
)

// Find returns a function of a host module or a bundle, with its code and constants loaded on a device.
// A name of "" means the module's only function. A device of "" means the best one that it has code for:
// a GPU if one is present, else the CPU. The function works until the module is closed.
func Find(module *runtime.Module, name, device string) (*Function, error) {
	hosts, err := hostsOf(module)
	if err != nil {
		return nil, err
	}
	chosen, err := chooseDevice(targetsOf(hosts), device)
	if err != nil {
		return nil, err
	}
	return find(hosts, name, chosen)
}

func hostsOf(module *runtime.Module) ([]*host, error) {
	if module == nil {
		return nil, errors.New("the module is nil")
	}
	node, ok := module.Node().(holder)
	if !ok {
		return nil, fmt.Errorf("a %s module holds no compiled functions: call its own with Func", module.Kind())
	}
	return node.hosts(), nil
}

func find(hosts []*host, name string, device ndarray.Device) (*Function, error) {
	best, err := pickTarget(targetsOf(hosts), device)
	if err != nil {
		return nil, err
	}
	return hosts[best].function(name, device)
}

// vendorTargets returns the targets that are meant for a kind of device, and their positions.
func vendorTargets(targets []string, kind ndarray.DeviceKind) (own []string, positions []int) {
	for i, target := range targets {
		if strings.HasPrefix(target, launch.KindOf(kind).Runs.String()+":") {
			own, positions = append(own, target), append(positions, i)
		}
	}
	return own, positions
}

// remedyFor says how to get code for a device. A vendor's bare name will not do: it needs such a GPU where the
// module is compiled.
func remedyFor(device ndarray.Device) string {
	if device.Kind == ndarray.CPU {
		return "compile it with --target cpu"
	}
	if driver, err := launch.DriverFor(device.Kind); err == nil {
		if devices, _ := driver.Devices(); device.ID >= 0 && device.ID < len(devices) {
			return devices[device.ID].Remedy()
		}
	}
	return fmt.Sprintf("compile it with --target %s or the like, though no such device is here", launch.KindOf(device.Kind).Example)
}

// pickTarget returns the position of the best of targets for a device.
func pickTarget(targets []string, device ndarray.Device) (int, error) {
	own, positions := vendorTargets(targets, device.Kind)
	if len(own) == 0 {
		return 0, fmt.Errorf("the module holds code for %v, and none for %v: %s", targets, device, remedyFor(device))
	}
	driver, err := launch.DriverFor(device.Kind)
	if err != nil {
		return 0, err
	}
	best, err := driver.Pick(device.ID, own)
	if err != nil {
		return 0, err
	}
	return positions[best], nil
}

// chooseDevice returns the named device or, for "", the best one. A GPU that is present but that the module's
// code for its vendor does not fit is an error: running on the CPU instead would hide a mistake.
func chooseDevice(targets []string, name string) (ndarray.Device, error) {
	if name != "" {
		return ndarray.ParseDevice(name)
	}
	var absent, unfit []error
	for _, gpu := range launch.GPUs() {
		kind := gpu.Device
		if own, _ := vendorTargets(targets, kind); len(own) == 0 {
			continue
		}
		var devices []launch.DeviceInfo
		driver, err := launch.DriverFor(kind)
		if err == nil {
			devices, err = driver.Devices()
		}
		absent = append(absent, err)
		for id, info := range devices {
			device := ndarray.Device{Kind: kind, ID: id}
			if reason := info.PassedOver(); reason != "" {
				absent = append(absent, fmt.Errorf("%v (%s): %s", device, info.Name, reason))
				continue
			}
			if _, err = pickTarget(targets, device); err == nil {
				return device, nil
			}
			unfit = append(unfit, err)
		}
	}
	if len(unfit) > 0 {
		return ndarray.Device{}, errors.Join(unfit...)
	}
	if own, _ := vendorTargets(targets, ndarray.CPU); len(own) == 0 {
		none := fmt.Errorf("the module holds code for %v, and this machine has no such device: compile it with --target cpu too", targets)
		return ndarray.Device{}, errors.Join(none, errors.Join(absent...))
	}
	return ndarray.Device{}, nil
}
