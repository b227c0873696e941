// Package hip binds AMD's HIP runtime, of ROCm 5, 6 or 7, as a GPU driver.
package hip

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/gpudevice/cudalike"
	"github.com/trivet/trivet/internal/hostmem"
)

// Driver finds AMD's GPUs. Its library is loaded when they are first listed.
type Driver struct {
	// Library is the path or soname to load. If it is empty, the installed runtime is looked for.
	Library string

	api     *api
	version int32 // 60241134 for HIP 6.2.41134
}

// installation is how a system gets the runtime.
type installation struct {
	product  string
	lister   string   // its program that lists GPUs
	variable string   // names its root
	folder   string   // of libraries, under the root
	usual    []string // folders, with "" for wherever the loader looks
	names    []string // the newest first
}

func installationOn(system string) installation {
	if system == "windows" { // the display driver puts one in System32
		return installation{"AMD's driver or HIP SDK", "hipInfo", "HIP_PATH", "bin", []string{""},
			[]string{"amdhip64_7.dll", "amdhip64_6.dll", "amdhip64.dll"}}
	}
	return installation{"ROCm", "rocminfo", "ROCM_PATH", "lib", []string{"", "/opt/rocm/lib"},
		[]string{"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5", "libamdhip64.so"}}
}

var installed = installationOn(runtime.GOOS)

// candidates lists the libraries to try, starting under the root that the environment names.
func (i installation) candidates() (paths []string) {
	folders := i.usual
	if root := os.Getenv(i.variable); root != "" {
		folders = append([]string{filepath.Join(root, i.folder)}, folders...)
	}
	for _, folder := range folders {
		for _, name := range i.names {
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); folder == "" || err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

func (d *Driver) load() error {
	names := []string{d.Library}
	if d.Library == "" {
		names = installed.candidates()
	}
	library, err := dl.Open(names...)
	if errors.Is(err, dl.ErrUnsupported) {
		return fmt.Errorf("no AMD GPU can be used: %w", err)
	}
	if err != nil {
		return fmt.Errorf("no HIP runtime is installed (install %s, or set %s): %w", installed.product, installed.variable, err)
	}
	if d.api, err = bind(library); err != nil {
		return err
	}
	if err := d.api.runtimeVersion.Call(uintptr(unsafe.Pointer(&d.version))); err != nil {
		return err
	}
	if major := d.major(); major < 5 || major > 7 {
		return fmt.Errorf("the HIP runtime is version %s, and 5 to 7 are supported: set %s to one of those", d.release(), installed.variable)
	}
	return nil
}

func (d *Driver) major() int { return int(d.version / 10_000_000) }

func (d *Driver) release() string { return fmt.Sprintf("%d.%d", d.major(), d.version/100_000%100) }

func (d *Driver) Devices() ([]gpudevice.Info, error) {
	runtime.LockOSThread() // a failure is cleared on the thread that met it
	defer runtime.UnlockOSThread()
	if err := d.load(); err != nil {
		return nil, err
	}
	var count int32
	err := d.api.deviceCount.Call(uintptr(unsafe.Pointer(&count)))
	if gpudevice.HasStatus(err, gpudevice.StatusNoDevice) || err == nil && count == 0 {
		return nil, fmt.Errorf("HIP %s finds no AMD GPU: %s", d.release(), whyNoDevice("/dev/kfd"))
	}
	if err != nil {
		return nil, fmt.Errorf("start HIP %s: %w", d.release(), err)
	}
	infos := make([]gpudevice.Info, count)
	for id := range infos {
		infos[id], _ = d.describe(id) // Open reports a device's fault, which spoils no other
	}
	return infos, nil
}

// whyNoDevice looks for the usual causes. kfd is the kernel driver's device file.
func whyNoDevice(kfd string) string {
	if runtime.GOOS == "linux" {
		file, err := os.OpenFile(kfd, os.O_RDWR, 0)
		if errors.Is(err, os.ErrNotExist) {
			return kfd + " is missing, so the amdgpu driver is not loaded or this container was not given --device=/dev/kfd --device=/dev/dri"
		}
		if err != nil {
			return fmt.Sprintf("%v: add this user to the group that owns it, usually render", err)
		}
		defer file.Close()
	}
	for _, name := range []string{"HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"} {
		if value, set := os.LookupEnv(name); set {
			return fmt.Sprintf("%s=%q may hide it", name, value)
		}
	}
	return "see whether " + installed.lister + " lists one"
}

func (d *Driver) describe(id int) (info gpudevice.Info, err error) {
	layout := d.api.layout
	properties := make([]byte, 4*layout.size) // with room for fields that a later release adds
	if err := d.api.properties.Call(uintptr(unsafe.Pointer(&properties[0])), uintptr(id)); err != nil {
		return info, err
	}
	info.Name = gpudevice.CString(properties[:textSize])
	info.Arch = gpudevice.CString(properties[layout.arch:][:textSize])
	info.Memory = int64(binary.NativeEndian.Uint64(properties[layout.memory:]))
	attribute := func(which uintptr) int {
		var value uint32
		if err == nil {
			err = d.api.attribute.Call(uintptr(unsafe.Pointer(&value)), which, uintptr(id))
		}
		return int(min(value, math.MaxInt32))
	}
	info.Processors, info.MaxShared = attribute(attributeProcessors), attribute(attributeMaxShared)
	for axis := range info.MaxGrid {
		info.MaxGrid[axis] = attribute(attributeMaxGridX + uintptr(axis))
	}
	return info, err
}

func (d *Driver) Open(id int) (gpudevice.Context, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if _, err := d.describe(id); err != nil {
		return nil, err
	}
	c := &deviceContext{
		Resources: cudalike.Resources{API: &d.api.common},
		api:       d.api, id: uintptr(id), release: d.release(), images: map[gpudevice.CodeHandle]hostmem.Block{},
	}
	if d.major() < 6 { // HIP 5 calls its graphs beta
		return c, nil
	}
	return graphContext{c, cudalike.Graphs{API: &d.api.common}}, nil
}
