//go:build !trivet_static

package dl

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"sync"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

const noLoad = 4 // RTLD_NOLOAD

// onOneThread keeps a call and the dlerror that follows it together: the error belongs to the thread.
func onOneThread(call func() (uintptr, error)) (uintptr, error) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	return call()
}

func open(name string) (uintptr, error) {
	return onOneThread(func() (uintptr, error) { return purego.Dlopen(name, purego.RTLD_NOW|purego.RTLD_LOCAL) })
}

func unload(handle uintptr) error {
	_, err := onOneThread(func() (uintptr, error) { return 0, purego.Dlclose(handle) })
	return err
}

// OpenBytes loads a library from memory, touching no disk. Each call makes a separate instance.
func OpenBytes(image []byte) (*Library, error) {
	descriptor, err := unix.MemfdCreate("trivet", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create a memory file for native code: %w", err)
	}
	library := &Library{file: os.NewFile(uintptr(descriptor), fmt.Sprintf("/proc/self/fd/%d", descriptor))}
	if _, err = library.file.Write(image); err == nil {
		library.handle, err = open(library.file.Name())
	}
	if err != nil {
		if _, missing := os.Stat(library.file.Name()); missing != nil {
			err = fmt.Errorf("%w: /proc must be mounted", err)
		}
		return nil, errors.Join(fmt.Errorf("load native code: %w", err), library.file.Close())
	}
	return library, nil
}

// Symbol returns the address of a function or variable.
func (l *Library) Symbol(name string) (uintptr, error) {
	if strings.ContainsRune(name, 0) {
		return 0, fmt.Errorf("undefined symbol %q", name)
	}
	return onOneThread(func() (uintptr, error) { return purego.Dlsym(l.handle, name) })
}

// resident holds the files of libraries that would not unload. The loader knows a library by its path, so
// if their descriptors were reused it would hand out their code in place of another's.
var resident sync.Map

// Close unloads the library. Call it once, when none of its code is running.
func (l *Library) Close() error {
	if err := unload(l.handle); err != nil || l.file == nil {
		return err
	}
	handle, err := onOneThread(func() (uintptr, error) { return purego.Dlopen(l.file.Name(), purego.RTLD_LAZY|noLoad) })
	if err != nil {
		return l.file.Close()
	}
	resident.Store(l.file, nil)
	return unload(handle)
}
