package gpudevice

import (
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/trivet/trivet/internal/atomicfile"
	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/lifetime"
	"github.com/trivet/trivet/ndarray"
	modules "github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/serialize"
)

// Binary is a vendor's reading of a module's code.
type Binary interface {
	// Kernels lists the kernels that the code itself describes, if it does.
	Kernels() []string
	// Layout returns how the code describes one of those.
	Layout(kernel string) *Layout
	// Locate finds the code for a kernel on a device, or says why there is none.
	Locate(kernel string, device *Device) (Location, error)
}

// Location is the part of a module's code that a driver loads for a kernel.
type Location struct {
	Code   []byte  // the same memory for all the kernels that it holds
	Label  string  // for messages, such as "code object v5 for gfx942"
	Layout *Layout // nil if the code does not say
}

// Layout is what code says of a kernel.
type Layout struct {
	Params        []Param
	MaxBlock      int   // threads; 0 if not limited
	RequiredBlock []int // if only one size will do
	StaticShared  int
}

// Param is the place of a kernel's parameter among its arguments.
type Param struct {
	Offset, Size int
	Pointer      bool
}

// Texts is what a module has to show of its code.
type Texts struct {
	// Source returns the text of a format, or nothing.
	Source func(format string) string
	// Files has the texts that can be saved in place of the code, by format.
	Files map[string]string
}

// Node is the module node of every vendor.
type Node struct {
	vendor *Vendor
	code   serialize.DeviceCode
	binary Binary
	texts  Texts
	// functions has the table's entry for each kernel. With no table, it has nil for those that the code describes.
	functions map[string]*serialize.FunctionInfo

	guard    lifetime.Guard // for the host module's calls, which do not pass through the module
	resident *residency
	cleanup  runtime.Cleanup
}

var _ launch.Library = (*Node)(nil)

// NewModule returns the module for code, which binary has read.
func NewModule(vendor *Vendor, code serialize.DeviceCode, binary Binary, texts Texts) (*modules.Module, error) {
	if err := code.Validate(); err != nil {
		return nil, err
	}
	n := &Node{
		vendor: vendor, code: code, binary: binary, texts: texts,
		functions: map[string]*serialize.FunctionInfo{}, resident: newResidency(),
	}
	for i := range code.Functions {
		n.functions[code.Functions[i].Name] = &code.Functions[i]
	}
	if len(code.Functions) == 0 {
		for _, name := range binary.Kernels() {
			n.functions[name] = nil
		}
	}
	n.cleanup = runtime.AddCleanup(n, func(r *residency) { _ = r.unload() }, n.resident)
	return modules.NewModule(n), nil
}

// ReadWithTable is [serialize.ReadDeviceCodeFile] for code that does not describe its kernels. If the file has no function
// table beside it, the error begins with complaint.
func ReadWithTable(path, format, complaint string) (*serialize.DeviceCode, error) {
	code, err := serialize.ReadDeviceCodeFile(path, format)
	if err != nil {
		return nil, err
	}
	if len(code.Functions) == 0 { // the table is empty, or missing
		pair := atomicfile.Pair{Main: path, Sidecar: serialize.SidecarPath(path)}
		if _, err := pair.ReadSidecar(code.Code); err != nil {
			return nil, fmt.Errorf("%s: %w", complaint, err)
		}
	}
	return code, nil
}

func (n *Node) Kind() string { return n.vendor.Kind }

// DeviceCode returns what the node saves. It must not be changed.
func (n *Node) DeviceCode() *serialize.DeviceCode { return &n.code }

func (n *Node) FuncNames() []string {
	if len(n.code.Functions) == 0 {
		return slices.Clone(n.binary.Kernels())
	}
	names := make([]string, len(n.code.Functions))
	for i, function := range n.code.Functions {
		names[i] = function.Name
	}
	return names
}

func (n *Node) HasKernel(name string) bool {
	_, ok := n.functions[name]
	return ok
}

func (n *Node) Source(format string) (string, error) { return n.texts.Source(format), nil }

func (n *Node) SaveToFile(path, format string) error {
	if format == n.code.Format {
		return n.code.WriteFile(path)
	}
	if text := n.texts.Files[format]; text != "" {
		source := n.code
		source.Code = []byte(text)
		return source.WriteFile(path)
	}
	//nolint:staticcheck // TVM's words, which its users search for.
	return fmt.Errorf("Can only save to format=%s, not %q", n.code.Format, format)
}

func (n *Node) SaveToBinary(w io.Writer) error { return n.code.Write(w) }

func (n *Node) Close() error {
	return n.guard.Close(func() error {
		n.cleanup.Stop()
		return n.resident.unload()
	})
}

// Load puts every kernel on a device.
func (n *Node) Load(id ndarray.Device) error {
	if !n.guard.Enter() {
		return modules.ErrClosed
	}
	defer n.guard.Leave()
	device, err := n.vendor.Open(id)
	if err != nil {
		return err
	}
	for _, name := range n.FuncNames() {
		if _, err := n.kernel(device, name); err != nil {
			return err
		}
	}
	return nil
}
