package cpu

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/internal/cpuvariant"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/lifetime"
	"github.com/trivet/trivet/internal/native"
	"github.com/trivet/trivet/ndarray"
	modules "github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
)

// kind is the kind of a CPU module, and the format of its file.
const kind = "cpu"

func init() {
	modules.RegisterFileLoader(kind, func(path, _ string) (*modules.Module, error) { return container.ReadFile(path, read) })
	modules.RegisterBinaryLoader(kind, func(r io.Reader) (*modules.Module, error) {
		source, err := container.FromStream(r)
		if err != nil {
			return nil, err
		}
		return read(source)
	})
}

// Code is a shared library of kernels, as Trivet's compiler makes it.
type Code struct {
	Target  string // one variant, such as "cpu:avx512" or "cpu:portable"
	Arch    string // "amd64" or "arm64"; if empty, what the library says
	Library []byte
	Kernels []string
	Source  string // the C text, which may be left out
	// AnySystem says that the library was compiled to leave alone what some system reserves: the red zone on x86-64,
	// and x18 and x28 on arm64. Without it, arm64 code runs only on Linux.
	AnySystem bool
}

// node is the module node. Its library is loaded at the first launch.
type node struct {
	code    Code
	kernels map[string]bool
	guard   lifetime.Guard // for the host module, which does not pass through the module

	mutex     sync.Mutex
	library   *native.Library
	functions map[string]native.Function
	cleanup   runtime.Cleanup
}

var _ launch.Library = (*node)(nil)

// Code shows the library to the command, which must not change it.
func (n *node) Code() Code { return n.code }

// NewModule returns the module that holds code, which must not change afterwards. Its kernels are launched by
// a host module that imports it.
func NewModule(code Code) (*modules.Module, error) {
	arch, err := archOf(code.Library)
	if err != nil {
		return nil, err
	}
	var targets []string
	for _, variant := range cpuvariant.All {
		if variant.Suits(arch) {
			targets = append(targets, variant.Target())
		}
	}
	if !slices.Contains(targets, code.Target) || code.Arch != "" && code.Arch != arch {
		return nil, fmt.Errorf("a library for %s cannot hold %q code for %q: its targets are %v", arch, code.Target, code.Arch, targets)
	}
	code.Arch = arch
	n := &node{code: code, kernels: map[string]bool{}}
	for _, name := range code.Kernels {
		n.kernels[name] = true
	}
	return modules.NewModule(n), nil
}

func archOf(library []byte) (string, error) {
	const machineOffset, x86, arm = 18, 62, 183
	if len(library) < machineOffset+2 || !bytes.HasPrefix(library, []byte("\x7fELF")) {
		return "", errors.New("CPU code must be an ELF shared library")
	}
	switch machine := binary.LittleEndian.Uint16(library[machineOffset:]); machine {
	case x86:
		return "amd64", nil
	case arm:
		return "arm64", nil
	default:
		return "", fmt.Errorf("CPU code is for ELF machine %d: want x86-64 or arm64", machine)
	}
}

// stored is the header of a saved module. Its library and source are sections 0 and 1.
type stored struct {
	Target    string
	Kernels   []string
	AnySystem bool
}

func read(source *io.SectionReader) (*modules.Module, error) {
	file, header, err := container.Open[stored](source, kind)
	if err != nil {
		return nil, err
	}
	library, err := file.Read(0)
	if err != nil {
		return nil, err
	}
	text, err := file.Read(1)
	if err != nil {
		return nil, err
	}
	return NewModule(Code{Target: header.Target, Library: library, Kernels: header.Kernels, Source: string(text), AnySystem: header.AnySystem})
}

func (n *node) SaveToBinary(w io.Writer) error {
	var sections container.Sections
	sections.Add(n.code.Library)
	sections.Add([]byte(n.code.Source))
	header := stored{Target: n.code.Target, Kernels: n.code.Kernels, AnySystem: n.code.AnySystem}
	return container.Write(w, cpuvariant.FormatVersion(n.code.Target), kind, header, &sections)
}

func (n *node) SaveToFile(path, format string) error {
	switch {
	case format == kind:
		return atomicfile.Write(path, n.SaveToBinary)
	case format == "c" && n.code.Source != "":
		return atomicfile.WriteFile(path, []byte(n.code.Source))
	}
	return fmt.Errorf("a CPU module can only save to format=%s, not %q", kind, format)
}

func (n *node) Kind() string               { return kind }
func (n *node) FuncNames() []string        { return slices.Clone(n.code.Kernels) }
func (n *node) HasKernel(name string) bool { return n.kernels[name] }

func (n *node) Func(name string) (packed.Func, error) {
	if n.kernels[name] {
		return nil, fmt.Errorf("%q is a CPU kernel, which checks no argument: import its module into the host module, and call that", name)
	}
	return nil, nil
}

func (n *node) Source(format string) (string, error) {
	if format == "" || format == "c" {
		return n.code.Source, nil
	}
	return "", nil
}

func (n *node) Load(device ndarray.Device) error {
	if device != (ndarray.Device{}) {
		return fmt.Errorf("code for %s cannot run on %v", n.code.Target, device)
	}
	if !n.guard.Enter() {
		return modules.ErrClosed
	}
	defer n.guard.Leave()
	n.mutex.Lock()
	defer n.mutex.Unlock()
	if n.library != nil {
		return nil
	}
	if n.code.Arch != runtime.GOARCH {
		return fmt.Errorf("the module holds %s code for %s, and this processor is %s: %s", n.code.Target, n.code.Arch, runtime.GOARCH, remedy())
	}
	if _, err := (driver{}).Pick(0, []string{n.code.Target}); err != nil {
		return err
	}
	library, err := native.Load(n.code.Library, n.code.AnySystem)
	if err != nil {
		return fmt.Errorf("load %s code: %w", n.code.Target, err)
	}
	functions := map[string]native.Function{}
	for _, name := range n.code.Kernels {
		if functions[name], err = library.Function(name); err != nil {
			return errors.Join(fmt.Errorf("load %s code: %w", n.code.Target, err), library.Close())
		}
	}
	n.library, n.functions = library, functions
	n.cleanup = runtime.AddCleanup(n, func(library *native.Library) { _ = library.Close() }, library)
	return nil
}

func (n *node) Close() error {
	return n.guard.Close(func() error {
		if n.library == nil {
			return nil
		}
		n.cleanup.Stop()
		return n.library.Close()
	})
}
