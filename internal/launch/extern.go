package launch

import (
	"reflect"
	"sync"

	"github.com/trivet/trivet/runtime/packed"
)

// externLibrary is a native library, and the function that calls into it.
type externLibrary struct {
	function packed.Func
	load     func() error
}

var externLibraries sync.Map // the function's name in the registry to externLibrary

// RegisterExternLibrary says that the function registered under name works only once load has succeeded.
func RegisterExternLibrary(name string, function packed.Func, load func() error) {
	externLibraries.Store(name, externLibrary{function, load})
}

// LoadExternLibrary loads what the function that the registry gave for name needs, if anything. A function with
// which a program has overridden the library's own needs nothing.
func LoadExternLibrary(name string, function packed.Func) error {
	found, _ := externLibraries.Load(name)
	library, ok := found.(externLibrary)
	if !ok || reflect.ValueOf(function).Pointer() != reflect.ValueOf(library.function).Pointer() {
		return nil
	}
	return library.load()
}
