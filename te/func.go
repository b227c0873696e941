package te

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Func is a computation from named inputs to named outputs.
type Func ir.Handle

func (f *Func) node() (*ir.Func, error) { return (*ir.Handle)(f).Func() }

// described returns f's node, or an empty one if it carries an error.
func (f *Func) described() *ir.Func {
	if node, err := f.node(); err == nil {
		return node
	}
	return &ir.Func{}
}

// NewFunc returns the function from the inputs, which are placeholders, to the outputs. Each symbolic size that it
// uses must be a whole dimension of an input, or come from [SizeOf], [If] or [Loop].
func NewFunc(name string, inputs []*Tensor, outputs ...*Tensor) *Func {
	fn, err := newFunc(name, inputs, outputs)
	if err != nil {
		return (*Func)(ir.NewHandle(nil, fmt.Errorf("function %q: %w", name, err)))
	}
	return (*Func)(ir.NewHandle(fn, nil))
}

func newFunc(name string, inputs, outputs []*Tensor) (fn *ir.Func, err error) {
	fn = &ir.Func{Name: name}
	if fn.Inputs, err = distinctlyNamed("inputs", inputs); err != nil {
		return nil, err
	}
	if fn.Outputs, err = distinctlyNamed("outputs", outputs); err != nil {
		return nil, err
	}
	if name == "" || len(outputs) == 0 {
		return nil, mistakef("a function needs a name and at least one output")
	}
	listed := map[*ir.Tensor]bool{}
	for _, t := range fn.Inputs {
		if listed[t] = true; t.Kind != ir.Input {
			return nil, mistakef("the input %q is not a Placeholder", t.Name)
		}
		if slices.ContainsFunc(t.Shape, (*ir.Expr).HasDataSize) {
			return nil, mistakef("the input %q has a size from data: use te.Size", t.Name)
		}
	}
	for _, t := range fn.Outputs {
		if len(t.Trips()) > 0 {
			return nil, mistakef("the output %q uses a value of one trip outside the loop: use what Loop returns", t.Name)
		}
	}
	var uses []*ir.Expr
	for _, t := range ir.Sorted(slices.Concat(fn.Inputs, fn.Outputs)...) {
		if t.Kind == ir.Input && !listed[t] && t != ir.Seed {
			return nil, mistakef("the placeholder %q is used, but is not among the inputs", t.Name)
		}
		uses = append(uses, t.Sizes()...)
	}
	decided := fn.Symbols()
	for _, size := range ir.Find(ir.OpSize, uses...) {
		if !size.HasDataSize() && !slices.Contains(decided, size) {
			return nil, mistakef("no input decides the size %q: make it a whole dimension of one", size.Name)
		}
	}
	return fn, nil
}

func distinctlyNamed(what string, tensors []*Tensor) (nodes []*ir.Tensor, err error) {
	seen := map[string]bool{}
	for _, t := range tensors {
		node, err := t.node()
		if err != nil {
			return nil, err
		}
		if seen[node.Name] {
			return nil, mistakef("two %s are called %q: rename one", what, node.Name)
		}
		seen[node.Name], nodes = true, append(nodes, node)
	}
	return nodes, nil
}

// Err returns the first mistake made in building f.
func (f *Func) Err() error {
	_, err := f.node()
	return err
}

// Name returns f's name, by which a module finds it.
func (f *Func) Name() string { return f.described().Name }

// Inputs returns f's placeholders.
func (f *Func) Inputs() []*Tensor { return tensorsOf(f.described().Inputs) }

// Outputs returns f's results.
func (f *Func) Outputs() []*Tensor { return tensorsOf(f.described().Outputs) }

func tensorsOf(nodes []*ir.Tensor) []*Tensor {
	return ir.Map(nodes, func(t *ir.Tensor) *Tensor { return wrap(t, nil) })
}

// Typical returns f with the values that its symbolic sizes usually have, by name; 128 where none is given. They
// guide schedules, and limit nothing.
func (f *Func) Typical(sizes map[string]int) *Func {
	node, err := f.node()
	if err != nil {
		return f
	}
	fn := *node
	fn.Typical = map[string]int64{}
	maps.Copy(fn.Typical, node.Typical)
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if sizes[name] < 1 || sizes[name] > ir.MaxSize {
			return (*Func)(ir.NewHandle(nil, mistakef("the typical value of %q is %d, want one from 1 to 2^48", name, sizes[name])))
		}
		fn.Typical[name] = int64(sizes[name])
	}
	return (*Func)(ir.NewHandle(&fn, nil))
}

