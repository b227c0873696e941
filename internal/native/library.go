// Package native loads a module's CPU code and calls it, on Linux, macOS and Windows, with no C library and no cgo.
// The code is the same on each: an ELF library that stands alone, with System V's or Arm's calling convention.
package native

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"github.com/trivet/trivet/internal/hostmem"
)

// Supported returns an error if code cannot be called on this system.
func Supported() error {
	if !supported {
		return fmt.Errorf("running a module needs Linux, macOS or Windows on amd64 or arm64, and this is %s/%s: %w",
			runtime.GOOS, runtime.GOARCH, errors.ErrUnsupported)
	}
	return nil
}

// Library is code in memory.
type Library struct {
	memory    []byte
	functions map[string]uint64 // offsets in memory
	masked    bool
}

// Function is a function of a Library, which takes three integers or pointers.
type Function struct {
	address uintptr
	masked  bool // signals are blocked while it runs
}

// Load maps a library for this machine's architecture. AnySystem says that it was compiled to leave alone what some
// system reserves: the red zone on x86-64, and x18 and x28 on arm64.
func Load(library []byte, anySystem bool) (*Library, error) {
	if err := Supported(); err != nil {
		return nil, err
	}
	masked := false
	if !anySystem {
		var err error
		if masked, err = admitLinuxCode(runtime.GOOS, runtime.GOARCH, iscgo); err != nil {
			return nil, err
		}
	}
	image, err := readImage(library, uint64(os.Getpagesize()))
	if err != nil {
		return nil, err
	}
	memory, err := hostmem.Map(len(image.pages) * os.Getpagesize())
	if err != nil {
		return nil, fmt.Errorf("map memory for code: %w", err)
	}
	if err := image.install(memory); err != nil {
		return nil, errors.Join(err, hostmem.Unmap(memory))
	}
	return &Library{memory: memory, functions: image.functions, masked: masked}, nil
}

// iscgo is set if a C library is linked, by cgo or purego. Go then keeps the goroutine in thread-local storage.
//
//go:linkname iscgo runtime.iscgo
var iscgo bool

// admitLinuxCode says how a system runs code that was compiled for Linux alone.
func admitLinuxCode(system, arch string, hasLibc bool) (masked bool, err error) {
	switch {
	case arch != "arm64": // only Windows may write to the red zone, and only a debugger is known to
		return false, nil
	case system == "linux": // without a C library, Go's signal handler takes the goroutine from x28
		return !hasLibc, nil
	}
	return false, fmt.Errorf("it was compiled for Linux alone, and may use the register x18, which %s reserves: "+
		"compile the model again with this release of Trivet", system)
}

// install copies the segments to writable memory, and only then lets any of it run.
func (m *image) install(memory []byte) error {
	for _, segment := range m.segments {
		copy(memory[segment.Vaddr:], segment.Data)
	}
	for start := 0; start < len(m.pages); {
		flags, end := m.pages[start], len(m.pages)
		if alike := slices.IndexFunc(m.pages[start:], func(f elf.ProgFlag) bool { return f != flags }); alike >= 0 {
			end = start + alike
		}
		if err := protect(memory[start*os.Getpagesize():end*os.Getpagesize()], flags); err != nil {
			return err
		}
		start = end
	}
	return nil
}

func protect(pages []byte, flags elf.ProgFlag) error {
	switch {
	case flags&elf.PF_W != 0:
		return nil
	case flags&elf.PF_X == 0:
		return hostmem.Protect(pages, hostmem.ReadOnly)
	}
	if err := hostmem.Protect(pages, hostmem.ReadExecute); err != nil {
		return fmt.Errorf("make memory executable: %w: %s", err, executePermission)
	}
	return flushInstructions(pages)
}

// Function finds a function by name. It is valid until Close.
func (l *Library) Function(name string) (Function, error) {
	offset, found := l.functions[name]
	if !found {
		return Function{}, fmt.Errorf("undefined symbol: %s", name)
	}
	return Function{uintptr(unsafe.Pointer(&l.memory[offset])), l.masked}, nil
}

// Close unmaps the library. Call it once, when none of its code is running.
func (l *Library) Close() error { return hostmem.Unmap(l.memory) }
