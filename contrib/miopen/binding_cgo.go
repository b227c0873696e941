//go:build cgo && linux

package miopen

// #include "../internal/conv/binding.h"
// extern const conv_binding trivet_miopen;
import "C"

import "unsafe"

var binding = unsafe.Pointer(&C.trivet_miopen)