// WithMetadata returns f with more texts, by name, for its module to carry: an alphabet, say, or the names of classes.
func (f *Func) WithMetadata(metadata map[string]string) *Func {
	node, err := f.node()
	if err != nil {
		return f
	}
	fn := *node
	fn.Metadata = f.Metadata()
	maps.Copy(fn.Metadata, metadata)
	return (*Func)(ir.NewHandle(&fn, nil))
}

// Metadata returns a copy of what [Func.WithMetadata] was given.
func (f *Func) Metadata() map[string]string {
	metadata := map[string]string{}
	maps.Copy(metadata, f.described().Metadata)
	return metadata
}

// Apply returns f's outputs with args in place of its inputs, so that one function can be part of another.
// After a mistake it returns at least one tensor, and each carries the error.
func (f *Func) Apply(args ...*Tensor) []*Tensor {
	outputs, err := f.apply(args)
	if err != nil {
		return slices.Repeat([]*Tensor{Failed(err)}, max(len(f.described().Outputs), 1))
	}
	return tensorsOf(outputs)
}

func (f *Func) apply(args []*Tensor) ([]*ir.Tensor, error) {
	fn, err := f.node()
	if err != nil {
		return nil, err
	}
	if len(args) != len(fn.Inputs) {
		return nil, mistakef("%q takes %d inputs, not %d", fn.Name, len(fn.Inputs), len(args))
	}
	mismatch := func(in *ir.Tensor, arg *Tensor) string {
		return fmt.Sprintf("input %q of %q is %v%v, want %v%s", in.Name, fn.Name, arg.DType(), arg.Shape(), in.Type, ir.ShapeString(in.Shape))
	}
	sizes := ir.Bindings{}
	for i, in := range fn.Inputs {
		if err := args[i].Err(); err != nil {
			return nil, err
		}
		if args[i].DType() != in.Type || args[i].Rank() != len(in.Shape) {
			return nil, mistakef("%s", mismatch(in, args[i]))
		}
		for axis, dim := range in.Shape {
			if dim.Op == ir.OpSize && sizes[dim] == nil {
				sizes[dim] = args[i].Dim(axis).node
			}
		}
	}
	actual := map[*ir.Tensor]*ir.Tensor{}
	for i, in := range fn.Inputs {
		fits := ir.Bool(true)
		for axis, dim := range in.Shape {
			fits = ir.And(fits, ir.Eq(ir.Substitute(dim, sizes), args[i].Dim(axis).node))
		}
		if actual[in], err = args[i].Require(Expr{node: fits}, mismatch(in, args[i])).node(); err != nil {
			return nil, err
		}
	}
	overflows := sizes.OverflowTest()
	outputs := ir.Transform(fn.Outputs, sizes, func(original, current *ir.Tensor) *ir.Tensor {
		if original.Kind == ir.Input && original != ir.Seed {
			return actual[original]
		}
		if err == nil && overflows(original) {
			err = mistakef("these inputs are too large for %q: a size of %q overflows 64 bits", fn.Name, current.Name)
		}
		if slices.ContainsFunc(current.Shape, func(size *ir.Expr) bool { return size.Max < 0 }) && err == nil {
			err = mistakef("these inputs are too small for %q: they give %q the shape %s", fn.Name, current.Name, ir.ShapeString(current.Shape))
		}
		return current
	})
	return outputs, err
}

// Eval runs f in the reference interpreter, which needs no compiler and is some thousand times slower.
func (f *Func) Eval(ctx context.Context, inputs map[string]*ndarray.NDArray) (map[string]*ndarray.NDArray, error) {
	fn, err := f.node()
	if err != nil {
		return nil, err
	}
	values, err := interp.Eval(ctx, fn, inputs, fn.Outputs)
	if err != nil {
		return nil, fmt.Errorf("evaluate %s: %w", fn.Name, err)
	}
	outputs := map[string]*ndarray.NDArray{}
	for i, t := range fn.Outputs {
		outputs[t.Name] = values[i]
	}
	return outputs, nil
}

// String lists f's tensors, each after those it reads.
func (f *Func) String() string {
	node, err := f.node()
	if err != nil {
		return "invalid: " + err.Error()
	}
	return node.String()
}
