//go:build !linux && !darwin && !windows

package hostmem

import "math"

// installedBytes only refuses the absurd, on a system where no module runs.
func installedBytes() uint64 { return min(1<<40, math.MaxInt) }
