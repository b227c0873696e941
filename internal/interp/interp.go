// Package interp is the reference interpreter of tensor expressions. It computes each tensor whole, as written,
// and checks every index. The compiler is tested against it, and folds constants with it.
package interp

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/internal/seed"
	"github.com/trivet/trivet/ndarray"
)

type run struct {
	symbols []*ir.Expr
	sizes   ir.Bindings
	arrays  map[*ir.Tensor]*array
}

func (r *run) size(e *ir.Expr) int {
	if e.Op != ir.OpConst {
		e = ir.Substitute(e, r.sizes)
	}
	return int(e.Min)
}

func (r *run) shape(sizes []*ir.Expr) []int { return ir.Map(sizes, r.size) }

// Eval returns the values of any tensors of fn, given its inputs by name.
func Eval(ctx context.Context, fn *ir.Func, inputs map[string]*ndarray.NDArray, tensors []*ir.Tensor) ([]*ndarray.NDArray, error) {
	r, err := bind(ctx, fn, inputs)
	if err == nil {
		err = r.computeAll(ctx, tensors)
	}
	if err != nil {
		return nil, err
	}
	results := make([]*ndarray.NDArray, len(tensors))
	for i, t := range tensors {
		a := *r.arrays[t]
		a.data = slices.Clone(a.data) // it may be an input's or a constant's
		if results[i], err = a.ndarray(); err != nil {
			return nil, err
		}
	}
	return results, nil
}

// Sample returns the elements of t at the given row-major positions, as a vector. It computes only those elements of
// the maps and the last reduction that lead to t, so it can check a tensor that would take too long whole.
func Sample(ctx context.Context, fn *ir.Func, inputs map[string]*ndarray.NDArray, t *ir.Tensor, positions []int) (*ndarray.NDArray, error) {
	r, err := bind(ctx, fn, inputs)
	if err != nil {
		return nil, err
	}
	const maxInlined = 64 // a chain of stencils would otherwise grow exponentially
	inlined := 0
	flat := t.Alias(func(alias *ir.Tensor) {
		alias.Body = ir.Rewriter(func(e *ir.Expr, rewrite func(*ir.Expr) *ir.Expr) *ir.Expr {
			switch {
			case e.Op == ir.OpReduce:
				return e
			case e.Op == ir.OpLoad && (e.Tensor.Kind == ir.Compute || e.Tensor.Kind == ir.Scheduled) && inlined < maxInlined:
				inlined++
				return rewrite(e.Tensor.At(e.Args))
			}
			return nil
		})(alias.Body)
	})
	if err := r.computeAll(ctx, flat.Reads()); err != nil {
		return nil, err
	}
	out := newArray(t, []int{len(positions)}, make([]byte, len(positions)*t.Type.Size()))
	if err := r.points(ctx, flat, out, len(positions), func(i int) int { return positions[i] }); err != nil {
		return nil, fmt.Errorf("compute %q: %w", t.Name, err)
	}
	return out.ndarray()
}

// Fold returns the bytes of a tensor that depends on constants alone. They may be another constant's own.
func Fold(ctx context.Context, t *ir.Tensor) ([]byte, error) {
	r := &run{arrays: map[*ir.Tensor]*array{}}
	if err := r.computeAll(ctx, []*ir.Tensor{t}); err != nil {
		return nil, err
	}
	return r.arrays[t].data, nil
}

// computeAll computes the wanted tensors from those that r already has.
func (r *run) computeAll(ctx context.Context, wanted []*ir.Tensor) error {
	order := ir.SortedBy(wanted, func(t *ir.Tensor) []*ir.Tensor {
		if r.arrays[t] != nil {
			return nil
		}
		return t.Prerequisites()
	})
	order = slices.DeleteFunc(order, func(t *ir.Tensor) bool { return r.arrays[t] != nil })
	if err := r.checkSizes(order...); err != nil {
		return err
	}
	readers := map[*ir.Tensor]int{}
	for _, t := range slices.Concat(wanted, slices.Concat(ir.Map(order, (*ir.Tensor).Prerequisites)...)) {
		readers[t]++
	}
	for _, t := range order {
		if len(t.DataSizes()) > 0 { // these were not known before
			if err := r.checkSizes(t); err != nil {
				return err
			}
		}
		a, err := r.compute(ctx, t)
		if err != nil {
			return fmt.Errorf("compute %q: %w", t.Name, err)
		}
		r.arrays[t] = a
		for _, read := range t.Prerequisites() {
			if readers[read]--; readers[read] == 0 && read.Kind != ir.Input {
				delete(r.arrays, read)
			}
		}
	}
	return nil
}

