package gpudevice

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/trivet/trivet/internal/dl"
)

// Binder looks up the functions of a vendor's library, each of which returns a status.
type Binder struct {
	Library *dl.Library
	// Explain turns a status other than zero into an error.
	Explain func(status int32) error

	missing []error
}

// Entry is one function of a vendor's library.
type Entry struct {
	name    string
	address uintptr
	explain func(status int32) error
}

// Need looks up a function that the library must have.
func (b *Binder) Need(name string) Entry {
	address, err := b.Library.Symbol(name)
	b.missing = append(b.missing, err)
	return Entry{name, address, b.Explain}
}

// Want looks up a function that older libraries lack.
func (b *Binder) Want(name string) Entry {
	address, _ := b.Library.Symbol(name) // calling it says what is missing
	return Entry{name, address, b.Explain}
}

// Err names the needed functions that were not found.
func (b *Binder) Err() error { return errors.Join(b.missing...) }

// Found reports whether the library has the function.
func (e *Entry) Found() bool { return e.address != 0 }

// Call calls the function. A Go pointer converted in the argument list stays valid for the call.
//
//go:uintptrescapes
func (e *Entry) Call(args ...uintptr) error {
	if !e.Found() {
		return fmt.Errorf("the GPU driver has no %s: install a newer one", e.name)
	}
	if status := e.Status(args...); status != 0 {
		return fmt.Errorf("%s: %w", e.name, e.explain(status))
	}
	return nil
}

// Status calls a function that was found, and returns its status as it is.
//
//go:uintptrescapes
func (e *Entry) Status(args ...uintptr) int32 { return int32(dl.Call(e.address, args...)) }

// Value calls a function that returns a number, in place of a status.
//
//go:uintptrescapes
func (e *Entry) Value(args ...uintptr) uintptr { return dl.Call(e.address, args...) }

// Text calls a function that takes a status and returns a string, in place of a status.
func (e *Entry) Text(status int32) string { return dl.String(dl.Call(e.address, uintptr(status))) }

// StatusError is a failure that a vendor's library reported.
type StatusError struct {
	Status int32
	Text   string
}

// Statuses that have the same number in CUDA and HIP.
const (
	StatusInvalidValue = 1
	StatusOutOfMemory  = 2
	StatusNoDevice     = 100
)

func (e *StatusError) Error() string { return fmt.Sprintf("%s (error %d)", e.Text, e.Status) }

// Is makes the library's own out-of-memory status match ErrOutOfMemory.
func (e *StatusError) Is(target error) bool {
	return target == ErrOutOfMemory && e.Status == StatusOutOfMemory
}

// HasStatus reports whether err comes from a vendor's function that returned status.
func HasStatus(err error, status int32) bool {
	failure, ok := errors.AsType[*StatusError](err)
	return ok && failure.Status == status
}

// CString returns the text before the first NUL of a buffer that C filled.
func CString(buffer []byte) string {
	text, _, _ := bytes.Cut(buffer, []byte{0})
	return string(text)
}
