package onnx

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/scalar"
	"github.com/trivet/trivet/internal/suggest"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/te"
)

// declareInputs binds the graph's inputs, and returns those that remain the function's.
func (s *scope) declareInputs(g *proto.Graph, given settings) ([]*te.Tensor, error) {
	separateBranches(g)
	inputs := g.Inputs
	for _, in := range inputs {
		nameSymbols(in)
	}
	fixed, err := given.fixedSizes(inputs)
	if err != nil {
		return nil, err
	}
	var placeholders []*te.Tensor
	for _, in := range inputs {
		if array, ok := given.constants[in.Name]; ok {
			s.values[in.Name] = &value{tensor: te.Constant(in.Name, array)}
			continue
		}
		if _, hasDefault := s.initializers[in.Name]; hasDefault {
			continue
		}
		x, err := placeholder(in, fixed)
		if err != nil {
			s.values[in.Name] = s.report(fmt.Sprintf("input %q", in.Name), err)
			continue
		}
		s.values[in.Name] = &value{tensor: x, input: in.Name}
		placeholders = append(placeholders, x)
	}
	return placeholders, nil
}

// unnamed is what exporters call an axis to say only that it is open. Two such axes need not be equal.
var unnamed = []string{"", "?", "*", "-1", "None"}

// nameSymbols gives each extent that the model leaves open a symbol of its own.
func nameSymbols(in *proto.ValueInfo) {
	for axis, dim := range in.Dims {
		if dim.Value >= 0 {
			in.Dims[axis].Symbol = ""
		} else if slices.Contains(unnamed, dim.Symbol) {
			in.Dims[axis].Symbol = fmt.Sprintf("%s[%d]", in.Name, axis)
		}
	}
}

// separateBranches renames a size that inputs share, if different branches read them. A merged decoder calls the length of the
// encoder's output and that of its cache by one name, but takes an empty cache in the step that does not read it.
// The first axis, which is the batch, stays shared.
func separateBranches(g *proto.Graph) {
	readers := map[string]string{} // by input, the branches that read it
	for i, n := range g.Nodes {
		for _, a := range n.Attributes {
			if a.Graph == nil || n.Operator.Name != "If" {
				continue
			}
			for _, name := range slices.Compact(slices.Sorted(slices.Values(outerNames(&proto.Node{Attributes: []*proto.Attribute{a}})))) {
				readers[name] += fmt.Sprint(i, a.Name)
			}
		}
	}
	for _, n := range g.Nodes { // what is read in any case has no branch
		for _, name := range n.Inputs {
			delete(readers, name)
		}
	}
	type use struct{ symbol, readers string }
	names, taken := map[use]string{}, map[string]bool{}
	for _, in := range g.Inputs {
		for axis, dim := range in.Dims {
			if axis == 0 || dim.Value >= 0 || slices.Contains(unnamed, dim.Symbol) {
				continue
			}
			u := use{dim.Symbol, readers[in.Name]}
			if names[u] == "" && taken[dim.Symbol] {
				names[u] = fmt.Sprintf("%s[%d]", in.Name, axis)
			} else if names[u] == "" {
				names[u], taken[dim.Symbol] = dim.Symbol, true
			}
			in.Dims[axis].Symbol = names[u]
		}
	}
}

// fixedSize is a symbol's value, and the input that gave it.
type fixedSize struct {
	extent int
	input  string
}

// fixedSizes checks the options against the inputs, and returns the symbols that they settle.
func (s settings) fixedSizes(inputs []*proto.ValueInfo) (map[string]fixedSize, error) {
	byName := map[string]*proto.ValueInfo{}
	for _, in := range inputs {
		byName[in.Name] = in
	}
	fixed := map[string]fixedSize{}
	named := slices.Concat(slices.Sorted(maps.Keys(s.shapes)), slices.Sorted(maps.Keys(s.constants)))
	for _, name := range named {
		in, ok := byName[name]
		if !ok {
			names := slices.Sorted(maps.Keys(byName))
			return nil, fmt.Errorf("there is no input %q among %q%s", name, names, suggest.Hint(name, names))
		}
		shape := s.shapes[name]
		if array, ok := s.constants[name]; ok {
			array, err := fitConstant(in, array)
			if err != nil {
				return nil, err
			}
			s.constants[name], shape = array, array.Shape()
		}
		if err := fixShape(in, shape, fixed); err != nil {
			return nil, err
		}
	}
	return fixed, nil
}

