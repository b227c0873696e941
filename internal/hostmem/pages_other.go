//go:build !unix && !windows

package hostmem

import "errors"

// Map takes memory from Go's heap. No module runs on this system, so blocks only serve reading and saving.
func Map(size int) ([]byte, error) { return make([]byte, size), nil }

// Unmap leaves the memory to the garbage collector.
func Unmap([]byte) error { return nil }

// Protect fails.
func Protect([]byte, Access) error { return errors.ErrUnsupported }
