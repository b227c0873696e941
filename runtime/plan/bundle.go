package plan

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
	"github.com/trivet/trivet/runtime/packed"
)

// holder is a node that holds plans: a host, or a bundle of them.
type holder interface {
	runtime.Node
	hosts() []*host
}

// bundle is the node of the module that a .trivet file holds.
type bundle struct {
	mutex   sync.Mutex
	members []*host
	modules []*runtime.Module // of the members
}

// Bundle returns the module that imports host modules, which are the same functions compiled for different
// targets. A call goes to the best one for the device that its arguments are on.
func Bundle(hosts ...*runtime.Module) (*runtime.Module, error) {
	if err := checkTargetCount(len(hosts)); err != nil {
		return nil, err
	}
	module := runtime.NewModule(&bundle{})
	for _, h := range hosts {
		if h == nil || h.Kind() != hostKind {
			return nil, errors.New("a bundle is made of host modules")
		}
		if err := module.Import(h); err != nil {
			return nil, err
		}
	}
	return module, nil
}

func checkTargetCount(count int) error {
	if count == 0 || count > maxTargets {
		return fmt.Errorf("a module holds from 1 to %d targets, not %d", maxTargets, count)
	}
	return nil
}

func (b *bundle) hosts() []*host {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	return b.members
}

// Import adds a target, or makes any other kind of module available to every target.
func (b *bundle) Import(other *runtime.Module) error {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	h, isHost := other.Node().(*host)
	if !isHost {
		for _, module := range b.modules {
			if err := module.Import(other); err != nil {
				return err
			}
		}
		return nil
	}
	if slices.Contains(targetsOf(b.members), h.plan.Target) {
		return fmt.Errorf("the module already holds code for %s", h.plan.Target)
	}
	if len(b.members) > 0 && !slices.Equal(h.FuncNames(), b.members[0].FuncNames()) {
		return fmt.Errorf("the code for %s has the functions %q, and the rest has %q", h.plan.Target, h.FuncNames(), b.members[0].FuncNames())
	}
	b.members, b.modules = append(b.members, h), append(b.modules, other)
	return nil
}

func (b *bundle) Kind() string                          { return bundleKind }
func (b *bundle) FuncNames() []string                   { return b.hosts()[0].FuncNames() }
func (b *bundle) Func(name string) (packed.Func, error) { return packedFunc(b, name), nil }
func (b *bundle) SaveToFile(path, format string) error  { return saveToFile(b, path, format) }
func (b *bundle) SaveToBinary(w io.Writer) error        { return save(w, b.hosts()) }
func (b *bundle) Close() error                          { return nil }

func (b *bundle) Source(format string) (string, error) {
	var all strings.Builder
	for _, h := range b.hosts() {
		text, err := h.Source(format)
		if err != nil {
			return "", err
		}
		all.WriteString(text)
	}
	return all.String(), nil
}

func targetsOf(hosts []*host) []string {
	targets := make([]string, len(hosts))
	for i, h := range hosts {
		targets[i] = h.plan.Target
	}
	return targets
}

// packedFunc returns the function that runs on the device of its first argument, or nil if there is none of that name.
func packedFunc(node holder, name string) packed.Func {
	number := slices.Index(node.FuncNames(), name)
	if number < 0 {
		return nil
	}
	code := &node.hosts()[0].plan.Functions[number]
	inputs := code.CallerInputs()
	var last atomic.Pointer[Function]
	return func(ctx context.Context, args []packed.Value) (packed.Value, error) {
		if want := len(inputs) + len(code.Outputs); len(args) != want {
			return packed.Value{}, fmt.Errorf("call %s: want %d arguments, the inputs %q and then the outputs %q, got %d",
				name, want, paramNames(inputs), paramNames(code.Outputs), len(args))
		}
		var room [8]*ndarray.NDArray
		arrays, device := room[:0], ndarray.Device{}
		for i := range args {
			array, err := packed.Arg[*ndarray.NDArray](name, args, i)
			if err != nil {
				return packed.Value{}, err
			}
			if i > 0 && array.Device() != device {
				return packed.Value{}, fmt.Errorf("call %s: argument %d is on %v, and argument 0 on %v: want all on one device", name, i, array.Device(), device)
			}
			arrays, device = append(arrays, array), array.Device()
		}
		f := last.Load()
		if f == nil || f.device != device {
			var err error
			if f, err = find(node.hosts(), name, device); err != nil {
				return packed.Value{}, fmt.Errorf("call %s with arrays on %v: %w", name, device, err)
			}
			last.Store(f)
		}
		return packed.Value{}, f.Run(ctx, arrays[:len(inputs)], arrays[len(inputs):])
	}
}
