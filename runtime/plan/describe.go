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
	var first []int64
	symbols := make([]int64, len(code.Symbols))
	for halvings := range 16 {
		for i, symbol := range code.Symbols {
			symbols[i] = max(symbol.Typical>>halvings, 1)
		}
		sizes, err := code.Evaluate(symbols)
		if err == nil && !slices.ContainsFunc(code.Guards, func(g program.Guard) bool { return sizes[g.Holds] == 0 }) {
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

// Source returns a listing of the steps for "plan", the imports' text for any other format, and both for "".
func (h *host) Source(format string) (string, error) {
	var text strings.Builder
	if format == "" || format == hostKind {
		for i := range h.plan.Functions {
			list(&text, h.plan.Target, &h.plan.Functions[i])
		}
	}
	for _, module := range h.reachable() {
		source, err := h.sourceOf(module, format)
		if err != nil {
			return "", err
		}
		text.WriteString(source)
	}
	return text.String(), nil
}

func (h *host) sourceOf(module *runtime.Module, format string) (string, error) {
	if kept, ok := h.sources[module]; ok && format == "" {
		return kept, nil
	}
	return module.Source(format)
}

func list(text *strings.Builder, target string, code *program.Function) {
	fmt.Fprintf(text, "// %q for %q\n", code.Name, target)
	for i, step := range code.Steps {
		args := make([]string, len(step.Args))
		for j := range args {
			args[j] = spell(code, &step.Args[j])
		}
		fmt.Fprintf(text, "// %4d  %q(%s)\n", i, step.Name, strings.Join(args, ", "))
	}
	if code.Flow != nil {
		listFlow(text, code)
		for _, part := range code.WithSteps() {
			list(text, target, part)
		}
	}
	for i := range code.Forms {
		list(text, target, &code.Forms[i])
	}
}

var opNames = [...]string{
	program.OpCall: "call", program.OpReadBool: "read bool", program.OpReadInt: "read int", program.OpReadSize: "read size",
	program.OpMove: "move", program.OpAppend: "append", program.OpBranch: "branch", program.OpLoop: "loop",
}

func listFlow(text *strings.Builder, code *program.Function) {
	for number, block := range code.Flow.Blocks {
		fmt.Fprintf(text, "// block %d\n", number)
		for _, op := range block {
			if op.Code == program.OpCall {
				op.Name = code.Flow.Parts[op.Part].Name
			}
			var sizes, symbols []string
			for _, size := range op.Sizes {
				sizes = append(sizes, code.Formula(size))
			}
			for _, symbol := range op.Symbols {
				symbols = append(symbols, code.Symbols[symbol].Name)
			}
			fmt.Fprintf(text, "//   %s %q: values %v to %v, sizes %q to %q, blocks %v\n", opNames[op.Code], op.Name, op.From, op.To, sizes, symbols, op.Blocks)
		}
	}
}

func spell(code *program.Function, arg *program.Arg) string {
	switch arg.Kind {
	case program.ArgInput:
		return strconv.Quote(code.Inputs[arg.Index].Name)
	case program.ArgOutput:
		return strconv.Quote(code.Outputs[arg.Index].Name)
	case program.ArgScratch:
		return fmt.Sprint("scratch", arg.Index)
	case program.ArgConstant:
		return fmt.Sprint("constant", arg.Index)
	case program.ArgSize:
		return code.Formula(program.Size(arg.Index))
	case program.ArgTensorMap:
		return "map(" + spell(code, &arg.Map.Buffer) + ")"
	case program.ArgFloat:
		return fmt.Sprint(arg.Float)
	case program.ArgString:
		return strconv.Quote(arg.Text)
	default:
		return "status"
	}
}
