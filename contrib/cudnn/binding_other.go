//go:build !cgo || !linux

package cudnn

import "unsafe"

var binding unsafe.Pointer
