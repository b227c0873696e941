package loopnest

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/internal/ir"
)

func (m Mode) description() string {
	if m >= BlockX {
		return "bound to " + m.String()
	}
	return m.String()
}

// String returns the loops as indented text.
func (n *Nest) String() string {
	p := printer{Nest: n, axes: slices.Concat(n.Tensor.Axes, n.Tensor.Reduced)}
	for i, axis := range p.axes {
		p.names.Call(axis, n.numbered[i].Name)
	}
	for _, l := range n.Loops {
		p.names.Call(l.Var, l.Name)
	}
	sums, body := Definition(n.Tensor)
	for i, s := range sums {
		name := s.Reducer.String()
		if len(sums) > 1 {
			name = fmt.Sprint(name, i)
		}
		p.names.Call(s.Result, name)
	}
	result := fmt.Sprintf("%s%s = %s", n.Tensor.Name, p.names.List(n.Tensor.Axes), p.names.Expr(body))

	first := slices.IndexFunc(n.Loops, func(l *Loop) bool { return l.Reduces })
	if first < 0 {
		first = len(n.Loops)
	}
	outside, inside := p.loops(scope{}, n.Loops[:first], true), n.Loops[first:]
	terms := p.loops(outside, inside, true)
	for _, s := range sums {
		update := "%s += %s"
		if s.Reducer != ir.Sum {
			update = "%s = " + s.Reducer.String() + "(%[1]s, %[2]s)"
		}
		p.line(terms, update, p.names.Expr(s.Result), p.names.Expr(s.Term))
	}
	spatial := slices.DeleteFunc(slices.Clone(inside), func(l *Loop) bool { return l.Reduces })
	p.line(p.loops(outside, spatial, false), "%s", result)
	return p.text.String()
}

type printer struct {
	*Nest
	axes  []*ir.Expr
	names ir.Printer
	text  strings.Builder
}

// scope is the variables of the loops around a line.
type scope []*ir.Expr

// completes reports whether the innermost loop is the last that e needs.
func (s scope) completes(e *ir.Expr) bool {
	return e.Uses(s[len(s)-1]) && !slices.ContainsFunc(e.Free(), func(v *ir.Expr) bool { return !slices.Contains(s, v) })
}

func (p *printer) line(in scope, format string, args ...any) {
	fmt.Fprintf(&p.text, "%s%s\n", strings.Repeat("  ", len(in)), fmt.Sprintf(format, args...))
}

// loops prints the heads of some loops, and returns the scope inside them.
func (p *printer) loops(in scope, loops []*Loop, staging bool) scope {
	for _, l := range loops {
		head := fmt.Sprintf("for %s < %s", l.Name, p.names.Expr(l.Extent()))
		if l.Mode != Serial {
			head += ", " + l.Mode.description()
		}
		p.line(in, "%s", head)
		in = append(slices.Clip(in), l.Var)
		p.indices(in, l)
		for _, s := range l.Stages {
			if staging {
				p.line(in, "stage %s", s.Operand.Name)
			}
		}
	}
	return in
}

// indices prints the axes and the guards that a loop completes.
func (p *printer) indices(in scope, l *Loop) {
	for i, index := range p.Index {
		if p.numbered[i] != l && in.completes(index) {
			p.line(in, "%s = %s", p.names.Expr(p.axes[i]), p.names.Expr(index))
		}
	}
	for _, g := range p.Guards {
		if !in.completes(g.Index) {
			continue
		}
		index := g.Index
		if at := slices.Index(p.Index, index); at >= 0 {
			index = p.axes[at]
		}
		p.line(in, "only if %s < %s", p.names.Expr(index), p.names.Expr(g.Limit))
	}
}
