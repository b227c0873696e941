package cpu

import "golang.org/x/sys/unix"

func model() string {
	name, _ := unix.Sysctl("machdep.cpu.brand_string")
	return name
}
