package command

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"

	"github.com/trivet/trivet/internal/container"
	"github.com/trivet/trivet/internal/elfview"
	"github.com/trivet/trivet/internal/gpudevice"
	"github.com/trivet/trivet/internal/hostmem"
	"github.com/trivet/trivet/internal/tunefile"
	"github.com/trivet/trivet/runtime"
	_ "github.com/trivet/trivet/runtime/cpu"  // the loaders of every kind of module
	_ "github.com/trivet/trivet/runtime/cuda" // likewise
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/runtime/rocm/codeobject"
	_ "github.com/trivet/trivet/runtime/rocm/emulator" // likewise, and the devices rocm-emu
	_ "github.com/trivet/trivet/runtime/vulkan"        // likewise
	"github.com/trivet/trivet/serialize"
	"github.com/trivet/trivet/te"
)

// InspectOptions says more about a file, or asks for more.
type InspectOptions struct {
	Bindings   Bindings
	TVMRelease string
	Source     bool
}

// Inspect describes any file that Trivet reads, running none of it.
func Inspect(path string, options InspectOptions) (*Report, error) {
	kind, err := Identify(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	in := inspector{Report: &Report{Kind: string(kind), Bytes: info.Size()}, path: path, options: options}
	switch kind {
	case Model, Spec:
		err = in.source()
	case Arrays:
		err = in.arrays()
	case Sidecar:
		err = in.sidecar()
	case Records:
		err = in.records()
	case Module:
		if err = in.file("trivet"); errors.Is(err, container.ErrKind) {
			err = in.file("cpu")
		}
	case CUDACode:
		if extension(path) == "ptx" {
			err = in.file("ptx")
		} else {
			err = in.file("cubin")
		}
	case VulkanCode:
		err = in.file("vulkan")
	default:
		err = in.binary(kind)
	}
	return in.Report, err
}

type inspector struct {
	*Report
	path    string
	options InspectOptions
}

// named adds the path to the error of a reader that was given only the contents.
func (in inspector) named(err error) error {
	if err != nil {
		return fmt.Errorf("read %s: %w", in.path, err)
	}
	return nil
}

func (in inspector) source() error {
	source, err := ReadSource(in.path, in.options.Bindings)
	if err != nil {
		return err
	}
	in.Warnings, in.Metadata = source.Warnings, map[string]string{}
	for _, fn := range source.Funcs {
		maps.Copy(in.Metadata, fn.Metadata())
		in.Functions = append(in.Functions, Function{Name: fn.Name(), Inputs: tensorParams(fn.Inputs()), Outputs: tensorParams(fn.Outputs())})
		if in.options.Source {
			in.Source += fn.String()
		}
	}
	return nil
}

func tensorParams(tensors []*te.Tensor) []Param {
	params := []Param{}
	for _, t := range tensors {
		param := Param{Name: t.Name(), DType: t.DType().String(), Shape: []any{}}
		for _, extent := range t.Shape() {
			if size, fixed := extent.Int(); fixed {
				param.Shape = append(param.Shape, size)
			} else {
				param.Shape = append(param.Shape, extent.String())
			}
		}
		params = append(params, param)
	}
	return params
}

func (in inspector) arrays() error {
	file, err := os.Open(in.path)
	if err != nil {
		return err
	}
	defer file.Close()
	arrays, err := serialize.OpenArrays(file, in.Bytes, serialize.WithTVMRelease(in.options.TVMRelease))
	if err != nil {
		return in.named(err)
	}
	in.Kind, in.Arrays = fmt.Sprintf("%s file", arrays.Format()), namedArrays(arrays, in.path)
	return nil
}

func (in inspector) sidecar() error {
	table, err := serialize.ReadSidecarFile(in.path)
	in.Functions = tableFunctions(table)
	return err
}

func tableFunctions(table []serialize.FunctionInfo) []Function {
	functions := make([]Function, len(table))
	for i, f := range table {
		functions[i] = Function{Name: f.Name, ArgTypes: f.ArgTypes, LaunchTags: f.LaunchTags}
	}
	return functions
}

func (in inspector) records() error {
	file, err := tunefile.ReadFile(in.path)
	if err == nil {
		in.Records, in.Warnings = append([]*tunefile.Record{}, file.Records...), file.Warnings
	}
	return err
}

func (in inspector) file(format string) error {
	module, err := runtime.LoadFile(in.path, format)
	if err != nil {
		return err
	}
	return in.named(in.module(module))
}

func (in inspector) binary(kind Kind) error {
	data, err := hostmem.ReadFile(in.path)
	if err != nil {
		return err
	}
	if kind == TVMStream {
		module, err := runtime.LoadBinary(streamKind(data), bytes.NewReader(data))
		if err == nil {
			err = in.module(module)
		}
		return in.named(err)
	}
	if kind == Binary {
		file, err := elfview.Parse(data)
		switch {
		case err != nil:
			return in.named(err)
		case elf.Machine(file.Header.Machine) == elf.EM_CUDA:
			in.Kind = "cubin"
			return in.file("cubin")
		case elf.Machine(file.Header.Machine) == elf.EM_AMDGPU:
			in.Kind = "AMD code object"
		case file.Section(".hip_fatbin") != nil:
			in.Kind = "host binary with HIP kernels"
		default:
			in.Kind = "TVM library"
			return in.file("so")
		}
	}
	// No module is made: a bundle with no code that Trivet could run is still worth describing.
	code, err := serialize.ReadDeviceCodeFile(in.path, "hsaco")
	if err == nil {
		err = in.deviceCode(code, true)
	}
	return in.named(err)
}

// module describes a module and all that it imports, and closes it.
func (in inspector) module(module *runtime.Module) (err error) {
	defer func() { err = errors.Join(err, module.Close()) }()
	if in.options.Source {
		if in.Source, err = module.Source(""); err != nil {
			return err
		}
	}
	compiled := module.Kind() == "trivet"
	if compiled {
		if err := in.compiled(module); err != nil {
			return err
		}
	}
	for i, member := range module.Tree() {
		if i > 0 && !compiled {
			in.Imports = append(in.Imports, member.Kind())
		}
		switch node, onGPU := member.Node().(*gpudevice.Node); {
		case onGPU:
			err = errors.Join(err, in.deviceCode(node.DeviceCode(), !compiled))
		case !compiled:
			for _, name := range member.FuncNames() {
				in.Functions = append(in.Functions, Function{Name: name})
			}
		}
	}
	return err
}

func (in inspector) compiled(module *runtime.Module) error {
	targets, err := plan.Describe(module)
	if err != nil {
		return err
	}
	in.Metadata = map[string]string{}
	for _, f := range targets[0].Functions {
		maps.Copy(in.Metadata, f.Metadata)
		in.Functions = append(in.Functions, Function{Name: f.Name, Inputs: planParams(f.Inputs), Outputs: planParams(f.Outputs)})
	}
	in.Needs = []string{}
	for _, target := range targets {
		described := Target{Name: target.Name, Steps: target.Steps, ConstantBytes: target.ConstantBytes}
		for _, imported := range target.Imports {
			described.Kernels += len(imported.FuncNames())
		}
		in.Targets, in.Needs = append(in.Targets, described), append(in.Needs, target.Needs...)
	}
	slices.Sort(in.Needs)
	in.Needs = slices.Compact(in.Needs)
	return nil
}

func planParams(described []plan.Param) []Param {
	params := []Param{}
	for _, p := range described {
		param := Param{Name: p.Name, DType: p.DType.String(), Shape: []any{}}
		for _, dim := range p.Shape {
			if dim.Name == "" {
				param.Shape = append(param.Shape, dim.Size)
			} else {
				param.Shape = append(param.Shape, dim.Name)
			}
		}
		params = append(params, param)
	}
	return params
}

// deviceCode describes GPU code and, if callable, lists its kernels as functions.
func (in inspector) deviceCode(code *serialize.DeviceCode, callable bool) error {
	functions := tableFunctions(code.Functions)
	if code.Format == "hsaco" || code.Format == "hip" || code.Format == "hipfb" {
		fat, err := codeobject.Read(code.Code)
		if err != nil {
			return err
		}
		in.fatBinary(fat, code.Code)
		if len(functions) == 0 {
			functions = kernelsOf(fat)
		}
	}
	if callable {
		in.Functions = append(in.Functions, functions...)
	}
	return nil
}

func kernelsOf(fat *codeobject.FatBinary) (functions []Function) {
	seen := map[string]bool{}
	for _, object := range fat.Objects() {
		for i := range object.Kernels {
			if name := object.Kernels[i].Name; !seen[name] {
				functions, seen[name] = append(functions, Function{Name: name}), true
			}
		}
	}
	return functions
}

func (in inspector) fatBinary(fat *codeobject.FatBinary, data []byte) {
	for _, bundle := range fat.Bundles {
		if objects := bundle.Objects(); len(objects) == 1 && bytes.HasPrefix(data, objects[0].Data) {
			break // a bare code object
		}
		described := BundleInfo{Offset: bundle.Offset, Entries: []string{}}
		if c := bundle.Compression; c != nil {
			described.Compression = fmt.Sprintf("%s, version %d", c.Method, c.Version)
		}
		for _, entry := range bundle.Entries {
			described.Entries = append(described.Entries, entry.ID)
		}
		in.Bundles = append(in.Bundles, described)
	}
	in.CodeObjects = append(append([]CodeObject{}, in.CodeObjects...), describeCode(fat)...)
}

// describeCode describes each code object of a fat binary.
func describeCode(fat *codeobject.FatBinary) (objects []CodeObject) {
	for _, object := range fat.Objects() {
		described := CodeObject{
			Target: object.Target.String(), Version: object.Version, Bytes: len(object.Data), Undefined: object.Undefined, Kernels: []Kernel{},
		}
		for i := range object.Kernels {
			k := &object.Kernels[i]
			kernel := Kernel{
				Name: k.Name, Args: []KernelArg{}, KernargSize: k.KernargSize, LDSSize: k.LDSSize, ScratchSize: k.ScratchSize, WaveSize: k.WaveSize,
				VGPRs: k.VGPRs, AGPRs: k.AGPRs, SGPRs: k.SGPRs, VGPRSpills: k.VGPRSpills, SGPRSpills: k.SGPRSpills,
			}
			for _, arg := range k.ExplicitArgs() {
				kernel.Args = append(kernel.Args, KernelArg(arg))
			}
			described.Kernels = append(described.Kernels, kernel)
		}
		objects = append(objects, described)
	}
	return objects
}
