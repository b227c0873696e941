package emit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/internal/ir"
)

// helpers holds the definition of each intrinsic that is a function. All are templates over N.
type helpers map[loop.Intrinsic]string

// statement prints the statements that both GPU dialects spell alike.
func (h helpers) statement(p *printer, s *loop.Stmt) bool {
	switch {
	case h[s.Intrinsic] != "":
		h.call(p, s)
	case s.Op == loop.Load && (s.Dst.Type != s.Memory.Type || s.Dst.Lanes > 1):
		words := fmt.Sprintf("*(const %s *)(%s + %s)", p.typeOf(s.Dst), p.memory(s.Memory), p.value(s.Args[0]))
		if mask := s.Mask(); mask != nil {
			p.let(s.Dst, "{}")
			p.line("if (%s) %s = %s;", p.value(mask), p.value(s.Dst), words)
		} else {
			p.let(s.Dst, "%s", words)
		}
	case s.Op == loop.Store && (s.Args[1].Type != s.Memory.Type || s.Args[1].Lanes > 1):
		p.line("*(%s *)(%s + %s) = %s;", p.typeOf(s.Args[1]), p.memory(s.Memory), p.value(s.Args[0]), p.value(s.Args[1]))
	default:
		return false
	}
	return true
}

func (h helpers) call(p *printer, s *loop.Stmt) {
	p.define("template <int N> INLINE %s", strings.Replace(h[s.Intrinsic], "NAME", s.Intrinsic.String(), 1))
	args := ir.Map(s.Args, p.value)
	switch {
	case s.Memory == nil:
	case s.Intrinsic.TakesTensorMap():
		args = slices.Insert(args, 0, "&"+p.memory(s.Memory))
	default:
		args[0] = p.memory(s.Memory) + " + " + args[0]
	}
	call := fmt.Sprintf("%v<%d>(%s)", s.Intrinsic, s.N, strings.Join(args, ", "))
	if s.Dst == nil {
		p.line("%s;", call)
	} else {
		p.let(s.Dst, "%s", call)
	}
}

// parameters returns the parameter list of a GPU kernel.
func (p *printer) parameters(k *loop.Kernel) string {
	return strings.Join(ir.Map(k.Params, func(param loop.Param) string {
		switch {
		case param.Map != nil:
			return "const __grid_constant__ tensor_map " + p.memory(param.Memory)
		case param.Memory == nil:
			return "const i64 " + p.value(param.Value)
		case k.LoadsEarly, k.Overlap && (param.Tensor == nil || !param.Tensor.IsConstant()):
			// The previous kernel may still be writing it, and a load known to be read-only could move above the wait.
			return pointerType(param.Memory) + p.memory(param.Memory)
		}
		return pointerType(param.Memory) + "__restrict__ " + p.memory(param.Memory)
	}), ", ")
}

// operandsOf splits the arguments of an MMA.
func operandsOf(p *printer, s *loop.Stmt) (sums, a, b []string) {
	args := ir.Map(s.Args, p.value)
	return args[:s.Pattern[0]], args[s.Pattern[0]:][:s.Pattern[1]], args[s.Pattern[0]+s.Pattern[1]:]
}
