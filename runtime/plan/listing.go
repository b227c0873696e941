package plan

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/program"
	"github.com/trivet/trivet/runtime"
)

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
