// Package dl loads the system's shared libraries and calls their functions, without cgo. It builds everywhere.
// Outside Linux and Windows, and with the build tag trivet_static, each load returns ErrUnsupported.
//
// It alone imports purego, which makes a program link the C library.
package dl

import (
	"errors"
	"os"
	"strings"
	"unsafe"

	"github.com/trivet/trivet/internal/hostmem"
)

// Library is a loaded shared library. Its symbols are bound at once and are not visible to others.
type Library struct {
	handle uintptr
	file   *os.File // the memory file behind a library from OpenBytes
}

// Open loads the first of names, each a path or a soname, that loads. Its error says why each did not.
func Open(names ...string) (*Library, error) {
	failures := make([]string, len(names))
	for i, name := range names {
		handle, err := open(name)
		if err == nil {
			return &Library{handle: handle}, nil
		}
		if errors.Is(err, ErrUnsupported) {
			return nil, err
		}
		failures[i] = err.Error()
	}
	return nil, errors.New(strings.Join(failures, "; "))
}

// Bind sets *function, a variable of function type, to call the named symbol.
func (l *Library) Bind(function any, name string) error {
	address, err := l.Symbol(name)
	if err == nil {
		register(function, address)
	}
	return err
}

// String copies the NUL-terminated string at address, which may be null.
func String(address uintptr) string {
	if address == 0 {
		return ""
	}
	start, length := hostmem.Pointer(address), 0
	for *(*byte)(unsafe.Add(start, length)) != 0 {
		length++
	}
	return string(unsafe.Slice((*byte)(start), length))
}
