package loop

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/trivet/trivet/internal/ir"
)

// String returns the kernel as text, one statement a line. Values and memories are numbered in order of appearance.
func (k *Kernel) String() string {
	p := newPrinter()
	fmt.Fprintf(&p.text, "%s(%s) grid %s", k.Family, strings.Join(ir.Map(k.Params, p.param), ", "), grid(k))
	if k.Block[0] > 0 {
		fmt.Fprintf(&p.text, " block %d", k.Block[0])
	}
	if k.Local != nil {
		fmt.Fprintf(&p.text, " shared %v", k.Local)
	}
	if k.When != nil {
		fmt.Fprintf(&p.text, " when %v", k.When)
	}
	p.text.WriteByte('\n')
	p.block(k.Body, "  ")
	return p.text.String()
}

func grid(k *Kernel) string {
	if k.Grid[0] == nil {
		return "1"
	}
	return k.Grid[0].String()
}

type printer struct {
	text     strings.Builder
	values   map[*Value]int
	memories map[*Memory]int
}

func newPrinter() *printer { return &printer{values: map[*Value]int{}, memories: map[*Memory]int{}} }

// number returns the place of key in the order of appearance.
func number[K comparable](seen map[K]int, key K) string {
	if _, ok := seen[key]; !ok {
		seen[key] = len(seen)
	}
	return strconv.Itoa(seen[key])
}

func (p *printer) value(v *Value) string {
	if v.Const != nil {
		return v.Const.String()
	}
	return "v" + number(p.values, v)
}

func (p *printer) memory(m *Memory) string { return "m" + number(p.memories, m) }

func typeName(v *Value) string {
	if v.Lanes == 1 {
		return v.Type.String()
	}
	return fmt.Sprintf("%vx%d", v.Type, v.Lanes)
}

func (p *printer) param(param Param) string {
	switch {
	case param.Map != nil:
		return fmt.Sprintf("%s = tensor map of %q", p.memory(param.Memory), param.Tensor.Name)
	case param.Tensor != nil:
		return fmt.Sprintf("%s = %q", p.memory(param.Memory), param.Tensor.Name)
	case param.Size != nil:
		return fmt.Sprintf("%s = %v", p.value(param.Value), param.Size)
	case param.Status:
		return p.memory(param.Memory) + " = status"
	}
	return fmt.Sprintf("%s = fault %q", p.value(param.Value), param.Fault)
}

func (p *printer) block(body []*Stmt, indent string) {
	for _, s := range body {
		p.text.WriteString(indent + p.header(s) + "\n")
		if p.block(s.Body, indent+"  "); len(s.Else) > 0 {
			p.text.WriteString(indent + "else\n")
			p.block(s.Else, indent+"  ")
		}
	}
}

var opNames = [...]string{
	Splat: "splat", Iota: "iota", Pack: "pack", Extract: "extract", Shuffle: "shuffle", Declare: "var", Load: "load", Store: "store",
	Prefetch: "prefetch", Allocate: "allocate", Point: "point", If: "if", Fault: "fault", Call: "call",
}

// header returns a statement without its bodies.
func (p *printer) header(s *Stmt) string {
	var result string
	var operands []string
	switch {
	case s.Op == Assign:
		return p.value(s.Dst) + " = " + p.value(s.Args[0])
	case s.Op == For:
		return fmt.Sprintf("for %s in [%s, %s)", p.value(s.Dst), p.value(s.Args[0]), p.value(s.Args[1]))
	case s.Op == Allocate || s.Op == Point:
		result, operands = fmt.Sprintf("%s *%v = ", p.memory(s.Memory), s.Memory.Type), ir.Map(s.Sources, p.memory)
	case s.Memory != nil:
		operands = []string{p.memory(s.Memory)}
	}
	if s.Dst != nil {
		result = fmt.Sprintf("%s %s = ", p.value(s.Dst), typeName(s.Dst))
	}
	operands = append(operands, ir.Map(s.Args, p.value)...)
	return strings.TrimSpace(result + operation(s) + " " + strings.Join(operands, ", "))
}

// operation returns a statement's name, with its constants in angle brackets.
func operation(s *Stmt) string {
	name := opNames[s.Op]
	switch s.Op {
	case Apply:
		return s.Code.String()
	case Invoke:
		return "call " + s.Code.String()
	case Load, Store:
		return name
	case Call:
		name = s.Intrinsic.String()
	}
	constants := s.Pattern
	if s.N != 0 || s.Op == Call && len(constants) > 0 {
		constants = append([]int{s.N}, constants...)
	}
	if len(constants) == 0 {
		return name
	}
	return name + "<" + strings.Join(ir.Map(constants, strconv.Itoa), ",") + ">"
}
