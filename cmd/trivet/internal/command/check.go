package command

import (
	"context"
	"fmt"
	"slices"

	"github.com/trivet/trivet/compiler"
	"github.com/trivet/trivet/internal/interp"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/internal/verify"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime/plan"
	"github.com/trivet/trivet/te"
)

// Checker compares compiled code with the reference interpreter.
type Checker struct {
	Options   compiler.Options // what the code was built with
	Device    ndarray.Device
	Tolerance float64 // if zero, what suits each result's type and the options' precision
}

// Check returns the largest error in the outputs that fn's compiled code gave for inputs. If that is too large,
// its error names the first node that differs.
func (c Checker) Check(ctx context.Context, fn *te.Func, inputs, outputs []*ndarray.NDArray) (float64, error) {
	graph, err := (*ir.Handle)(fn).Func()
	if err != nil {
		return 0, err
	}
	s := search{Checker: c, graph: graph, inputs: inputs}
	wanted, err := s.interpret(ctx, graph.Outputs)
	if err != nil {
		return 0, err
	}
	largest := 0.0
	for i, output := range graph.Outputs {
		difference, err := verify.Compare(wanted[output], outputs[i])
		if err != nil {
			return 0, fmt.Errorf("output %q: %w", output.Name, err)
		}
		if c.allows(output, difference) {
			largest = max(largest, difference.Error)
			continue
		}
		summary := fmt.Sprintf("output %q differs from the interpreter's: %v", output.Name, difference)
		first, difference, err := s.bisect(ctx, output, difference)
		if err != nil {
			return 0, fmt.Errorf("%s\nthe search for the first node that differs failed: %w", summary, err)
		}
		return 0, fmt.Errorf("%s\nthe first node that differs is %q: %v", summary, first.Name, difference)
	}
	return largest, nil
}

func (c Checker) allows(t *ir.Tensor, d verify.Difference) bool {
	precision := c.Options.Precision
	if c.Device.Kind == ndarray.CPU {
		precision = c.Options.CPUPrecision
	}
	switch {
	case c.Tolerance > 0:
		return d.Error <= c.Tolerance
	case precision == "bf16" || t.Type == ndarray.BFloat16:
		return d.Error <= 1e-1
	case precision == "f16" || precision == "tf32" || t.Type == ndarray.Float16:
		return d.Error <= 3e-2
	}
	return d.Error <= 1e-4
}

// search is one check of one function.
type search struct {
	Checker
	graph  *ir.Func
	inputs []*ndarray.NDArray
}

// bisect finds a wrong node whose sources are right. Each trial compiles the graph only as far as one node, since
// making every node an output would undo the fusion that may be at fault.
func (s search) bisect(ctx context.Context, wrong *ir.Tensor, difference verify.Difference) (*ir.Tensor, verify.Difference, error) {
	suspects := nodesBefore(wrong)
	wanted, err := s.interpret(ctx, suspects)
	if err != nil {
		return nil, verify.Difference{}, err
	}
	for len(suspects) > 0 {
		middle := suspects[len(suspects)/2]
		trial, err := s.try(ctx, middle, wanted[middle])
		if err != nil {
			return nil, verify.Difference{}, fmt.Errorf("at node %q: %w", middle.Name, err)
		}
		upstream := map[*ir.Tensor]bool{}
		for _, t := range ir.Sorted(middle) {
			upstream[t] = true
		}
		right := s.allows(middle, trial)
		if !right {
			wrong, difference = middle, trial
		}
		suspects = slices.DeleteFunc(suspects, func(t *ir.Tensor) bool { return t == middle || upstream[t] == right })
	}
	return wrong, difference, nil
}

// nodesBefore returns the tensors that t depends on and that a user would know by name. A front end renames
// the result of each of its nodes; where nothing is renamed, every tensor counts.
func nodesBefore(t *ir.Tensor) []*ir.Tensor {
	unconditional := ir.SortedBy([]*ir.Tensor{t}, (*ir.Tensor).Prerequisites)
	all := slices.DeleteFunc(unconditional, func(u *ir.Tensor) bool { return u == t || u.Kind == ir.Input || u.IsStatic() || u.IsControl() })
	renamed := slices.DeleteFunc(slices.Clone(all), func(u *ir.Tensor) bool { return u.Aliased() == nil || u.Aliased().Name == u.Name })
	if len(renamed) > 0 {
		return renamed
	}
	return all
}

func (s search) interpret(ctx context.Context, tensors []*ir.Tensor) (map[*ir.Tensor]*ndarray.NDArray, error) {
	named := map[string]*ndarray.NDArray{}
	for i, input := range s.graph.Inputs {
		named[input.Name] = s.inputs[i]
	}
	computed := tensors
	if s.Device.Kind == ndarray.CPU {
		computed = ir.Widened(tensors) // as the compiler does there
	}
	arrays, err := interp.Eval(ctx, s.graph, named, computed)
	if err != nil {
		return nil, fmt.Errorf("the interpreter: %w", err)
	}
	values := map[*ir.Tensor]*ndarray.NDArray{}
	for i, t := range tensors {
		values[t] = arrays[i]
	}
	return values, nil
}

// try compiles and runs the graph as far as t.
func (s search) try(ctx context.Context, t *ir.Tensor, want *ndarray.NDArray) (verify.Difference, error) {
	part, options := *s.graph, s.Options
	part.Outputs, options.Dump = []*ir.Tensor{t}, ""
	module, err := compiler.Build(ctx, options, (*te.Func)(ir.NewHandle(&part, nil)))
	if err != nil {
		return verify.Difference{}, err
	}
	defer module.Close()
	f, err := plan.Find(module, "", s.Device.String())
	if err != nil {
		return verify.Difference{}, err
	}
	got := make([]*ndarray.NDArray, 1)
	if err := f.Run(ctx, s.inputs, got); err != nil {
		return verify.Difference{}, err
	}
	return verify.Compare(want, got[0])
}
