// Package rocm runs code on AMD GPUs. It needs only the HIP runtime of ROCm 5, 6 or 7, which it loads at
// the first use of a device: no SDK and no cgo.
//
// Importing it registers the devices rocm:N, and the loaders module.loadfile_hsaco, module.loadfile_hip,
// module.loadfile_hipfb, module.loadbinary_hsaco and module.loadbinary_hip. They read TVM's ROCm modules, and
// what hipcc writes: code objects, offload bundles, and libraries with a fat binary. Each device gets the
// code that suits it best, at its first use.
//
// A module's kernels are packed functions, which take the kernel's arguments and then its launch sizes:
// one integer for each launch tag of its function table. With no table they are the grid and the block,
// as one size each or three each, and then optionally the bytes of dynamic LDS. A pointer is an array on the
// device, or a raw address. A call is queued on the stream that its context carries; with none, it returns
// when the kernel has ended.
package rocm

import (
	"cmp"
	"fmt"
	"io"
	"os"

	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/hip"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/rocm/codeobject"
	"github.com/trivet/trivet/serialize"
)

var vendor = &gpudevice.Vendor{
	Kind: "hip", Devices: []ndarray.DeviceKind{ndarray.ROCm, ndarray.ROCmEmulator},
	Target: targetFor, Pick: pick, Note: overrideNote,
}

func init() {
	gpudevice.RegisterVendor(vendor)
	gpudevice.Register(ndarray.ROCm, new(hip.Driver))
	for _, name := range []string{"hsaco", "hip"} {
		runtime.RegisterFileLoader(name, loadFile)
		runtime.RegisterBinaryLoader(name, loadBinary)
	}
	runtime.RegisterFileLoader("hipfb", loadFile)
}

// Sources are the texts that code was compiled from and through. Any may be empty, and none is saved.
type Sources struct {
	HIP      string // Source("hip")
	LLVM     string // Source("llvm") and, as in TVM, Source("")
	Assembly string // Source("asm")
}

// NewModule returns a module of kind "hip" for anything that [codeobject.Read] reads. If code has no
// functions, its kernels are those of its metadata. The module keeps code's slices, and touches no GPU
// until it is called.
func NewModule(code serialize.DeviceCode, sources Sources) (*runtime.Module, error) {
	fat, err := codeobject.Read(code.Code)
	if err != nil {
		return nil, err
	}
	return newModule(code, fat, sources)
}

func newModule(code serialize.DeviceCode, fat *codeobject.FatBinary, sources Sources) (*runtime.Module, error) {
	binary, err := newBinary(fat)
	if err != nil {
		return nil, err
	}
	for _, function := range code.Functions {
		if binary.holders[function.Name] == nil {
			return nil, fmt.Errorf("the function table lists %q, but the code has no such kernel: is the table for other code?", function.Name)
		}
	}
	texts := map[string]string{"hip": sources.HIP, "llvm": sources.LLVM, "asm": sources.Assembly, "": cmp.Or(sources.LLVM, sources.HIP)}
	return gpudevice.NewModule(vendor, code, binary, gpudevice.Texts{Source: func(format string) string {
		if format == code.Format {
			return string(code.Code)
		}
		return texts[format]
	}})
}

// LoadFatBinary returns a module for the code that data starts with: a code object, offload bundles
// or a host library. The module keeps data, and has no function table.
func LoadFatBinary(data []byte) (*runtime.Module, error) {
	fat, err := codeobject.Read(data)
	if err != nil {
		return nil, err
	}
	return newModule(serialize.DeviceCode{Format: "hsaco", Code: data[:fat.Size]}, fat, Sources{})
}

// LoadFatBinaryAt is [LoadFatBinary] for the code that starts offset bytes into a file.
func LoadFatBinaryAt(path string, offset int64) (*runtime.Module, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	if offset < 0 || offset >= size {
		return nil, fmt.Errorf("load %s: offset %d is outside its %d bytes", path, offset, size)
	}
	data, err := hostmem.ReadAll(io.NewSectionReader(file, offset, size-offset), int(size-offset))
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", path, err)
	}
	module, err := LoadFatBinary(data)
	if err != nil {
		return nil, fmt.Errorf("load %s from byte %d: %w", path, offset, err)
	}
	return module, nil
}

func loadFile(path, format string) (*runtime.Module, error) {
	code, err := serialize.ReadDeviceCodeFile(path, format)
	if err != nil {
		return nil, err
	}
	module, err := NewModule(*code, Sources{})
	if err != nil && len(code.Functions) > 0 {
		return nil, fmt.Errorf("with the function table %s: %w", serialize.SidecarPath(path), err)
	}
	return module, err
}

func loadBinary(r io.Reader) (*runtime.Module, error) {
	code, err := serialize.ReadDeviceCode(r)
	if err != nil {
		return nil, err
	}
	return NewModule(*code, Sources{})
}
