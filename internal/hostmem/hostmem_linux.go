package hostmem

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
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
	return min(least, groupLimit(os.DirFS("/")))
}

// groupLimit returns the least limit of the process's control group and those above it, in version 2 or 1.
// A container may see its own group at the root, whatever its name.
func groupLimit(root fs.FS) uint64 {
	least := uint64(math.MaxInt)
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for _, version := range []struct{ controller, mount, file string }{
		{"", "sys/fs/cgroup", "memory.max"}, {"memory", "sys/fs/cgroup/memory", "memory.limit_in_bytes"},
	} {
		_, group, _ := strings.Cut(string(groups), ":"+version.controller+":")
		group, _, _ = strings.Cut(group, "\n")
		for group = path.Clean("/" + group); ; group = path.Dir(group) {
			text, _ := fs.ReadFile(root, path.Join(version.mount, group, version.file)) // a missing file is no limit, like "max"
			if limit, err := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64); err == nil {
				least = min(least, limit)
			}
			if group == "/" {
				break
			}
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
	mapped.Add(int64(len(mapping)))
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
	if err := unix.Munmap(b.mapping); err != nil {
		return err
	}
	mapped.Add(-int64(len(b.mapping)))
	return nil
}

// AdviseHugePages asks for huge pages under a large slice of Go's heap, which makes filling it several times quicker.
func AdviseHugePages(data []byte) {
	if len(data) >= 2*hugePage {
		start := -uintptr(unsafe.Pointer(&data[0])) % page
		_ = unix.Madvise(data[start:], unix.MADV_HUGEPAGE) // only a hint
	}
}
