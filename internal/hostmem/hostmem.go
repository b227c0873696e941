// Package hostmem allocates large blocks outside Go's heap, where they neither pace the garbage
// collector nor wait for it.
package hostmem

import (
	"fmt"
	"sync"
	"unsafe"
)

var installed = sync.OnceValue(installedBytes)

// Check refuses a size that this process could never hold. Go's allocator would end the process instead.
func Check(size int) error {
	if limit := installed(); size < 0 || uint64(size) > limit {
		return fmt.Errorf("%d bytes is more than this machine's memory or the process's limit, %d bytes", size, limit)
	}
	return nil
}

// Pointer turns an address outside Go's heap into a pointer.
func Pointer(address uintptr) unsafe.Pointer { return *(*unsafe.Pointer)(unsafe.Pointer(&address)) }

// Block is zeroed memory that starts on a page boundary. It has an address even when it is empty.
type Block struct {
	Bytes   []byte
	mapping []byte
}

// Alloc returns a block of size bytes, on huge pages where the system grants them.
func Alloc(size int) (Block, error) {
	if err := Check(size); err != nil {
		return Block{}, err
	}
	return alloc(size)
}

// Address returns where the block starts.
func (b Block) Address() uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b.Bytes))) }

// alignedPart returns size bytes of mapping that start at a multiple of alignment.
func alignedPart(mapping []byte, size int, alignment uintptr) Block {
	start := int(-uintptr(unsafe.Pointer(&mapping[0])) % alignment)
	return Block{Bytes: mapping[start : start+size], mapping: mapping}
}
