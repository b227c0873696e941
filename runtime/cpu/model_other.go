//go:build !darwin && !windows

package cpu

import (
	"os"
	"strings"
)

// model names the processor, or is "" where the system does not say.
func model() string {
	info, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(info)) {
		if key, name, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return name
		}
	}
	return ""
}
