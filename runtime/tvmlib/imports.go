package tvmlib

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/trivet/trivet/internal/tvmstream"
	"github.com/trivet/trivet/runtime"
)

const (
	libraryKey = "_lib"
	treeKey    = "_import_tree"
	// maxImports bounds both modules and the edges between them. Real libraries have a handful.
	maxImports = 1024
)

// executorKinds are the modules that only TVM's C++ can run.
var executorKinds = []string{
	"GraphExecutorFactory", "GraphRuntimeFactory", "AotExecutorFactory", "VMExecutable",
	"relax.Executable", "relax.VMExecutable", "const_loader", "metadata", "metadata_module",
}

// importTree says that module i imports children[rows[i]:rows[i+1]]. Module 0 is the root.
type importTree struct{ rows, children []uint64 }

// blobReader loads the modules in a library's import blob.
type blobReader struct {
	*tvmstream.Reader
	library *runtime.Module
	modules []*runtime.Module
	tree    importTree
}

// loadImports returns the root of the tree of modules in blob, of which library is one.
func loadImports(blob []byte, library *runtime.Module) (*runtime.Module, error) {
	r := &blobReader{Reader: tvmstream.NewReader(bytes.NewReader(blob), int64(len(blob))), library: library}
	// The second word is the first row of the tree, 0, in tvm-ffi's layout; in the others it is a key's length.
	if len(blob) >= 16 && binary.LittleEndian.Uint64(blob[8:]) == 0 {
		r.readTreeFirst()
	} else {
		r.readKeyed()
	}
	if r.Left() != 0 {
		r.Failf("%d bytes follow the last module", r.Left())
	}
	err := r.Err()
	if err == nil {
		err = r.connect()
	}
	if err != nil {
		for _, module := range r.modules {
			_ = module.Close() // the first error is the one to report
		}
		return nil, err
	}
	return r.modules[0], nil
}

// readTreeFirst reads tvm-ffi's layout: the tree, then each module's kind and its stream as a string.
func (r *blobReader) readTreeFirst() {
	r.readTree()
	for i := 1; i < len(r.tree.rows) && r.Err() == nil; i++ {
		if kind := r.Text(); kind == libraryKey {
			r.modules = append(r.modules, r.library)
		} else {
			r.readModule(kind, bytes.NewReader(r.Bytes()))
		}
	}
}

// readKeyed reads the older layouts: keys, each before a bare stream or the tree. v0.6 has no tree.
func (r *blobReader) readKeyed() {
	for i, count := 0, r.limitedCount(); i < count && r.Err() == nil; i++ {
		switch key := r.Text(); key {
		case libraryKey:
			r.modules = append(r.modules, r.library)
		case treeKey:
			r.readTree()
		default:
			r.readModule(key, r.Reader)
		}
	}
	if r.tree.rows != nil {
		return
	}
	imports := uint64(len(r.modules))
	r.modules = slices.Insert(r.modules, 0, r.library)
	r.tree.rows = []uint64{0, imports}
	for i := range imports {
		r.tree.rows, r.tree.children = append(r.tree.rows, imports), append(r.tree.children, i+1)
	}
}

func (r *blobReader) limitedCount() int {
	count := r.Count(8)
	if count > maxImports {
		r.Failf("there are %d imports, and the limit is %d", count, maxImports)
		return 0
	}
	return count
}

func (r *blobReader) readTree() {
	for _, vector := range []*[]uint64{&r.tree.rows, &r.tree.children} {
		*vector = make([]uint64, r.limitedCount())
		for i := range *vector {
			(*vector)[i] = r.Uint64()
		}
	}
}

func (r *blobReader) readModule(moduleKind string, stream io.Reader) {
	switch {
	case r.Err() != nil:
	case slices.Contains(executorKinds, moduleKind):
		r.Failf("a %s module runs only in TVM's own runtime: export the kernels alone, or compile the model from ONNX: %w",
			moduleKind, errors.ErrUnsupported)
	case moduleKind == kind:
		r.Failf("a library cannot hold another")
	default:
		module, err := runtime.LoadBinary(moduleKind, stream)
		if err != nil {
			r.Failf("%w", err)
			return
		}
		r.modules = append(r.modules, module)
	}
}

func (r *blobReader) connect() error {
	damaged := errors.New("the import tree does not match the modules, so the file is damaged")
	rows, children := r.tree.rows, r.tree.children
	if len(rows) != len(r.modules)+1 || rows[0] != 0 || !slices.IsSorted(rows) || rows[len(r.modules)] != uint64(len(children)) {
		return damaged
	}
	for i, parent := range r.modules {
		for _, child := range children[rows[i]:rows[i+1]] {
			if child >= uint64(len(r.modules)) {
				return damaged
			}
			if err := parent.Import(r.modules[child]); err != nil {
				return err
			}
		}
	}
	// Whatever the root does not reach would never be closed.
	if len(r.modules) == 0 || len(r.modules[0].Tree()) != len(r.modules) {
		return damaged
	}
	return nil
}
