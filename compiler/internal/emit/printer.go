// Package emit prints the loop IR as source text. One printer serves every target; a dialect supplies the
// signature, the vector types, and the statements that its machine does better than lane by lane.
//
// The text includes no header, and none of the user's names: values are numbered in order of appearance, so
// kernels that do the same work print the same and are compiled once.
package emit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Dialect is a source language for one machine.
type Dialect interface {
	// prelude starts each translation unit. It defines INLINE, UNROLL(n), f16_to_f32 and f32_to_f16.
	prelude() string
	// open prints the kernel's signature and its opening brace. It or the prelude declares "local", the start of Shared memory.
	open(p *printer, k *loop.Kernel, symbol string)
	// vectorType defines the type called name, whose lanes can be subscripted.
	vectorType(name string, t ndarray.DType, lanes int) string
	// statement prints s if the dialect has a form of its own for it.
	statement(p *printer, s *loop.Stmt) bool
	// function returns the text that calls a scalar floating-point function, such as sqrt.
	function(p *printer, op ir.Op, t ndarray.DType, args []string) string
	// trueLane is how a vector's lane spells true.
	trueLane() string
}

type printer struct {
	dialect     Dialect
	text        strings.Builder
	depth       int
	values      map[*loop.Value]string
	memories    map[*loop.Memory]string
	rounded     map[*loop.Value]*loop.Value // what each result of OpRound was rounded from
	callees     map[*loop.Function]string
	definitions []string
}

func newPrinter(d Dialect) *printer {
	return &printer{
		dialect: d, values: map[*loop.Value]string{}, memories: map[*loop.Memory]string{},
		rounded: map[*loop.Value]*loop.Value{}, callees: map[*loop.Function]string{},
	}
}

func (p *printer) line(format string, args ...any) {
	p.text.WriteString(strings.Repeat("  ", p.depth))
	fmt.Fprintf(&p.text, format, args...)
	p.text.WriteByte('\n')
}

// define adds a type or a helper to the translation unit, once.
func (p *printer) define(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); !slices.Contains(p.definitions, text) {
		p.definitions = append(p.definitions, text)
	}
}

func (p *printer) value(v *loop.Value) string {
	if v.Const != nil {
		return p.literal(v.Const)
	}
	if p.values[v] == "" {
		p.values[v] = fmt.Sprintf("v%d", len(p.values))
	}
	return p.values[v]
}

func (p *printer) memory(m *loop.Memory) string {
	if p.memories[m] == "" {
		p.memories[m] = fmt.Sprintf("m%d", len(p.memories))
	}
	return p.memories[m]
}

// pointerType returns the type of a pointer to m.
func pointerType(m *loop.Memory) string {
	if m.Written {
		return scalarNames[m.Type] + " *"
	}
	return "const " + scalarNames[m.Type] + " *"
}

func (p *printer) typeOf(v *loop.Value) string { return p.vector(v.Type, v.Lanes) }

func (p *printer) vector(t ndarray.DType, lanes int) string {
	if lanes == 1 {
		return scalarNames[t]
	}
	name := fmt.Sprintf("%sx%d", scalarNames[t], lanes)
	p.define("%s", p.dialect.vectorType(name, t, lanes))
	return name
}

// let prints the definition of dst.
func (p *printer) let(dst *loop.Value, format string, args ...any) {
	p.line("%s %s = %s;", p.typeOf(dst), p.value(dst), fmt.Sprintf(format, args...))
}

// lane returns lane l of v, which for a scalar is v.
func (p *printer) lane(v *loop.Value) string {
	switch {
	case v.Lanes == 1:
		return p.value(v)
	case v.Type == ndarray.Bool:
		return "(" + p.value(v) + "[l] != 0)"
	}
	return p.value(v) + "[l]"
}

// eachLane prints a statement for each lane l.
func (p *printer) eachLane(lanes int, format string, args ...any) {
	if lanes > 1 {
		format = fmt.Sprintf("EACH_LANE(%d) ", lanes) + format
	}
	p.line(format, args...)
}

// letLanes defines dst by the value of lane l.
func (p *printer) letLanes(dst *loop.Value, value string) {
	if dst.Lanes == 1 {
		p.let(dst, "%s", value)
		return
	}
	if dst.Type == ndarray.Bool {
		value = fmt.Sprintf("(%s) ? %s : 0", value, p.dialect.trueLane())
	}
	p.line("%s %s;", p.typeOf(dst), p.value(dst))
	p.eachLane(dst.Lanes, "%s[l] = %s;", p.value(dst), value)
}

