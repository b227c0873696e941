package runtime

import (
	"bytes"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
)

// The names of loaders start with these. The first is the one that loading looks up; the others are what
// later releases of TVM call the same function.
var (
	filePrefixes   = []string{"module.loadfile_", "runtime.module.loadfile_", "ffi.Module.load_from_file."}
	binaryPrefixes = []string{"module.loadbinary_", "runtime.module.loadbinary_", "ffi.Module.load_from_bytes."}
)

// loaderPackages says which import registers each of Trivet's own formats and kinds.
var loaderPackages = map[string]string{
	"trivet": "plan", "plan": "plan", "cpu": "cpu", "so": "tvmlib",
	"hsaco": "rocm", "hip": "rocm", "ptx": "cuda", "cubin": "cuda", "cuda": "cuda", "vulkan": "vulkan",
}

// RegisterFileLoader registers load as module.loadfile_<format>, and under the names of later TVM releases.
// The packed function takes a path and, optionally, a format. It is for a package's init function, and
// panics if the format has a loader.
func RegisterFileLoader(format string, load func(path, format string) (*Module, error)) {
	for _, prefix := range filePrefixes {
		registry.MustRegister(prefix+format, func(path string, given ...string) (*Module, error) {
			if len(given) > 1 {
				return nil, fmt.Errorf("call %s%s: want a path and a format, got %d arguments", prefix, format, len(given)+1)
			}
			if len(given) == 1 && given[0] != "" {
				return load(path, given[0])
			}
			return load(path, format)
		})
	}
}

// RegisterBinaryLoader is RegisterFileLoader for module.loadbinary_<kind>. The packed function takes an
// io.Reader or bytes. Load must read no further than the module's end: another may follow.
func RegisterBinaryLoader(kind string, load func(io.Reader) (*Module, error)) {
	for _, prefix := range binaryPrefixes {
		registry.MustRegister(prefix+kind, func(source packed.Value) (*Module, error) {
			if data, ok := source.Any().([]byte); ok {
				return load(bytes.NewReader(data))
			}
			r, err := packed.Arg[io.Reader](prefix+kind, []packed.Value{source}, 0)
			if err != nil {
				return nil, err
			}
			return load(r)
		})
	}
}

// LoadFile loads a module with the registry's module.loadfile_<format>. A format of "" means the path's extension.
func LoadFile(path, format string) (*Module, error) {
	format = fileFormat(path, format)
	switch format {
	case "":
		return nil, fmt.Errorf("load %s: the name has no extension: give a format, one of %s", path, known(filePrefixes[0]))
	case "dll", "dylib", "dso":
		format = "so"
	}
	module, err := load("format", filePrefixes[0], format, path, format)
	if err != nil {
		return nil, fmt.Errorf("load %s: %w", path, err)
	}
	return module, nil
}

// LoadBinary loads what [Module.SaveToBinary] wrote, with the registry's module.loadbinary_<kind>.
func LoadBinary(kind string, r io.Reader) (*Module, error) {
	module, err := load("module kind", binaryPrefixes[0], kind, packed.Opaque(r))
	if err != nil {
		return nil, fmt.Errorf("load %s module: %w", kind, err)
	}
	return module, nil
}

func load(noun, prefix, name string, args ...any) (*Module, error) {
	loader := registry.Lookup(prefix + name)
	if loader == nil {
		if directory, ours := loaderPackages[name]; ours {
			return nil, fmt.Errorf("%s%s is %w: import _ %q", prefix, name, registry.ErrNotFound,
				"github.com/trivet/trivet/runtime/"+directory)
		}
		return nil, fmt.Errorf("unknown %s %q: %s%s is %w; this program reads %s",
			noun, name, prefix, name, registry.ErrNotFound, known(prefix))
	}
	result, err := loader.Call(args...)
	if err != nil {
		return nil, err
	}
	module, err := packed.As[*Module](result)
	if err != nil {
		return nil, fmt.Errorf("result of %s%s: %w", prefix, name, err)
	}
	return module, nil
}

// known lists what the registry has loaders for.
func known(prefix string) string {
	var names []string
	for _, name := range registry.Names() {
		if rest, found := strings.CutPrefix(name, prefix); found {
			names = append(names, rest)
		}
	}
	return fmt.Sprintf("%q", names)
}

func fileFormat(path, format string) string {
	if format != "" {
		return format
	}
	return strings.ToLower(strings.TrimPrefix(filepath.Ext(path), "."))
}
