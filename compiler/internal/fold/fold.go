// Package fold computes constant tensors at compile time. Packing and transforming weights touches every one of
// them, so those two forms have loops of their own; the interpreter does the rest.
package fold

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
)

// Folder remembers what it has returned, so that targets which want the same constant share its bytes.
// The zero value is ready for use, by one goroutine at a time.
type Folder struct {
	// Heavy, if set, computes a tensor of constants that is much work. It may return nil to decline.
	Heavy func(context.Context, *ir.Tensor) ([]byte, error)
	done  map[*ir.Tensor][]byte
}

// All returns the bytes of each tensor.
func (f *Folder) All(ctx context.Context, tensors []*ir.Tensor) ([][]byte, error) {
	if f.done == nil {
		f.done = map[*ir.Tensor][]byte{}
	}
	// What several of them read is computed once, and dropped after its last reader.
	nodes := map[*ir.Tensor]*node{}
	var nodeOf func(t *ir.Tensor) *node
	nodeOf = func(t *ir.Tensor) *node {
		if nodes[t] == nil {
			n := &node{folder: f, tensor: t}
			nodes[t] = n
			if n.data, n.ready = f.done[t]; !n.ready {
				n.reads = ir.Map(t.Reads(), nodeOf)
			}
		}
		nodes[t].readers++
		return nodes[t]
	}
	results := make([][]byte, len(tensors))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, n := range ir.Map(tensors, nodeOf) {
		group.Go(func() (err error) {
			results[i], err = n.take(ctx)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	for i, t := range tensors {
		f.done[t] = results[i]
	}
	return results, nil
}

type node struct {
	folder *Folder
	tensor *ir.Tensor
	reads  []*node

	sync.Mutex
	readers int
	ready   bool
	data    []byte
	err     error
}

func (n *node) take(ctx context.Context) ([]byte, error) {
	n.Lock()
	defer n.Unlock()
	if !n.ready {
		n.data, n.err = n.compute(ctx)
		n.ready = true
	}
	data := n.data
	if n.readers--; n.readers == 0 {
		n.data = nil
	}
	return data, n.err
}

func (n *node) compute(ctx context.Context) ([]byte, error) {
	t := n.tensor
	if err := ctx.Err(); err != nil || t.Kind == ir.Constant {
		return t.Data, err
	}
	known := map[*ir.Tensor]*ir.Tensor{}
	for _, read := range n.reads {
		data, err := read.take(ctx)
		if err != nil {
			return nil, err
		}
		r := read.tensor
		known[r] = ir.Seal(ir.Tensor{Kind: ir.Constant, Name: r.Name, Type: r.Type, Shape: r.Shape, Data: data})
	}
	t = t.Redirected(func(read *ir.Tensor) *ir.Tensor { return known[read] })
	if n.folder.Heavy != nil && isHeavy(t) {
		if data, err := n.folder.Heavy(ctx, t); data != nil || err != nil {
			return data, err
		}
	}
	if data := strided(ctx, t); data != nil {
		return data, ctx.Err()
	}
	return interp.Fold(ctx, t)
}

// isHeavy reports whether compiling a kernel for t takes less time than computing it here would.
func isHeavy(t *ir.Tensor) bool {
	const mostSteps, stepsPerTranscendental = 2e8, 16 // each is a few nanoseconds
	if t.Kind != ir.Compute || len(t.Reads()) == 0 || t.Len().Min > ir.MaxSize {
		return false
	}
	steps := 0.0
	ir.Visit(func(e *ir.Expr) bool {
		summed := slices.DeleteFunc(slices.Clone(e.Free()), func(v *ir.Expr) bool { return slices.Contains(t.Axes, v) })
		points := float64(t.Len().Min) * float64(family.Size(summed).Min)
		switch {
		case e.Op.IsTranscendental():
			steps += stepsPerTranscendental * points
		case e.Type.IsFloat() && len(e.Args) > 0 && e.Op != ir.OpLoad && e.Op != ir.OpSelect && e.Op != ir.OpCast:
			steps += points
		}
		return true
	}, t.Body)
	return steps > mostSteps
}
