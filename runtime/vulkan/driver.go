package vulkan

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/gpudevice"
)

const (
	loaderVariable   = "TRIVET_VULKAN"
	validateVariable = "TRIVET_VULKAN_VALIDATE"
)

// driver finds the devices of all Vulkan's drivers. The loader is loaded when they are first listed.
type driver struct {
	api      *api
	instance uintptr
	adapters []*adapter
	// complaint is the validation layer's first message. Every later use of a device fails with it.
	complaint atomic.Pointer[string]
}

func loaderName() string {
	if runtime.GOOS == "windows" {
		return "vulkan-1.dll"
	}
	return "libvulkan.so.1"
}

var errNoDevice = errors.New("the Vulkan loader finds no device: install the GPU's Vulkan driver, and check it with vulkaninfo " +
	"(a container on NVIDIA's GPUs needs NVIDIA_DRIVER_CAPABILITIES to include graphics)")

// preference orders the types of device, so that vulkan:0 is the best.
var preference = []uint32{deviceDiscrete, deviceIntegrated, deviceVirtual, deviceOther, deviceSoftware}

func (d *driver) Devices() ([]gpudevice.Info, error) {
	library, err := dl.Open(cmp.Or(os.Getenv(loaderVariable), loaderName()))
	if errors.Is(err, dl.ErrUnsupported) {
		return nil, fmt.Errorf("no Vulkan device can be used: %w", err)
	}
	if err != nil {
		return nil, fmt.Errorf("no Vulkan loader is installed (Debian's is libvulkan1; %s names another): %w", loaderVariable, err)
	}
	if d.api, err = bind(library); err != nil {
		return nil, err
	}
	var handles []uintptr
	if err = d.start(os.Getenv(validateVariable) == "1"); err == nil {
		handles, err = enumerate(0, func(count *uint32, results *uintptr) error {
			return d.api.enumerateDevices.Call(d.instance, uintptr(unsafe.Pointer(count)), uintptr(unsafe.Pointer(results)))
		})
	}
	if errors.Is(err, status(statusIncompatibleDriver)) || errors.Is(err, status(statusInitializationFailed)) || err == nil && len(handles) == 0 {
		return nil, errNoDevice
	}
	if err != nil {
		return nil, fmt.Errorf("start Vulkan: %w", err)
	}
	for _, handle := range handles {
		d.adapters = append(d.adapters, d.describe(handle))
	}
	rank := func(a *adapter) int {
		if a.fault != nil {
			return len(preference)
		}
		return slices.Index(preference, a.core.properties.deviceType)
	}
	slices.SortStableFunc(d.adapters, func(a, b *adapter) int { return rank(a) - rank(b) })
	infos := make([]gpudevice.Info, len(d.adapters))
	for id, a := range d.adapters {
		infos[id] = a.info()
	}
	return infos, nil
}

// start creates the instance.
func (d *driver) start(validate bool) error {
	info := instanceCreateInfo{
		sType:            typeInstance,
		pApplicationInfo: &applicationInfo{sType: typeApplicationInfo, pEngineName: cString("Trivet"), apiVersion: version13},
	}
	if validate {
		info.enabledLayerCount, info.ppEnabledLayerNames = cStrings("VK_LAYER_KHRONOS_validation")
		info.enabledExtensionCount, info.ppEnabledExtensionNames = cStrings("VK_EXT_debug_utils")
	}
	err := d.api.createInstance.Call(uintptr(unsafe.Pointer(&info)), 0, uintptr(unsafe.Pointer(&d.instance)))
	if errors.Is(err, status(statusLayerNotPresent)) && validate {
		return fmt.Errorf("%s asks for Khronos' validation layer: install it, or set VK_LAYER_PATH: %w", validateVariable, err)
	}
	if err != nil || !validate {
		return err
	}
	messenger := debugUtilsMessengerCreateInfoEXT{
		sType: typeDebugUtilsMessenger, messageSeverity: severityWarning | severityError, messageType: messageValidation,
		pfnUserCallback: dl.NewCallback(d.hear),
	}
	create := d.extension("vkCreateDebugUtilsMessengerEXT")
	return result(dl.Call(create, d.instance, uintptr(unsafe.Pointer(&messenger)), 0, uintptr(unsafe.Pointer(new(uintptr)))))
}

// hear takes a message of the validation layer, and has the layer keep the faulty call from the driver.
func (d *driver) hear(_, _ uintptr, data *debugUtilsMessengerCallbackDataEXT, _ uintptr) (abort uintptr) {
	message := dl.String(data.pMessage)
	d.complaint.CompareAndSwap(nil, &message)
	return 1
}

// validated returns the validation layer's complaint if there is one, and otherwise err.
func (d *driver) validated(err error) error {
	if message := d.complaint.Load(); message != nil {
		return fmt.Errorf("the Vulkan validation layer reports: %s", *message)
	}
	return err
}

// extension returns the address of a function that the loader does not export, or zero.
func (d *driver) extension(name string) uintptr {
	return d.api.procAddress.Value(d.instance, uintptr(unsafe.Pointer(cString(name))))
}

// result turns what such a function returned into an error.
func result(returned uintptr) error {
	if code := status(returned); code != 0 {
		return code
	}
	return nil
}

func (d *driver) Open(id int) (gpudevice.Context, error) {
	a := d.adapters[id]
	if a.fault != nil {
		return nil, fmt.Errorf("%s: %w", a.name(), a.fault)
	}
	return d.open(a)
}
