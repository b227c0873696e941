package cpuvariant

import (
	"sync"

	"golang.org/x/sys/unix"
)

// mayUseTiles asks Linux for the tile registers, once. Without that permission the first tile instruction is illegal.
var mayUseTiles = sync.OnceValue(func() bool {
	const requestPermission, tileData = 0x1023, 18 // ARCH_REQ_XCOMP_PERM, XFEATURE_XTILEDATA
	_, _, errno := unix.Syscall(unix.SYS_ARCH_PRCTL, requestPermission, tileData, 0)
	return errno == 0
})
