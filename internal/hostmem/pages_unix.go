//go:build unix

package hostmem

import "golang.org/x/sys/unix"

// Map returns zeroed pages that can be read and written. Unlike [Alloc], it does not check that there is room.
func Map(size int) ([]byte, error) {
	return unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
}

// Unmap frees all that one call of Map returned.
func Unmap(mapping []byte) error { return unix.Munmap(mapping) }

// Protect sets the access to whole pages of a mapping.
func Protect(pages []byte, access Access) error {
	return unix.Mprotect(pages, [...]int{
		NoAccess: unix.PROT_NONE, ReadOnly: unix.PROT_READ,
		ReadWrite: unix.PROT_READ | unix.PROT_WRITE, ReadExecute: unix.PROT_READ | unix.PROT_EXEC,
	}[access])
}
