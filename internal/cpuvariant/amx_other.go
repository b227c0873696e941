//go:build !(linux && amd64)

package cpuvariant

func mayUseTiles() bool { return false }
