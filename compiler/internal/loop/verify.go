package loop

import (
	"errors"
	"fmt"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// Verify reports the first statement that breaks a rule of the IR: a use outside its definition's scope, or operands
// that do not fit. C would accept many of those, and convert silently.
func (k *Kernel) Verify() error {
	v := verifier{values: map[*Value]bool{}, memories: map[*Memory]bool{}}
	for _, param := range k.Params {
		v.values[param.Value], v.memories[param.Memory] = true, true
	}
	return v.block(k.Body)
}

// verifier holds what is in scope.
type verifier struct {
	values   map[*Value]bool
	memories map[*Memory]bool
}

func (v verifier) block(body []*Stmt) error {
	for _, s := range body {
		if err := errors.Join(v.checkScope(s), checkOperands(s)); err != nil {
			return fmt.Errorf("%s: %w", newPrinter().header(s), err)
		}
		v.define(s, true)
		if err := errors.Join(v.block(s.Body), v.block(s.Else)); err != nil {
			return err
		}
		if s.Op == For {
			v.define(s, false)
		}
	}
	for _, s := range body {
		v.define(s, false)
	}
	return nil
}

// define puts what s defines in scope, or takes it out.
func (v verifier) define(s *Stmt, inScope bool) {
	switch {
	case s.Op == Allocate || s.Op == Point:
		v.memories[s.Memory] = inScope
	case s.Dst != nil && s.Op != Assign:
		v.values[s.Dst] = inScope
	}
}

func (v verifier) checkScope(s *Stmt) error {
	for i, arg := range s.Args {
		if arg.Const == nil && !v.values[arg] {
			return fmt.Errorf("operand %d is not in scope", i)
		}
	}
	usesMemory := s.Memory != nil && s.Op != Allocate && s.Op != Point
	switch {
	case usesMemory && !v.memories[s.Memory], slices.ContainsFunc(s.Sources, func(m *Memory) bool { return !v.memories[m] }):
		return errors.New("the memory is not in scope")
	case s.Op == Assign && !v.values[s.Dst]:
		return errors.New("the variable is not in scope")
	}
	return nil
}

func checkOperands(s *Stmt) error {
	holds, rule := true, ""
	switch s.Op {
	case Call:
		return signatures[s.Intrinsic].check(s)
	case Apply:
		holds, rule = fitsOperation(s), "the operands must have one type, and the result's lanes"
	case Declare, Assign:
		holds = !slices.ContainsFunc(s.Args, func(arg *Value) bool { return !sameType(arg, s.Dst) })
		rule = "the value must have the variable's type"
	case Splat:
		holds, rule = s.Args[0].Lanes == 1 && s.Args[0].Type == s.Dst.Type, "the operand must be one lane of the result"
	case Store:
		holds, rule = s.Memory.Written && s.Args[0].Type.IsInt(), "the memory must be written, at an integer offset"
	case Load:
		holds, rule = s.Args[0].Type.IsInt(), "the offset must be an integer"
	case If:
		holds, rule = s.Args[0].Type == ndarray.Bool && s.Args[0].Lanes == 1, "the condition must be one bool"
	case For:
		holds, rule = sameType(s.Args[0], s.Dst) && sameType(s.Args[1], s.Dst), "the bounds must have the index's type"
	}
	if !holds {
		return errors.New(rule)
	}
	return nil
}

func fitsOperation(s *Stmt) bool {
	operands := s.Args
	if s.Code == ir.OpSelect {
		if condition := operands[0]; condition.Type != ndarray.Bool || condition.Lanes != 1 && condition.Lanes != s.Dst.Lanes {
			return false
		}
		operands = operands[1:]
	}
	first, last := operands[0], operands[len(operands)-1]
	changesType := s.Code == ir.OpCast || s.Code == ir.OpBitcast || s.Code.IsComparison()
	return sameType(first, last) && first.Lanes == s.Dst.Lanes && (changesType || first.Type == s.Dst.Type)
}

func sameType(a, b *Value) bool { return a.Type == b.Type && a.Lanes == b.Lanes }
