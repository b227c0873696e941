// Package hostmem allocates large blocks outside Go's heap, where they neither pace the garbage
// collector nor wait for it, and refuses sizes that the process has no room for.
package hostmem

import (
	"fmt"
	"os"
	"unsafe"
)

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

func alloc(size int) (Block, error) {
	alignment := os.Getpagesize()
	if hugePage > 0 && size >= hugePage {
		alignment = hugePage
	}
	mapping, err := Map(size + alignment)
	if err != nil {
		return Block{}, fmt.Errorf("allocate %d bytes: %w", size, err)
	}
	mapped.Add(int64(len(mapping)))
	if alignment == hugePage {
		adviseHugePages(mapping)
	}
	return Block{Bytes: alignedRest(mapping, alignment)[:size], mapping: mapping}, nil
}

// alignedRest returns data from its first multiple of alignment on.
func alignedRest(data []byte, alignment int) []byte {
	return data[-uintptr(unsafe.Pointer(&data[0]))%uintptr(alignment):]
}

// Free returns the block to the system. Freeing the zero Block does nothing.
func (b Block) Free() error {
	if b.mapping == nil {
		return nil
	}
	if err := Unmap(b.mapping); err != nil {
		return err
	}
	mapped.Add(-int64(len(b.mapping)))
	return nil
}

// AdviseHugePages asks for huge pages under a large slice of Go's heap, which makes filling it several times quicker.
func AdviseHugePages(data []byte) {
	if hugePage > 0 && len(data) >= 2*hugePage {
		adviseHugePages(alignedRest(data, os.Getpagesize()))
	}
}

// Access is what may be done with a page. None lets it be both written and run.
type Access int

// The kinds of access.
const (
	NoAccess Access = iota
	ReadOnly
	ReadWrite
	ReadExecute
)
