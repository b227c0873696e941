package trial

import (
	"os"

	"golang.org/x/sys/unix"
)

// fenced returns size bytes that end, or else begin, at a page that cannot be touched.
func fenced(size int, atEnd bool) (memory []byte, unmap func() error, err error) {
	page := os.Getpagesize()
	inner := (size/page + 1) * page
	mapping, err := unix.Mmap(-1, 0, inner+2*page, unix.PROT_NONE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, nil, err
	}
	memory = mapping[page:][:inner]
	err = unix.Mprotect(memory, unix.PROT_READ|unix.PROT_WRITE)
	if atEnd {
		memory = memory[inner-size:]
	}
	return memory[:size], func() error { return unix.Munmap(mapping) }, err
}
