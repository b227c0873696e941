// Package plan is the host module: it binds sizes, checks arguments, lays out scratch memory and orders the
// steps of compiled functions. Importing it registers the loaders of .trivet files.
//
// A host module is for one target, and finds its kernels in the modules that it imports. A bundle holds the
// host modules of several targets. The packed functions of both take their inputs, then their outputs, all on
// the device that is to run them, and return when the outputs are ready.
//
// Most programs use package trivet, which is a thin layer over this one.
package plan

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/lifetime"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
)

// host is the node of a host module.
type host struct {
	plan      program.Plan
	constants *constants
	guard     lifetime.Guard // for calls through a Function or a bundle, which do not pass through the module

	mutex     sync.Mutex
	imports   []*runtime.Module
	sources   map[*runtime.Module]string // texts that a file held beside the imports' own streams
	functions map[functionKey]*Function
}

type functionKey struct {
	name   string
	device ndarray.Device
}

// New returns the host module for a plan, which only Trivet's compiler can make. Neither the plan nor its
// constants may change afterwards. Import the modules that hold its kernels before calling it.
func New(plan program.Plan, data [][]byte) (*runtime.Module, error) {
	h, err := newHost(plan, &constants{data: data})
	if err != nil {
		return nil, err
	}
	return runtime.NewModule(h), nil
}

func newHost(plan program.Plan, c *constants) (*host, error) {
	if err := plan.Validate(len(c.data)); err != nil {
		return nil, fmt.Errorf("invalid plan for %q: %w", plan.Target, err)
	}
	return &host{plan: plan, constants: c, sources: map[*runtime.Module]string{}, functions: map[functionKey]*Function{}}, nil
}

func (h *host) Kind() string { return hostKind }

func (h *host) FuncNames() []string {
	names := make([]string, len(h.plan.Functions))
	for i := range names {
		names[i] = h.plan.Functions[i].Name
	}
	return names
}

func (h *host) Func(name string) (packed.Func, error) { return packedFunc(h, name), nil }

func (h *host) Import(other *runtime.Module) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	h.imports = append(h.imports, other)
	return nil
}

func (h *host) SaveToFile(path, format string) error { return saveToFile(h, path, format) }
func (h *host) SaveToBinary(w io.Writer) error       { return save(w, h.hosts()) }
func (h *host) hosts() []*host                       { return []*host{h} }

// reachable returns every module that the host can find code in, depth first.
func (h *host) reachable() []*runtime.Module {
	h.mutex.Lock()
	imports := slices.Clone(h.imports)
	h.mutex.Unlock()
	var all []*runtime.Module
	seen := map[*runtime.Module]bool{}
	for _, imported := range imports {
		for _, module := range imported.Tree() {
			if !seen[module] {
				all, seen[module] = append(all, module), true
			}
		}
	}
	return all
}

// function returns the named function, or the only one if name is "", ready to run on device.
func (h *host) function(name string, device ndarray.Device) (*Function, error) {
	if !h.guard.Enter() {
		return nil, runtime.ErrClosed
	}
	defer h.guard.Leave()
	names := h.FuncNames()
	number := slices.Index(names, name)
	switch {
	case name == "" && len(names) == 1:
		number = 0
	case name == "":
		return nil, fmt.Errorf("the module has the functions %q: name one", names)
	case number < 0:
		return nil, fmt.Errorf("the module has no function %q%s: it has %q", name, suggest.Hint(name, names), names)
	}

	key, modules := functionKey{names[number], device}, h.reachable()
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if f := h.functions[key]; f != nil {
		return f, nil
	}
	f, err := h.load(&h.plan.Functions[number], modules, device)
	if err == nil {
		h.functions[key] = f
	}
	return f, err
}

// load makes a function ready, with its parts and its forms.
func (h *host) load(code *program.Function, modules []*runtime.Module, device ndarray.Device) (*Function, error) {
	callees := map[*program.Function][]callee{}
	for _, part := range code.WithSteps() {
		var err error
		if callees[part], err = link(part, modules, device); err != nil {
			return nil, err
		}
	}
	placed, err := h.constants.place(device)
	if err != nil {
		return nil, fmt.Errorf("load constants: %w", err)
	}
	f := newFunction(h, code, device, callees[code], placed)
	if code.Flow != nil {
		for _, part := range code.WithSteps() {
			own := *part
			own.Faults = code.Faults
			f.parts = append(f.parts, newFunction(h, &own, device, callees[part], placed))
		}
	}
	for i := range code.Forms {
		form, err := h.load(&code.Forms[i], modules, device)
		if err != nil {
			return nil, err
		}
		f.forms = append(f.forms, form)
	}
	return f, nil
}

func (h *host) Close() error {
	return h.guard.Close(func() (err error) {
		for _, f := range h.functions {
			err = errors.Join(err, f.closeIdleLanes())
			for _, form := range f.forms {
				err = errors.Join(err, form.closeIdleLanes())
			}
		}
		return errors.Join(err, h.constants.close())
	})
}
