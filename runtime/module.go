// Package runtime holds modules: collections of packed functions that can be saved, loaded and imported
// into one another, as in TVM.
//
// A module is native code. Load only those that you would run as programs.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/trivet/trivet/internal/lifetime"
	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/runtime/packed"
)

// ErrClosed is the error of using a module, or one of its functions, after Close.
var ErrClosed = errors.New("module is closed")

// Node is what a kind of module implements. Its methods may be called from several goroutines at once, except
// that Close is called once, after every other call through the module and its functions has returned.
type Node interface {
	// Kind names the loader that reads what SaveToBinary writes.
	Kind() string
	// FuncNames lists the functions that the node knows it has.
	FuncNames() []string
	// Func returns nil and no error if the node has no such function.
	Func(name string) (packed.Func, error)
	// Source returns the text of the given format, or the most readable one for "". It is empty if there is none.
	Source(format string) (string, error)
	// SaveToFile is given a format that is not empty unless the path has no extension.
	SaveToFile(path, format string) error
	SaveToBinary(w io.Writer) error
	Close() error
}

// Importer is a Node that uses the modules imported into it. It is told of each, and may refuse it.
type Importer interface {
	Node
	Import(other *Module) error
}

// Module is a node and the modules that it imports. It is safe to use from any goroutine.
// A function keeps its module alive, so only Close ends it.
type Module struct {
	node  Node
	guard lifetime.Guard

	// Both are guarded by treeLock.
	imports []*Module
	parents int
}

// treeLock covers every module's place in the import tree, so that two imports at once cannot make a cycle.
var treeLock sync.RWMutex

// NewModule returns the module for a node, which it owns from then on.
func NewModule(node Node) *Module { return &Module{node: node} }

// Node returns the node behind the module.
func (m *Module) Node() Node { return m.node }

// Kind returns the module's kind, such as "hip" or "cuda".
func (m *Module) Kind() string { return m.node.Kind() }

// FuncNames lists the module's own functions, without those of its imports.
func (m *Module) FuncNames() []string { return m.node.FuncNames() }

// Func returns the named function of the module or, depth first, of its imports.
func (m *Module) Func(name string) (packed.Func, error) {
	var names []string
	for _, module := range m.Tree() {
		f, err := module.ownFunc(name)
		if f != nil || err != nil {
			return m.guarded(name, f, module), err
		}
		names = append(names, module.FuncNames()...)
	}
	hint := suggest.Hint(name, names)
	if own := m.FuncNames(); hint == "" && len(own) > 0 {
		hint = fmt.Sprintf(": it has %q", own[:min(len(own), 8)])
	}
	return nil, fmt.Errorf("%s module has no function %q%s", m.Kind(), name, hint)
}

func (m *Module) ownFunc(name string) (f packed.Func, err error) {
	err = m.use(func() error {
		f, err = m.node.Func(name)
		return err
	})
	return f, err
}

// guarded makes f hold off the closing of m, and of the import that f belongs to.
func (m *Module) guarded(name string, f packed.Func, owner *Module) packed.Func {
	if f == nil {
		return nil
	}
	if owner != m {
		f = owner.guarded(name, f, owner)
	}
	return func(ctx context.Context, args []packed.Value) (packed.Value, error) {
		if !m.guard.Enter() {
			return packed.Value{}, fmt.Errorf("call %s: %w", name, ErrClosed)
		}
		defer m.guard.Leave()
		return f(ctx, args)
	}
}

func (m *Module) use(action func() error) error {
	if !m.guard.Enter() {
		return ErrClosed
	}
	defer m.guard.Leave()
	return action()
}

// Source returns the module's source text in a format such as "c", "ptx" or "asm", or its most readable
// one for "". It is empty if the module holds none.
func (m *Module) Source(format string) (text string, err error) {
	err = m.use(func() error {
		text, err = m.node.Source(format)
		return err
	})
	return text, err
}

// SaveToFile writes the module in a format, or in the one that the path's extension names if that is "".
// A failed save leaves the old file as it was.
func (m *Module) SaveToFile(path, format string) error {
	return m.use(func() error { return m.node.SaveToFile(path, fileFormat(path, format)) })
}

// SaveToBinary writes the stream that [LoadBinary] reads, given the module's kind.
func (m *Module) SaveToBinary(w io.Writer) error {
	return m.use(func() error { return m.node.SaveToBinary(w) })
}

// Import makes other's functions and kernels available to m. Closing m closes other too, unless another
// open module imports it.
func (m *Module) Import(other *Module) error {
	if other == nil {
		return errors.New("cannot import a nil module")
	}
	return m.use(func() error {
		if other.guard.Closed() {
			return fmt.Errorf("cannot import: %w", ErrClosed)
		}
		if linked, err := m.link(other); !linked {
			return err
		}
		if importer, ok := m.node.(Importer); ok {
			if err := importer.Import(other); err != nil {
				m.unlink(other)
				return err
			}
		}
		return nil
	})
}

// link adds an edge to the import tree, and reports whether it is new.
func (m *Module) link(other *Module) (bool, error) {
	treeLock.Lock()
	defer treeLock.Unlock()
	if slices.Contains(other.walk(nil, map[*Module]bool{}), m) {
		return false, fmt.Errorf("importing this %s module would make a cycle", other.Kind())
	}
	if slices.Contains(m.imports, other) {
		return false, nil
	}
	m.imports = append(m.imports, other)
	other.parents++
	return true, nil
}

// unlink removes an edge from the import tree, and reports whether it was the last to lead to other.
func (m *Module) unlink(other *Module) bool {
	treeLock.Lock()
	defer treeLock.Unlock()
	m.imports = slices.DeleteFunc(m.imports, func(imported *Module) bool { return imported == other })
	other.parents--
	return other.parents == 0
}

// Imports returns the modules that m imports directly, in order.
func (m *Module) Imports() []*Module {
	treeLock.RLock()
	defer treeLock.RUnlock()
	return slices.Clone(m.imports)
}

// Tree returns m and all that it imports, depth first, each once.
func (m *Module) Tree() []*Module {
	treeLock.RLock()
	defer treeLock.RUnlock()
	return m.walk(nil, map[*Module]bool{})
}

func (m *Module) walk(order []*Module, seen map[*Module]bool) []*Module {
	if seen[m] {
		return order
	}
	seen[m] = true
	order = append(order, m)
	for _, imported := range m.imports {
		order = imported.walk(order, seen)
	}
	return order
}

// Close waits for calls in flight, then frees the module and the imports that nothing else imports.
// It does nothing to a nil module, or a second time.
func (m *Module) Close() error {
	if m == nil {
		return nil
	}
	return m.guard.Close(func() error {
		err := m.node.Close()
		for _, imported := range m.Imports() {
			if m.unlink(imported) {
				err = errors.Join(err, imported.Close())
			}
		}
		return err
	})
}
