//go:build trivet_static

package dl

import (
	"errors"
	"fmt"
)

// Static reports whether the program was built with the tag trivet_static.
const Static = true

// ErrUnsupported is the error of every load.
var ErrUnsupported = fmt.Errorf("this program was built with the tag trivet_static, so it can load no GPU driver or other library: "+
	"build it without that tag: %w", errors.ErrUnsupported)

// Nothing loads, so there is no address to call. Code that gets one from elsewhere checks Static first.

func register(any, uintptr) { panic(ErrUnsupported) }

// Call is never reached.
func Call(uintptr, ...uintptr) uintptr { panic(ErrUnsupported) }

// NewCallback is never reached.
func NewCallback(any) uintptr { panic(ErrUnsupported) }
