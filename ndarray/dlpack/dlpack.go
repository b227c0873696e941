// Package dlpack exchanges arrays with native code, without a copy, as DLPack's managed tensors.
//
// A managed tensor has one owner, who calls its deleter once. Export makes its receiver the owner, and
// Import makes the array the owner. Work that a GPU has queued on a tensor must be complete before either.
package dlpack

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"unsafe"

	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/dltensor"
	"github.com/trivet/trivet/ndarray"
)

const (
	majorVersion = 1
	readOnlyFlag = 1
)

// versioned is a DLManagedTensorVersioned.
type versioned struct {
	major, minor     uint32
	context, deleter uintptr
	flags            uint64
	tensor           dltensor.Tensor
}

// legacy is a DLManagedTensor.
type legacy struct {
	tensor           dltensor.Tensor
	context, deleter uintptr
}

var errNull = errors.New("import a DLPack tensor: the pointer is null")

// Import returns an array over a DLManagedTensorVersioned, which must be row-major. Close the array to
// call the deleter; if Import fails, it has been called. A tensor marked read-only is copied.
func Import(managed unsafe.Pointer) (*ndarray.NDArray, error) {
	if err := checkImport(managed); err != nil {
		return nil, err
	}
	m := (*versioned)(managed)
	if major := m.major; major != majorVersion {
		callDeleter(m.deleter, managed)
		return nil, fmt.Errorf("import a DLPack tensor: its version is %d, want %d", major, majorVersion)
	}
	a, err := adopt(&m.tensor, m.deleter, managed)
	if err != nil || m.flags&readOnlyFlag == 0 {
		return a, err
	}
	defer a.Close()
	return a.To(context.Background(), a.Device())
}

// ImportLegacy is [Import] for a DLManagedTensor, the form from before DLPack 1.0.
func ImportLegacy(managed unsafe.Pointer) (*ndarray.NDArray, error) {
	if err := checkImport(managed); err != nil {
		return nil, err
	}
	m := (*legacy)(managed)
	return adopt(&m.tensor, m.deleter, managed)
}

func checkImport(managed unsafe.Pointer) error {
	switch {
	case managed == nil:
		return errNull
	case dl.Static:
		return fmt.Errorf("import a DLPack tensor: %w", dl.ErrUnsupported)
	}
	return nil
}

var errVulkan = errors.New("each library opens a Vulkan device for itself, and cannot reach another's memory: copy it to the CPU")

func adopt(tensor *dltensor.Tensor, deleter uintptr, managed unsafe.Pointer) (a *ndarray.NDArray, err error) {
	device, err := tensor.Device.Device()
	if device.Kind == ndarray.Vulkan {
		err = errVulkan
	}
	if err == nil {
		a, err = tensor.Array(device, func() error {
			callDeleter(deleter, managed)
			return nil
		})
	}
	if err != nil {
		callDeleter(deleter, managed)
		return nil, fmt.Errorf("import a DLPack tensor: %w", err)
	}
	return a, nil
}

func callDeleter(deleter uintptr, managed unsafe.Pointer) {
	if deleter != 0 {
		dl.Call(deleter, uintptr(managed))
	}
}

// Export returns a DLManagedTensorVersioned over a's memory. The memory stays valid until the deleter is
// called, from any thread, even if a is closed or dropped first.
func Export(a *ndarray.NDArray) (unsafe.Pointer, error) {
	return lend(a, func(tensor dltensor.Tensor) unsafe.Pointer {
		return unsafe.Pointer(&versioned{major: majorVersion, deleter: loanDeleter(), tensor: tensor})
	})
}

// ExportLegacy is [Export] for a DLManagedTensor, the form from before DLPack 1.0.
func ExportLegacy(a *ndarray.NDArray) (unsafe.Pointer, error) {
	return lend(a, func(tensor dltensor.Tensor) unsafe.Pointer {
		return unsafe.Pointer(&legacy{deleter: loanDeleter(), tensor: tensor})
	})
}

// loan keeps an exported array, and the Go memory that describes it, in place.
type loan struct {
	array  *ndarray.NDArray
	pinner runtime.Pinner
}

var loans sync.Map // a managed tensor's address to its *loan

// loanDeleter is one callback for all tensors, since a process can make only so many.
var loanDeleter = sync.OnceValue(func() uintptr {
	return dl.NewCallback(func(managed uintptr) uintptr {
		found, _ := loans.LoadAndDelete(managed)
		if l, ok := found.(*loan); ok {
			l.pinner.Unpin()
			_ = l.array.Close() // a deleter has no way to report
		}
		return 0
	})
})

func lend(a *ndarray.NDArray, wrap func(dltensor.Tensor) unsafe.Pointer) (unsafe.Pointer, error) {
	if dl.Static {
		return nil, fmt.Errorf("export a DLPack tensor: %w", dl.ErrUnsupported)
	}
	if a != nil && a.Device().Kind == ndarray.ROCmEmulator {
		return nil, errors.New("export a DLPack tensor: no other library can reach the emulator's memory: copy it to the CPU")
	}
	if a != nil && a.Device().Kind == ndarray.Vulkan {
		return nil, fmt.Errorf("export a DLPack tensor: %w", errVulkan)
	}
	shared, err := a.Share()
	if err != nil {
		return nil, fmt.Errorf("export a DLPack tensor: %w", err)
	}
	l := &loan{array: shared}
	tensor := dltensor.Describe(shared, make([]int64, 2*shared.Rank()+1))
	managed := wrap(tensor)
	l.pinner.Pin(managed)
	l.pinner.Pin(tensor.Shape)
	if host, err := shared.Bytes(); err == nil && len(host) > 0 {
		l.pinner.Pin(&host[0])
	}
	loans.Store(uintptr(managed), l)
	return managed, nil
}
