// Package hostmem allocates large blocks outside Go's heap, where they neither pace the garbage
// collector nor wait for it, and refuses sizes that the process has no room for.
package hostmem

import "unsafe"

// Pointer turns an address outside Go's heap into a pointer.
func Pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// Block is zeroed memory that starts on a page boundary. It has an address even when it is empty.
type Block struct {
	Bytes   []byte
	mapping []byte
}

// Alloc returns a block of size bytes, on huge pages where the system grants them.
func Alloc(size int) (Block, error) { return ifRoom(size, alloc) }

// Make returns size zero bytes of Go's heap, if there is room for them.
func Make(size int) ([]byte, error) {
	return ifRoom(size, func(size int) ([]byte, error) { return make([]byte, size), nil })
}

// Address returns where the block starts.
func (b Block) Address() uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b.Bytes))) }

// alignedPart returns size bytes of mapping that start at a multiple of alignment.
func alignedPart(mapping []byte, size int, alignment uintptr) Block {
	start := int(-uintptr(unsafe.Pointer(&mapping[0])) % alignment)
	return Block{Bytes: mapping[start : start+size], mapping: mapping}
}
