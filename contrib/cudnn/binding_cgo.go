//go:build cgo && linux

package cudnn

// #include "../internal/conv/binding.h"
// extern const conv_binding trivet_cudnn;
import "C"

import "unsafe"

var binding = unsafe.Pointer(&C.trivet_cudnn)
