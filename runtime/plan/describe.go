package plan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/runtime"
)

// Signature describes a compiled function.
type Signature struct {
	Name            string
	Inputs, Outputs []Param
	// Metadata holds the texts that the function was compiled with. It is nil if there are none.
	Metadata map[string]string
	// InPlace has, for each output that may be the very array of an input, that input's name. It is nil if there are none.
	InPlace map[string]string
}

// Param describes an input or an output.
type Param struct {
	Name  string
	DType ndarray.DType
	Shape []Dim
}

// Type spells the parameter's type and shape, such as "float32[batch, 384]".
func (p Param) Type() string {
	dims := make([]string, len(p.Shape))
	for i, dim := range p.Shape {
		dims[i] = dim.String()
	}
	return fmt.Sprintf("%v[%s]", p.DType, strings.Join(dims, ", "))
}

// Dim is the extent of an axis.
type Dim struct {
	// Name is empty if the extent is fixed. Otherwise it is the name of a size that the inputs or the data decide, or a
	// formula of such sizes.
	Name string
	// Size is the fixed extent or, if there is a Name, a typical one.
	Size int
}

// String returns the name, or the fixed extent.
func (d Dim) String() string {
	if d.Name == "" {
		return strconv.Itoa(d.Size)
	}
	return d.Name
}

// Target describes a module's code for one target.
type Target struct {
	Name          string
	Functions     []Signature
	Needs         []string // the extern functions that it calls, sorted
	Steps         int
	ConstantBytes int64
	Imports       []*runtime.Module // the modules that hold its kernels
}

// Describe returns what a host module or a bundle holds. It touches no device.
func Describe(module *runtime.Module) ([]Target, error) {
	hosts, err := hostsOf(module)
	if err != nil {
		return nil, err
	}
	targets := make([]Target, len(hosts))
	for i, h := range hosts {
		if !h.guard.Enter() {
			return nil, runtime.ErrClosed
		}
		t := Target{Name: h.plan.Target, Needs: h.needs(), Imports: h.reachable()}
		for j := range h.plan.Functions {
			t.Functions = append(t.Functions, signatureOf(&h.plan.Functions[j]))
			for _, part := range h.plan.Functions[j].WithSteps() {
				t.Steps += len(part.Steps)
			}
		}
		for _, data := range h.constants.data {
			t.ConstantBytes += int64(len(data))
		}
		targets[i] = t
		h.guard.Leave()
	}
	return targets, nil
}

// Plan shows the steps to the command, which must not change them.
func (h *host) Plan() *program.Plan { return &h.plan }

func (h *host) needs() []string {
	var names []string
	for _, f := range h.plan.Functions {
		for _, part := range f.WithSteps() {
			for _, step := range part.Steps {
				if step.Extern {
					names = append(names, step.Name)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// typicalSizes returns the sizes that the code was tuned for, halved until the function accepts them if that helps:
// the default length may be more than a small model has positions. It returns nil if they overflow.
func typicalSizes(code *program.Function) []int64 {
	const mostHalvings = 16
	var first []int64
	symbols := make([]int64, len(code.Symbols))
	for halvings := range mostHalvings {
		for i, symbol := range code.Symbols {
			symbols[i] = max(symbol.Typical>>halvings, 1)
		}
		sizes, err := code.Evaluate(symbols)
		if err == nil && allHold(code.Guards, sizes) {
			return sizes
		}
		if halvings == 0 {
			first = sizes
		}
	}
	return first
}

func signatureOf(code *program.Function) Signature {
	typical := typicalSizes(code)
	describe := func(params []program.Param) []Param {
		described := make([]Param, len(params))
		for i, param := range params {
			described[i] = paramOf(code, param)
			for axis := 0; typical != nil && axis < len(param.Shape); axis++ {
				described[i].Shape[axis].Size = int(typical[param.Shape[axis]])
			}
		}
		return described
	}
	s := Signature{Name: code.Name, Inputs: describe(code.CallerInputs()), Outputs: describe(code.Outputs)}
	if len(code.Metadata) > 0 {
		s.Metadata = map[string]string{}
	}
	for _, property := range code.Metadata {
		s.Metadata[property.Key] = property.Value
	}
	if len(code.Updates) > 0 {
		s.InPlace = map[string]string{}
	}
	for _, u := range code.Updates {
		s.InPlace[code.Outputs[u.Output].Name] = code.Inputs[u.Input].Name
	}
	return s
}

// paramOf leaves typical sizes out.
func paramOf(code *program.Function, param program.Param) Param {
	p := Param{Name: param.Name, DType: param.DType, Shape: make([]Dim, len(param.Shape))}
	for axis, size := range param.Shape {
		if op := code.Sizes[size]; op.Code == program.SizeConst {
			p.Shape[axis].Size = int(op.A)
		} else {
			p.Shape[axis].Name = code.Formula(size)
		}
	}
	return p
}
