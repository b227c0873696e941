//go:build !linux

package toolchain

import (
	"errors"

	"github.com/trivet/trivet/compiler/internal/target"
)

func findNVRTC(*target.GPU) (tool, error) {
	return nil, errors.New("compiling for NVIDIA GPUs needs Linux")
}
