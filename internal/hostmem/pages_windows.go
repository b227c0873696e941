package hostmem

import (
	"unsafe"

	"golang.org/x/sys/windows"
)

// Map returns zeroed pages that can be read and written. Unlike [Alloc], it does not check that there is room.
func Map(size int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, err
	}
	return unsafe.Slice((*byte)(Pointer(address)), size), nil
}

// Unmap frees all that one call of Map returned.
func Unmap(mapping []byte) error {
	return windows.VirtualFree(uintptr(unsafe.Pointer(&mapping[0])), 0, windows.MEM_RELEASE)
}

// Protect sets the access to whole pages of a mapping.
func Protect(pages []byte, access Access) error {
	var old uint32
	return windows.VirtualProtect(uintptr(unsafe.Pointer(&pages[0])), uintptr(len(pages)), [...]uint32{
		NoAccess: windows.PAGE_NOACCESS, ReadOnly: windows.PAGE_READONLY,
		ReadWrite: windows.PAGE_READWRITE, ReadExecute: windows.PAGE_EXECUTE_READ,
	}[access], &old)
}
