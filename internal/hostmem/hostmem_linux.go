package hostmem

import (
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	page     = 4 << 10
	hugePage = 2 << 20
)

func installedBytes() uint64 {
	least := uint64(math.MaxInt)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		least = (info.Totalram + info.Totalswap) * uint64(info.Unit)
	}
	for _, resource := range []int{unix.RLIMIT_AS, unix.RLIMIT_DATA} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) == nil {
			least = min(least, limit.Cur)
		}
	}
	// A container sees its own control group at the root, in version 2 or 1.
	for _, path := range []string{"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"} {
		text, _ := os.ReadFile(path) // a missing file is no limit, like "max"
		if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
			least = min(least, limit)
		}
	}
	return least
}

func alloc(size int) (Block, error) {
	alignment := page
	if size >= hugePage {
		alignment = hugePage
	}
	mapping, err := unix.Mmap(-1, 0, size+alignment, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return Block{}, fmt.Errorf("allocate %d bytes: %w", size, err)
	}
	if alignment == hugePage {
		_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) // only a hint: small pages work too
	}
	return alignedPart(mapping, size, uintptr(alignment)), nil
}

// Free returns the block to the system. Freeing the zero Block does nothing.
func (b Block) Free() error {
	if b.mapping == nil {
		return nil
	}
	return unix.Munmap(b.mapping)
}

// AdviseHugePages asks for huge pages under a large slice of Go's heap, which makes filling it several times quicker.
func AdviseHugePages(data []byte) {
	if len(data) >= 2*hugePage {
		start := -uintptr(unsafe.Pointer(&data[0])) % page
		_ = unix.Madvise(data[start:], unix.MADV_HUGEPAGE) // only a hint
	}
}
