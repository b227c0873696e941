package ir

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/trivet/trivet/ndarray"
)

var infix = map[Op]string{
	OpAdd: "+", OpSub: "-", OpMul: "*", OpDiv: "/", OpFloorDiv: "//", OpMod: "%",
	OpAnd: "&", OpOr: "|", OpXor: "^", OpShl: "<<", OpShr: ">>", OpEq: "==", OpLt: "<", OpLe: "<=",
}

// Printer writes expressions for people to read. It numbers variables in the order it meets them.
type Printer struct {
	names map[*Expr]string
	room  int
}

// printLimit cuts an expression short, as one with shared parts is exponentially long when written out.
const printLimit = 2000

// Expr returns the text of e.
func (p *Printer) Expr(e *Expr) string {
	p.room = printLimit
	return p.text(e)
}

// Call makes p write a variable as the given name, with no number.
func (p *Printer) Call(variable *Expr, name string) {
	if p.names == nil {
		p.names = map[*Expr]string{}
	}
	p.names[variable] = name
}

// List returns the texts of the expressions, between brackets.
func (p *Printer) List(es []*Expr) string { return "[" + strings.Join(Map(es, p.Expr), ", ") + "]" }

func (p *Printer) text(e *Expr) string {
	if p.room--; p.room < 0 {
		return "..."
	}
	list := func(es []*Expr) string { return strings.Join(Map(es, p.text), ", ") }
	switch e.Op {
	case OpConst:
		return constantText(e)
	case OpSize:
		return e.Name
	case OpVar:
		if p.names == nil {
			p.names = map[*Expr]string{}
		}
		if p.names[e] == "" {
			p.names[e] = e.Name + strconv.Itoa(len(p.names))
		}
		return p.names[e]
	case OpLoad:
		return e.Tensor.Name + "[" + list(e.Args) + "]"
	case OpReduce:
		ranges := Map(e.Args[1:], func(v *Expr) string { return p.text(v) + " < " + p.text(v.Extent) })
		return fmt.Sprintf("%v(%s: %s)", e.Reducer(), strings.Join(ranges, ", "), p.text(e.Args[0]))
	case OpPlanned:
		return p.text(e.Args[0])
	case OpCast:
		return fmt.Sprintf("%v(%s)", e.Type, list(e.Args))
	case OpFromFloat8:
		return fmt.Sprintf("from_%v(%s)", e.Float8(), list(e.Args))
	case OpToFloat8:
		return fmt.Sprintf("to_%v(%s, saturate %t)", e.Float8(), list(e.Args), e.Saturates())
	}
	if symbol, ok := infix[e.Op]; ok {
		return p.operand(e, 0) + " " + symbol + " " + p.operand(e, 1)
	}
	return fmt.Sprintf("%v(%s)", e.Op, list(e.Args))
}

func (p *Printer) operand(parent *Expr, i int) string {
	e := parent.Args[i]
	_, compound := infix[e.Op]
	if !compound || i == 0 && e.Op == parent.Op || e.Op == OpMul && parent.Op == OpAdd {
		return p.text(e)
	}
	return "(" + p.text(e) + ")"
}

func constantText(e *Expr) string {
	if f, ok := e.Float(); ok {
		return strconv.FormatFloat(f, 'g', -1, 8*Arithmetic(e.Type).Size())
	}
	switch e.Type {
	case ndarray.Bool:
		return strconv.FormatBool(e.Bits != 0)
	case ndarray.Uint64:
		return strconv.FormatUint(e.Bits, 10)
	}
	return strconv.FormatInt(int64(e.Bits), 10)
}

func (e *Expr) String() string { return new(Printer).Expr(e) }

// ShapeString returns a shape as "[batch, 3]".
func ShapeString(shape []*Expr) string { return new(Printer).List(shape) }

func (t *Tensor) String() string {
	if t.IsControl() || t.Kind == Result {
		return t.controlString()
	}
	var p Printer
	head := fmt.Sprintf("%s: %v%s", t.Name, t.Type, p.List(t.Shape))
	switch t.Kind {
	case Input:
		return head + " input"
	case Constant:
		return head + " constant"
	case Scan:
		head += fmt.Sprintf(" scan along %d", t.Axis)
	case Sort:
		return fmt.Sprintf("%s argsort of %s along %d, descending %t", head, t.Operands[0].Name, t.Axis, t.Descending)
	case Scatter:
		head += fmt.Sprintf(" %s scattered at %s", t.Operands[0].Name, p.List(t.Destination))
	case Scheduled:
		head += " scheduled by hand"
	case Extern:
		return fmt.Sprintf("%s extern %s%v", head, t.Function, Map(t.Operands, func(o *Tensor) string { return o.Name }))
	}
	return fmt.Sprintf("%s %s = %s", head, p.List(t.Axes), p.Expr(t.Body))
}

func (f *Func) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "func %s -> %v\n", f.Name, Map(f.Outputs, func(t *Tensor) string { return t.Name }))
	for _, t := range Sorted(f.Outputs...) {
		fmt.Fprintf(&b, "  %v\n", t)
	}
	for _, g := range f.Guards {
		fmt.Fprintf(&b, "  require %v: %s\n", g.Holds, g.Message)
	}
	return b.String()
}
