//go:build !trivet_static

package dl

import (
	"fmt"
	"path/filepath"

	"golang.org/x/sys/windows"
)

// open looks for a bare name beside the program and in System32, and never in the working folder or on PATH.
func open(name string) (uintptr, error) {
	search := uintptr(windows.LOAD_LIBRARY_SEARCH_DEFAULT_DIRS)
	if filepath.IsAbs(name) {
		search |= windows.LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR // for the libraries that it needs
	}
	handle, err := windows.LoadLibraryEx(name, 0, search)
	if err != nil {
		return 0, fmt.Errorf("%s: %w", name, err)
	}
	return uintptr(handle), nil
}

// OpenBytes returns ErrUnsupported.
func OpenBytes([]byte) (*Library, error) { return nil, ErrUnsupported }

// Symbol returns the address of a function or variable.
func (l *Library) Symbol(name string) (uintptr, error) {
	address, err := windows.GetProcAddress(windows.Handle(l.handle), name)
	if err != nil {
		return 0, fmt.Errorf("undefined symbol %q: %w", name, err)
	}
	return address, nil
}

// Close unloads the library. Call it once, when none of its code is running.
func (l *Library) Close() error { return windows.FreeLibrary(windows.Handle(l.handle)) }
