// Package cuda runs code on NVIDIA GPUs. It needs only the driver, which it loads at the first use
// of a device: no toolkit and no cgo.
//
// Importing it registers the devices cuda:N, and the loaders module.loadfile_ptx,
// module.loadfile_cubin and module.loadbinary_cuda, which read TVM's CUDA modules.
//
// A module's kernels are packed functions, which take the kernel's arguments and then one integer
// for each launch tag. A pointer is an array on the device, or a raw address. A call is queued on the
// stream that its context carries; with none, it returns when the kernel has ended.
package cuda

import (
	"io"
	"time"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/serialize"
)

var vendor = &gpudevice.Vendor{Kind: "cuda", Devices: []ndarray.DeviceKind{ndarray.CUDA}, Target: targetFor, Pick: pick}

func init() {
	gpudevice.RegisterVendor(vendor)
	gpudevice.Register(ndarray.CUDA, &driver{library: libraryName()})
	runtime.RegisterFileLoader("ptx", loadFile)
	runtime.RegisterFileLoader("cubin", loadFile)
	runtime.RegisterBinaryLoader("cuda", loadBinary)
}

// NewModule returns a module of kind "cuda" for PTX, a cubin or a fat binary, and the CUDA source that
// it came from, which may be empty. The module keeps code's slices, and touches no GPU until it is called.
func NewModule(code serialize.DeviceCode, source string) (*runtime.Module, error) {
	binary, err := readBinary(code.Format, code.Code)
	if err != nil {
		return nil, err
	}
	return gpudevice.NewModule(vendor, code, binary, gpudevice.Texts{
		Source: func(format string) string {
			if format == code.Format || source == "" && code.Format == "ptx" {
				return string(code.Code)
			}
			return source
		},
		Files: map[string]string{"cu": source},
	})
}

func loadFile(path, format string) (*runtime.Module, error) {
	code, err := gpudevice.ReadWithTable(path, format, "CUDA code needs its function table beside it")
	if err != nil {
		return nil, err
	}
	return NewModule(*code, "")
}

func loadBinary(r io.Reader) (*runtime.Module, error) {
	code, err := serialize.ReadDeviceCode(r)
	if err != nil {
		return nil, err
	}
	return NewModule(*code, "")
}

// DeviceInfo describes a GPU.
type DeviceInfo struct {
	Device          ndarray.Device
	Name            string
	Arch            string // such as "sm_90"
	Memory          int64  // in bytes
	Multiprocessors int
}

// Devices lists the GPUs, or says why there is none.
func Devices() ([]DeviceInfo, error) {
	infos, err := gpudevice.Devices(ndarray.CUDA)
	var devices []DeviceInfo
	for id, info := range infos {
		devices = append(devices, DeviceInfo{ndarray.Device{Kind: ndarray.CUDA, ID: id}, info.Name, info.Arch, info.Memory, info.Processors})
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
