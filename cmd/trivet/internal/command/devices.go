package command

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/cpuvariant"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/plan"
)

func devicesOf(kind ndarray.DeviceKind) ([]launch.DeviceInfo, error) {
	driver, err := launch.DriverFor(kind)
	if err != nil {
		return nil, err
	}
	return driver.Devices()
}

// TargetFor returns what to compile for so as to run on the named device.
func TargetFor(name string) (string, error) {
	device, err := ndarray.ParseDevice(name)
	if err != nil {
		return "", err
	}
	devices, err := devicesOf(device.Kind)
	if err != nil {
		return "", err
	}
	if device.ID >= len(devices) {
		return "", fmt.Errorf("there is no device %v: this machine has %s", device, count(len(devices), device.Kind.String()+" device"))
	}
	info := devices[device.ID]
	if info.Target == "" {
		return "", fmt.Errorf("%v: %s", device, info.Remedy())
	}
	if variant, _ := cpuvariant.Of(info.Target); variant.Extends != "" {
		return "cpu:native", nil // which is that variant only for a module that uses its instructions
	}
	return info.Target, nil
}

// TargetWarnings says where a bare "rocm" or "cuda" among names may not have given module what the user expects.
func TargetWarnings(names []string, module *runtime.Module) (warnings []string) {
	for _, gpu := range launch.GPUs() {
		kind := gpu.Device
		if kind == ndarray.Vulkan { // which stands for the same variants on every machine
			continue
		}
		if !slices.ContainsFunc(names, func(name string) bool { return strings.EqualFold(strings.TrimSpace(name), kind.String()) }) {
			continue
		}
		devices, _ := devicesOf(kind) // the compiler has listed them
		built, _ := plan.Describe(module)
		for id, info := range devices {
			switch device := (ndarray.Device{Kind: kind, ID: id}); {
			case info.Target == "":
				warnings = append(warnings, fmt.Sprintf("%v is left out: %s", device, info.Remedy()))
			case !slices.ContainsFunc(built, func(t plan.Target) bool { return t.Name == info.Target }):
				warnings = append(warnings, fmt.Sprintf("%v is left out: no toolchain here knows it, and --target %s says what to install", device, info.Target))
			case info.Note != "":
				warnings = append(warnings, fmt.Sprintf("%v is taken for %s: %s", device, info.Target, info.Note))
			}
		}
	}
	return warnings
}

// ListDevices prints this machine's devices and toolchains, and why any is missing.
func ListDevices(ctx context.Context, w io.Writer) error {
	table := newTable(w)
	fmt.Fprintln(table, "Devices")
	for _, known := range launch.Kinds {
		kind := known.Device
		devices, err := devicesOf(kind)
		if err != nil {
			fmt.Fprintf(table, "  %v\tnone\t%v\n", kind, err)
		}
		for id, info := range devices {
			if info.Memory > 0 {
				info.Name += ", " + humanize.IBytes(uint64(info.Memory))
			}
			if info.Target == "" {
				info.Name += "; " + info.Remedy()
			} else if reason := info.PassedOver(); reason != "" {
				info.Name += "; " + reason
			} else if info.Note != "" {
				info.Name += "; " + info.Note
			}
			fmt.Fprintf(table, "  %v\t%s\t%s\n", ndarray.Device{Kind: kind, ID: id}, cmp.Or(info.Target, "no target"), info.Name)
		}
	}
	fmt.Fprintln(table, "\nToolchains")
	for _, toolchain := range compiler.Toolchains(ctx) {
		if toolchain.Err != nil {
			toolchain.Version = "none: " + toolchain.Err.Error()
		}
		fmt.Fprintf(table, "  %s\t%s\n", toolchain.Kind, toolchain.Version)
	}
	return table.Flush()
}