// checkSizes refuses sizes that overflow or fail a guard, as far as they are known.
func (r *run) checkSizes(tensors ...*ir.Tensor) error {
	overflows := r.sizes.OverflowTest()
	var guards []ir.Guard
	for _, t := range tensors {
		if overflows(t) {
			return fmt.Errorf("a size of %q overflows 64 bits%s", t.Name, r.given())
		}
		guards = append(guards, t.Guards...)
	}
	return r.check(guards)
}

func (r *run) check(guards []ir.Guard) error {
	failed := r.failing(guards)
	if len(failed) == 0 {
		return nil
	}
	return r.given().Refusal(failed[0].Message, r.passes(failed))
}

// Limits says which of the given sizes are too large for fn's guards, and what they may be, or nothing if none is.
func Limits(fn *ir.Func, sizes map[string]int) string {
	r := &run{sizes: ir.Bindings{}}
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		r.symbols, r.sizes[ir.Size(name)] = append(r.symbols, ir.Size(name)), ir.Int(sizes[name])
	}
	var guards []ir.Guard
	for _, t := range ir.SortedBy(fn.Outputs, (*ir.Tensor).Prerequisites) {
		guards = append(guards, t.Guards...)
	}
	return r.given().Limits(r.passes(r.failing(guards)))
}

func (r *run) failing(guards []ir.Guard) []ir.Guard {
	substitute := r.sizes.Rewriter()
	return slices.DeleteFunc(slices.Clone(guards), func(g ir.Guard) bool { return !substitute(g.Holds).Is(0) })
}

// passes returns a test of the guards with other values for the symbols.
func (r *run) passes(guards []ir.Guard) func(values []int64) bool {
	return func(values []int64) bool {
		other := run{sizes: ir.Bind(r.symbols, ir.Map(values, ir.Int))}
		return len(other.failing(guards)) == 0
	}
}

func (r *run) given() program.Sizing {
	return program.Sizing{
		Names:  ir.Map(r.symbols, func(symbol *ir.Expr) string { return symbol.Name }),
		Values: ir.Map(r.symbols, func(symbol *ir.Expr) int64 { return r.sizes[symbol].Min }),
	}
}

// bind checks the inputs against fn's signature and reads the symbolic sizes off them.
func bind(ctx context.Context, fn *ir.Func, inputs map[string]*ndarray.NDArray) (*run, error) {
	r := &run{symbols: fn.Symbols(), sizes: ir.Bindings{}, arrays: map[*ir.Tensor]*array{}}
	names := ir.Map(fn.Inputs, func(t *ir.Tensor) string { return t.Name })
	for _, name := range slices.Sorted(maps.Keys(inputs)) {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("there is no input %q: the inputs are %q", name, names)
		}
	}
	r.arrays[ir.Seed] = newArray(ir.Seed, nil, binary.LittleEndian.AppendUint64(nil, seed.From(ctx)))
	decidedBy := map[*ir.Expr]string{}
	for _, t := range fn.Inputs {
		a := inputs[t.Name]
		if a == nil {
			return nil, fmt.Errorf("input %q is missing", t.Name)
		}
		if a.DType() != t.Type || a.Rank() != len(t.Shape) {
			return nil, fmt.Errorf("input %q is %v%v, want %v%s", t.Name, a.DType(), a.Shape(), t.Type, ir.ShapeString(t.Shape))
		}
		for axis, dim := range t.Shape {
			if dim.Op == ir.OpSize && r.sizes[dim] == nil {
				r.sizes[dim], decidedBy[dim] = ir.Int(a.Dim(axis)), t.Name
			}
		}
		host, err := a.To(ctx, ndarray.Device{})
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", t.Name, err)
		}
		data, err := host.Bytes()
		if err != nil {
			return nil, fmt.Errorf("input %q: %w", t.Name, err)
		}
		r.arrays[t] = newArray(t, a.Shape(), data)
	}
	for _, t := range fn.Inputs {
		for axis, dim := range t.Shape {
			got, want := r.arrays[t].shape[axis], r.size(dim)
			if other, symbolic := decidedBy[dim]; got != want && symbolic {
				return nil, fmt.Errorf("inputs %q and %q disagree on the size %s: %d and %d", other, t.Name, dim, want, got)
			} else if got != want {
				return nil, fmt.Errorf("input %q has shape %v, want %s", t.Name, r.arrays[t].shape, ir.ShapeString(t.Shape))
			}
		}
	}
	return r, r.check(fn.Guards)
}
