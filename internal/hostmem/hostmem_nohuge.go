//go:build !linux

package hostmem

// hugePage is zero where the system takes no advice on huge pages.
const hugePage = 0

func adviseHugePages([]byte) {}
