package plan

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/launch"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
	"github.com/trivet/trivet/runtime/registry"
)

// callee is what a step runs: a kernel of a library, or an extern function.
type callee struct {
	library launch.Library
	extern  packed.Func
}

// link finds the callee of each step, and only then loads their code.
func link(code *program.Function, modules []*runtime.Module, device ndarray.Device) ([]callee, error) {
	callees := make([]callee, len(code.Steps))
	found := map[string]callee{}
	var missing []error
	for i, step := range code.Steps {
		c, seen := found[step.Name]
		if !seen || step.Extern != (c.library == nil) {
			var err error
			if step.Extern {
				c.library = nil
				c.extern, err = findExtern(step.Name, modules)
			} else if c.library = findKernel(step.Name, modules); c.library == nil {
				return nil, fmt.Errorf("no imported module holds kernel %q: import the device module that was compiled with this one", step.Name)
			}
			missing, found[step.Name] = append(missing, err), c
		}
		callees[i] = c
	}
	if err := errors.Join(missing...); err != nil {
		return nil, err
	}
	loaded := map[launch.Library]bool{nil: true}
	for _, c := range callees {
		if !loaded[c.library] {
			if err := c.library.Load(device); err != nil {
				return nil, err
			}
			loaded[c.library] = true
		}
	}
	return callees, nil
}

func findKernel(name string, modules []*runtime.Module) launch.Library {
	for _, module := range modules {
		if library, ok := module.Node().(launch.Library); ok && library.HasKernel(name) {
			return library
		}
	}
	return nil
}

func findExtern(name string, modules []*runtime.Module) (packed.Func, error) {
	for _, module := range modules {
		if slices.Contains(module.FuncNames(), name) {
			return module.Func(name)
		}
	}
	f, err := registry.Get(name)
	if err == nil {
		if err := launch.LoadExternLibrary(name, f); err != nil {
			return nil, fmt.Errorf("the module calls function %q: %w", name, err)
		}
		return f, nil
	}
	for _, prefix := range []string{"tvm.contrib.", "trivet.contrib."} {
		if rest, ok := strings.CutPrefix(name, prefix); ok {
			if library, _, _ := strings.Cut(rest, "."); slices.Contains([]string{"miopen", "cudnn", "blas"}, library) {
				return nil, fmt.Errorf("the module calls function %q, which is %w: import _ %q",
					name, registry.ErrNotFound, "github.com/trivet/trivet/contrib/"+library)
			}
		}
	}
	return nil, fmt.Errorf("the module calls an extern, and %w: import the package that registers it, or call registry.Register first", err)
}
