// Package tvmlib loads host libraries that Apache TVM compiled, with neither TVM's runtime nor cgo.
// Importing it registers the format "so":
//
//	import _ "github.com/trivet/trivet/runtime/tvmlib"
//
//	module, err := runtime.LoadFile("kernels.so", "")
//
// The library's functions are packed functions, safe to call from any goroutine. They can call the GPU
// kernels that the library holds, if their device's package is imported, and anything in the registry.
// An array is passed without a copy if it is aligned as those from [ndarray.New] are.
//
// Loading only reads the file. Its code is mapped when a function is first asked for, and is as trusted as a
// program's. docs/tvm.md says what works with which release.
package tvmlib

import (
	"context"
	"errors"
	"fmt"
	"io"
	goruntime "runtime"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/internal/dl"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/tvmstream"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
)

const (
	kind   = "library"
	format = "so"
)

func init() {
	runtime.RegisterFileLoader(format, func(path, _ string) (*runtime.Module, error) {
		data, err := hostmem.ReadFile(path)
		if err != nil {
			return nil, err
		}
		return load(data)
	})
	runtime.RegisterBinaryLoader(kind, func(source io.Reader) (*runtime.Module, error) {
		r := tvmstream.NewReader(source, -1)
		data := r.Bytes()
		if r.Err() != nil {
			return nil, r.Err()
		}
		return load(data)
	})
}

// Load returns the module for the bytes of a library, such as those of an embedded file. It copies them.
func Load(library []byte) (*runtime.Module, error) { return load(slices.Clone(library)) }

func load(data []byte) (*runtime.Module, error) {
	img, err := readImage(data)
	if err != nil {
		return nil, err
	}
	lib := &library{image: img, idle: make(chan *session, goruntime.GOMAXPROCS(0))}
	lib.module = runtime.NewModule(lib)
	lib.mapOnce = sync.OnceValue(lib.mapCode)
	if img.blob == nil {
		return lib.module, nil
	}
	root, err := loadImports(img.blob, lib.module)
	if err != nil {
		return nil, fmt.Errorf("the library's imports: %w", err)
	}
	return root, nil
}

// library is the module node. Each has its own instance of the code, and so its own globals.
type library struct {
	*image
	module  *runtime.Module
	callees calleeTable
	idle    chan *session

	mapOnce func() error
	code    *dl.Library
	cleanup goruntime.Cleanup
}

func (l *library) mapCode() (err error) {
	if l.code, err = l.open(); err == nil {
		l.cleanup = goruntime.AddCleanup(l, func(code *dl.Library) { _ = code.Close() }, l.code)
	}
	return err
}

func (l *library) Kind() string { return kind }

func (l *library) FuncNames() []string { return slices.Clone(l.names) }

func (l *library) Func(name string) (packed.Func, error) {
	symbol, ok := l.functions[name]
	if !ok {
		return nil, nil
	}
	if err := l.mapOnce(); err != nil {
		return nil, err
	}
	address, err := l.code.Symbol(symbol)
	if err != nil {
		return nil, err
	}
	return func(ctx context.Context, args []packed.Value) (packed.Value, error) {
		result, err := l.call(ctx, address, args)
		if err != nil {
			err = fmt.Errorf("call %s: %w", name, err)
		}
		return result, err
	}, nil
}

func (l *library) Source(string) (string, error) { return "", nil }

func (l *library) SaveToFile(path, requested string) error {
	if requested != format {
		return fmt.Errorf("a TVM library cannot be saved as %q: use the format %q", requested, format)
	}
	return atomicfile.WriteFile(path, l.data)
}

func (l *library) SaveToBinary(sink io.Writer) error {
	w := tvmstream.NewWriter(sink)
	w.Bytes(l.data)
	return w.Err()
}

func (l *library) Close() (err error) {
	for len(l.idle) > 0 {
		err = errors.Join(err, (<-l.idle).close())
	}
	if l.code != nil {
		l.cleanup.Stop()
		err = errors.Join(err, l.code.Close())
	}
	return err
}
