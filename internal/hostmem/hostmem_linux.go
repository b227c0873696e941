package hostmem

import (
	"io/fs"
	"math"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// hugePage is the size of the pages that the system grants on advice.
const hugePage = 2 << 20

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

func adviseHugePages(pages []byte) {
	_ = unix.Madvise(pages, unix.MADV_HUGEPAGE) // only a hint: small pages work too
}
