//go:build !trivet_static

package dl

import (
	"errors"
	"fmt"
	"runtime"

	"github.com/ebitengine/purego"
)

// Static reports whether the program was built with the tag trivet_static.
const Static = false

// ErrUnsupported is the error of a load that this program cannot do, whatever is installed.
var ErrUnsupported = fmt.Errorf("no such library can be loaded on %s: %w", runtime.GOOS, errors.ErrUnsupported)

func register(function any, address uintptr) { purego.RegisterFunc(function, address) }

// Call calls the function at address with integers and pointers. It is several times quicker than Bind's
// functions. A Go pointer converted in the argument list stays valid for the call.
//
//go:uintptrescapes
func Call(address uintptr, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(address, args...)
	return result
}

// NewCallback returns an address at which C can call a function. It is never freed, and a process can make only so many.
func NewCallback(function any) uintptr { return purego.NewCallback(function) }
