//go:build !cgo || !linux

package miopen

import "unsafe"

var binding unsafe.Pointer
