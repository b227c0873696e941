// Package vulkan runs code on any GPU that has a driver for Vulkan 1.3. It loads Vulkan's loader at the first use
// of a device, and needs no toolkit and no cgo.
//
// Importing it registers the devices vulkan:N, and the loaders module.loadfile_vulkan and module.loadbinary_vulkan,
// which read Trivet's Vulkan modules and TVM's.
//
// A module's kernels are packed functions, which take the kernel's arguments and then one integer
// for each launch tag. A pointer is an array on the device, or an address inside one. A call is queued on the
// stream that its context carries; with none, it returns when the kernel has ended.
package vulkan

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/shadermap"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/serialize"
)

var vendor = &gpudevice.Vendor{Kind: shadermap.Format, Devices: []ndarray.DeviceKind{ndarray.Vulkan}, Target: targetFor, Pick: pick}

func init() {
	gpudevice.RegisterVendor(vendor)
	gpudevice.Register(ndarray.Vulkan, new(driver))
	runtime.RegisterFileLoader(shadermap.Format, loadFile)
	runtime.RegisterBinaryLoader(shadermap.Format, loadBinary)
}

func targetFor(device gpudevice.Info) string {
	if len(device.Targets) == 0 {
		return ""
	}
	return device.Targets[0]
}

func pick(device gpudevice.Info, targets []string) int {
	for _, target := range device.Targets {
		if at := slices.Index(targets, target); at >= 0 {
			return at
		}
	}
	return -1
}

// Shader is the SPIR-V of one kernel.
type Shader struct {
	Name  string // of the kernel, and of its entry point
	Flags uint32 // how it is called: see docs/formats.md
	Words []uint32
}

// NewModule returns a module of kind "vulkan" that has a shader for each function. It touches no GPU until it is called.
func NewModule(functions []serialize.FunctionInfo, shaders []Shader) (*runtime.Module, error) {
	stored := make([]shadermap.Shader, len(shaders))
	for i, shader := range shaders {
		stored[i] = shadermap.Shader(shader)
	}
	return newModule(&serialize.DeviceCode{Format: shadermap.Format, Functions: functions, Code: shadermap.File(stored)})
}

func newModule(code *serialize.DeviceCode) (*runtime.Module, error) {
	if code.Format != shadermap.Format {
		return nil, fmt.Errorf("the code has the format %.100q, not %q", code.Format, shadermap.Format)
	}
	if err := code.Validate(); err != nil {
		return nil, err
	}
	if _, err := readKernels(code); err != nil {
		return nil, err
	}
	return gpudevice.NewModule(vendor, *code, newImage(*code), gpudevice.Texts{Source: func(string) string { return "" }})
}

func loadFile(path, _ string) (*runtime.Module, error) {
	code, err := gpudevice.ReadWithTable(path, shadermap.Format, "shaders need their function table beside them")
	if err != nil {
		return nil, err
	}
	return newModule(code)
}

func loadBinary(r io.Reader) (*runtime.Module, error) {
	code, err := serialize.ReadDeviceCode(r)
	if err != nil {
		return nil, err
	}
	return newModule(code)
}

// DeviceInfo describes a GPU.
type DeviceInfo struct {
	Device ndarray.Device
	Name   string
	Memory int64 // in bytes
	// Targets lists those whose code it runs, best first, such as "vulkan:wave32".
	Targets []string
	// Software marks a driver that runs on the CPU, such as lavapipe. Such a device is used only when named.
	Software bool
}

// Devices lists the GPUs, best first, or says why there is none. One that cannot be used has no targets, and using it says why.
func Devices() ([]DeviceInfo, error) {
	infos, err := gpudevice.Devices(ndarray.Vulkan)
	var devices []DeviceInfo
	for id, info := range infos {
		devices = append(devices, DeviceInfo{ndarray.Device{Kind: ndarray.Vulkan, ID: id}, info.Name, info.Memory, slices.Clone(info.Targets), info.Software})
	}
	return devices, err
}

// Stream is a queue of work on a GPU. [ndarray.WithStream] directs calls to it. It is safe for concurrent use.
// It gathers single kernels and copies, which may not start before Synchronize.
type Stream interface {
	ndarray.Stream
	// Copy queues a copy between arrays on the stream's device, or between it and the CPU.
	// Leave an array on the CPU alone until Synchronize.
	Copy(dst, src *ndarray.NDArray) error
	// Time returns how long the device took over what work queued, measured between two timestamps.
	Time(work func() error) (time.Duration, error)
	// Close waits for the stream's work and frees it.
	Close() error
}

// NewStream returns a new stream. A device's streams share one queue, so their kernels do not overlap.
func NewStream(device ndarray.Device) (Stream, error) { return vendor.NewStream(device) }

// NewPinned returns an array of zeros on the CPU that device copies directly, with no staging. It must be closed.
func NewPinned(device ndarray.Device, dtype ndarray.DType, shape ...int) (*ndarray.NDArray, error) {
	return vendor.NewPinned(device, dtype, shape...)
}