func fitConstant(in *proto.ValueInfo, array *ndarray.NDArray) (*ndarray.NDArray, error) {
	dtype, err := in.Type.DType()
	if err == nil {
		array, err = scalar.Fit(array, dtype, len(in.Dims))
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("input %q: %w", in.Name, err)
	case array == nil:
		return nil, fmt.Errorf("the constant for input %q is nil", in.Name)
	case array.DType() != dtype:
		return nil, fmt.Errorf("input %q is %v, but its constant is %v", in.Name, dtype, array.DType())
	}
	return array, nil
}

func fixShape(in *proto.ValueInfo, shape []int, fixed map[string]fixedSize) error {
	if !in.HasShape {
		in.HasShape, in.Dims = true, slices.Repeat([]proto.Dim{{Value: -1}}, len(shape))
		nameSymbols(in)
	}
	if len(shape) != len(in.Dims) {
		return fmt.Errorf("input %q has %d axes, but the shape given is %v", in.Name, len(in.Dims), shape)
	}
	for axis, dim := range in.Dims {
		earlier, settled := fixed[dim.Symbol]
		switch extent := shape[axis]; {
		case extent == -1:
		case extent < 0:
			return fmt.Errorf("the shape %v given for input %q has a negative extent", shape, in.Name)
		case dim.Symbol == "" && int64(extent) != dim.Value:
			return fmt.Errorf("the model fixes axis %d of input %q at %d, not %d: export it with that axis dynamic",
				axis, in.Name, dim.Value, extent)
		case settled && earlier.extent != extent:
			return fmt.Errorf("size %q is %d in input %q, but %d in input %q", dim.Symbol, earlier.extent, earlier.input, extent, in.Name)
		case dim.Symbol != "":
			fixed[dim.Symbol] = fixedSize{extent, in.Name}
		}
	}
	return nil
}

func placeholder(in *proto.ValueInfo, fixed map[string]fixedSize) (*te.Tensor, error) {
	if in.Container != "" {
		return nil, fmt.Errorf("%w %s", proto.ErrType, in.Container)
	}
	dtype, err := in.Type.DType()
	if err != nil {
		return nil, err
	}
	if !in.HasShape {
		return nil, errNoShape
	}
	shape := make(te.Shape, len(in.Dims))
	for axis, dim := range in.Dims {
		if size, ok := fixed[dim.Symbol]; ok {
			shape[axis] = te.Const(size.extent)
		} else if dim.Symbol != "" {
			shape[axis] = te.Size(dim.Symbol)
		} else {
			shape[axis] = te.Const(dim.Value)
		}
	}
	x := te.Placeholder(in.Name, dtype, shape...)
	return x, x.Err()
}

// typicalSizes guesses what to schedule for: a batch of one, and images of the usual size. The batch is the first
// axis, unless another is named so, as in a recurrent model.
func typicalSizes(inputs []*te.Tensor) map[string]int {
	typical := map[string]int{}
	for _, x := range inputs {
		batch := slices.IndexFunc(x.Shape(), func(extent te.Expr) bool { return strings.HasPrefix(strings.ToLower(extent.String()), "batch") })
		for axis, extent := range x.Shape() {
			if _, constant := extent.Int(); constant {
				continue
			}
			if axis == max(batch, 0) && x.Rank() > 1 {
				typical[extent.String()] = 1
			} else if x.Rank() == 4 {
				typical[extent.String()] = 224
			}
		}
	}
	return typical
}