// element returns what lane l of a load or a store touches.
func (p *printer) element(s *loop.Stmt, lanes int) string {
	if s.Args[0].Lanes < lanes {
		return fmt.Sprintf("(%s + %s)[l]", p.memory(s.Memory), p.value(s.Args[0]))
	}
	return fmt.Sprintf("%s[%s]", p.memory(s.Memory), p.lane(s.Args[0]))
}

func (p *printer) block(body []*loop.Stmt) {
	p.depth++
	for _, s := range body {
		if !p.dialect.statement(p, s) {
			p.statement(s)
		}
	}
	p.depth--
}

func (p *printer) statement(s *loop.Stmt) {
	args := ir.Map(s.Args, p.value)
	switch s.Op {
	case loop.Apply:
		p.letLanes(s.Dst, p.scalar(s, ir.Map(s.Args, p.lane)))
	case loop.Splat:
		p.letLanes(s.Dst, args[0])
	case loop.Iota:
		p.letLanes(s.Dst, "l")
	case loop.Pack:
		p.let(s.Dst, "{%s}", strings.Join(args, ", "))
	case loop.Extract:
		p.extract(s)
	case loop.Shuffle:
		p.let(s.Dst, "{%s}", strings.Join(ir.Map(s.Pattern, func(lane int) string {
			return fmt.Sprintf("%s[%d]", args[lane/s.Args[0].Lanes], lane%s.Args[0].Lanes)
		}), ", "))
	case loop.Declare:
		p.line("%s %s;", p.typeOf(s.Dst), strings.Join(append([]string{p.value(s.Dst)}, args...), " = "))
	case loop.Assign:
		p.line("%s = %s;", p.value(s.Dst), args[0])
	case loop.Load, loop.Store:
		p.access(s)
	case loop.Prefetch:
	case loop.Allocate:
		if s.Memory.Space == loop.Private {
			p.line("%s %s[%d] __attribute__((aligned(64)));", scalarNames[s.Memory.Type], p.memory(s.Memory), s.N)
		} else {
			p.line("%s%s = (%[1]s)(local + %[3]s);", pointerType(s.Memory), p.memory(s.Memory), args[0])
		}
	case loop.Point:
		target := p.memory(s.Sources[0]) + " + " + args[0]
		if len(s.Sources) > 1 {
			target = fmt.Sprintf("%s ? %s : %s", args[1], target, p.memory(s.Sources[1]))
		}
		if s.Memory.Type != s.Sources[0].Type {
			target = fmt.Sprintf("(%s)(%s)", pointerType(s.Memory), target)
		}
		p.line("%s%s = %s;", pointerType(s.Memory), p.memory(s.Memory), target)
	case loop.For:
		if s.N > 0 {
			p.line("UNROLL(%d)", s.N)
		}
		p.line("for (%s %s = %s; %[2]s < %[4]s; %[2]s++) {", p.typeOf(s.Dst), p.value(s.Dst), args[0], args[1])
		p.block(s.Body)
		p.line("}")
	case loop.If:
		p.line("if (%s) {", args[0])
		if p.block(s.Body); len(s.Else) > 0 {
			p.line("} else {")
			p.block(s.Else)
		}
		p.line("}")
	case loop.Fault:
		p.eachLane(s.Args[0].Lanes, "if (%s) *(volatile i32 *)%s = (i32)%s;", p.lane(s.Args[0]), p.memory(s.Memory), args[1])
	case loop.Call:
		panic("emit: the dialect has no intrinsic " + s.Intrinsic.String())
	}
}

func (p *printer) extract(s *loop.Stmt) {
	from := p.value(s.Args[0])
	switch {
	case s.Dst.Lanes == s.Args[0].Lanes:
		p.let(s.Dst, "%s", from)
	case s.Dst.Lanes > 1:
		p.letLanes(s.Dst, fmt.Sprintf("%s[%d + l]", from, s.N))
	case s.Dst.Type == ndarray.Bool:
		p.let(s.Dst, "%s[%d] != 0", from, s.N)
	default:
		p.let(s.Dst, "%s[%d]", from, s.N)
	}
}

func (p *printer) access(s *loop.Stmt) {
	mask := s.Mask()
	if s.Op == loop.Store {
		guard := ""
		if mask != nil {
			guard = "if (" + p.lane(mask) + ") "
		}
		p.eachLane(s.Args[1].Lanes, "%s%s = %s;", guard, p.element(s, s.Args[1].Lanes), p.lane(s.Args[1]))
		return
	}
	value := p.element(s, s.Dst.Lanes)
	if s.Dst.Type == ndarray.Bool {
		value += " != 0" // any other byte that a caller passes is true
	}
	if mask != nil {
		value = fmt.Sprintf("%s ? %s : 0", p.lane(mask), value)
	}
	p.letLanes(s.Dst, value)
}
