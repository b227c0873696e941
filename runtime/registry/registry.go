// Package registry is the process's table from names to packed functions. Module loaders, library calls and
// a program's own extern functions are found here. It is safe to use from any goroutine, and a lookup takes no lock.
package registry

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/runtime/packed"
)

// ErrNotFound is the error of a name that has no function.
var ErrNotFound = errors.New("not registered")

var functions sync.Map // string to packed.Func

// Register adds a packed.Func, or any Go function that [packed.Wrap] accepts. The name must be free.
func Register(name string, function any) error {
	f, err := wrap(name, function)
	if err != nil {
		return err
	}
	if _, taken := functions.LoadOrStore(name, f); taken {
		return fmt.Errorf("function %q is already registered: use Override to replace it", name)
	}
	return nil
}

// MustRegister is Register for a package's init function: it panics on an error.
func MustRegister(name string, function any) {
	if err := Register(name, function); err != nil {
		panic(err)
	}
}

// Override is Register, but replaces a function that has the name. Those who already hold that one keep it.
func Override(name string, function any) error {
	f, err := wrap(name, function)
	if err == nil {
		functions.Store(name, f)
	}
	return err
}

func wrap(name string, function any) (packed.Func, error) {
	if name == "" {
		return nil, errors.New("cannot register a function without a name")
	}
	return packed.Wrap(name, function)
}

// Remove takes a function out of the registry, and reports whether it was there.
func Remove(name string) bool {
	_, found := functions.LoadAndDelete(name)
	return found
}

// Lookup returns the function that has the name, or nil.
func Lookup(name string) packed.Func {
	found, _ := functions.Load(name)
	f, _ := found.(packed.Func)
	return f
}

// Get returns the function that has the name. Its error wraps ErrNotFound and suggests near names.
func Get(name string) (packed.Func, error) {
	if f := Lookup(name); f != nil {
		return f, nil
	}
	return nil, fmt.Errorf("function %q is %w%s", name, ErrNotFound, suggest.Hint(name, Names()))
}

// Names returns every name, sorted.
func Names() []string {
	var names []string
	for key := range functions.Range {
		name, _ := key.(string)
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}
