package hostmem

import (
	"math"

	"golang.org/x/sys/unix"
)

// installedBytes counts no swap, whose files macOS makes as it needs them.
func installedBytes() uint64 {
	size, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return math.MaxInt
	}
	return size
}
