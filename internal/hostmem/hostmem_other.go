//go:build !linux

package hostmem

const page = 4 << 10

// Where modules cannot run, blocks only serve reading and saving, and Go's heap will do.

func installedBytes() uint64 { return 1 << 40 }

func alloc(size int) (Block, error) { return alignedPart(make([]byte, size+page), size, page), nil }

// Free leaves the block to the garbage collector.
func (b Block) Free() error { return nil }

// AdviseHugePages does nothing here.
func AdviseHugePages([]byte) {}
