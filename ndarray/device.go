package ndarray

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/trivet/trivet/internal/suggest"
)

// DeviceKind is a family of devices that run the same code.
type DeviceKind uint8

// The kinds of device.
const (
	CPU DeviceKind = iota
	CUDA
	ROCm
	ROCmEmulator
	Vulkan
)

var deviceNames = []string{CPU: "cpu", CUDA: "cuda", ROCm: "rocm", ROCmEmulator: "rocm-emu", Vulkan: "vulkan"}

var devicePackages = []string{CUDA: "runtime/cuda", ROCm: "runtime/rocm", ROCmEmulator: "runtime/rocm/emulator", Vulkan: "runtime/vulkan"}

// String returns "cpu", "cuda", "rocm", "rocm-emu" or "vulkan".
func (k DeviceKind) String() string {
	if int(k) >= len(deviceNames) {
		return fmt.Sprintf("device(%d)", uint8(k))
	}
	return deviceNames[k]
}

// Device is where an array lives or a function runs. The zero value is the CPU.
type Device struct {
	Kind DeviceKind
	ID   int
}

// ParseDevice reads a name such as "cpu", "rocm:1" or "cuda". A missing number means 0.
func ParseDevice(name string) (Device, error) {
	kindName, number, numbered := strings.Cut(strings.ToLower(strings.TrimSpace(name)), ":")
	kind := slices.Index(deviceNames, kindName)
	if kind < 0 {
		return Device{}, fmt.Errorf("unknown device %q%s: want cpu, rocm:N, cuda:N, vulkan:N or rocm-emu",
			name, suggest.Hint(kindName, deviceNames))
	}
	device := Device{Kind: DeviceKind(kind)}
	if numbered {
		id, err := strconv.ParseUint(number, 10, 16)
		if err != nil {
			return Device{}, fmt.Errorf("device %q: want a device's number after the colon, as in %s:0", name, kindName)
		}
		if device.Kind == CPU && id != 0 {
			return Device{}, fmt.Errorf("there is no device %q: all the processors together are the device cpu", name)
		}
		device.ID = int(id)
	}
	return device, nil
}

// String returns the name that ParseDevice reads.
func (d Device) String() string {
	if d.ID == 0 && (d.Kind == CPU || d.Kind == ROCmEmulator) {
		return d.Kind.String()
	}
	return fmt.Sprintf("%v:%d", d.Kind, d.ID)
}

// Memory is what a device implements to hold arrays. Its methods are called from any goroutine, never
// with a size of zero. A copy follows the work queued on [StreamFrom] its context, and is complete on return.
type Memory interface {
	// Alloc returns the address of new memory with any contents, aligned to 256 bytes.
	Alloc(bytes int) (uintptr, error)
	Free(address uintptr) error
	Upload(ctx context.Context, dst uintptr, src []byte) error
	Download(ctx context.Context, dst []byte, src uintptr) error
	Copy(ctx context.Context, dst, src uintptr, bytes int) error
}

var memoryOpeners sync.Map // DeviceKind to func(int) (Memory, error)

// RegisterMemory makes arrays possible on a kind of device. A device's package calls it when imported.
// Open is called for each allocation, and says why if the device with that id cannot be used.
func RegisterMemory(kind DeviceKind, open func(id int) (Memory, error)) {
	memoryOpeners.Store(kind, open)
}

func (d Device) memory() (Memory, error) {
	found, _ := memoryOpeners.Load(d.Kind)
	if open, ok := found.(func(int) (Memory, error)); ok {
		return open(d.ID)
	}
	if d.Kind == CPU || int(d.Kind) >= len(devicePackages) {
		return nil, fmt.Errorf("there is no device %v", d)
	}
	return nil, fmt.Errorf("device %v is not linked into this program: import _ %q",
		d, "github.com/trivet/trivet/"+devicePackages[d.Kind])
}

// Stream is a queue of work on a GPU, which runs in order.
type Stream interface {
	Device() Device
	// Handle returns the driver's own stream: a hipStream_t or a CUstream. Vulkan has none, and gives a number of Trivet's.
	Handle() uintptr
	// Synchronize waits for all that was queued.
	Synchronize() error
}

type streamKey struct{}

// WithStream returns a context that directs the work of calls and copies to stream.
func WithStream(ctx context.Context, stream Stream) context.Context {
	return context.WithValue(ctx, streamKey{}, stream)
}

// StreamFrom returns the stream that ctx carries for device, or nil if it carries none.
func StreamFrom(ctx context.Context, device Device) Stream {
	if stream, ok := ctx.Value(streamKey{}).(Stream); ok && stream.Device() == device {
		return stream
	}
	return nil
}
