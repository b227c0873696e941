package conv

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"unsafe"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
)

// Library is a vendor's convolution library, which is loaded when a model that calls it is opened, or at its first call.
type Library struct {
	Name   string
	Prefix string // of its functions' names in the registry
	Device ndarray.DeviceKind
	// Variable is the environment variable that may hold the library's path. If it is empty, Files are tried.
	Variable string
	Files    func() []string
	// Binding points to a conv_binding; see binding.h. It is nil in a build without cgo.
	Binding unsafe.Pointer

	loading sync.Mutex
	loaded  atomic.Bool
}

// Register adds the library's functions to the registry.
func (l *Library) Register() {
	registry.MustRegister(l.Prefix+setupName, packed.Func(l.setup))
	forward := packed.Func(l.forward)
	registry.MustRegister(l.Prefix+forwardName, forward)
	launch.RegisterExternLibrary(l.Prefix+forwardName, forward, l.Load)
}

// Load loads the library if that has not been done, or says why it cannot be.
func (l *Library) Load() error {
	if l.loaded.Load() {
		return nil
	}
	l.loading.Lock()
	defer l.loading.Unlock()
	if l.loaded.Load() {
		return nil
	}
	files := l.Files()
	if path := os.Getenv(l.Variable); path != "" {
		files = []string{path}
	}
	if err := l.bind(files); err != nil {
		return fmt.Errorf("load %s: %w", l.Name, err)
	}
	l.loaded.Store(true)
	return nil
}
