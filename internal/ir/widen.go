package ir

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
)

// Widened returns tensors with the types of the roots, whose float16 and bfloat16 intermediates are float32. Results
// then do not depend on which intermediates are stored, and only the roots are rounded.
//
// A cast to a half type still rounds a value that owes nothing to an input or a constant of that type: there it is
// a request, and not an operator's return to its operands' type.
//
// Roots with control flow are left as they are: the compiler widens each of their parts.
func Widened(roots []*Tensor) []*Tensor {
	if slices.ContainsFunc(roots, (*Tensor).HasControl) {
		return roots
	}
	w := widener{wide: map[*Tensor]*Tensor{}, narrow: map[*Tensor]*Tensor{}, origins: map[*Tensor]halves{}}
	for _, t := range Sorted(roots...) {
		w.wide[t] = w.widen(t)
	}
	return Map(roots, w.ownType)
}

// halves is a set of half types.
type halves uint32

func halfOf(t ndarray.DType) halves {
	if t == Arithmetic(t) {
		return 0
	}
	return 1 << t
}

type widener struct {
	wide, narrow map[*Tensor]*Tensor // by original
	origins      map[*Tensor]halves  // the half types of the inputs and constants that a tensor is computed from
}

func (w *widener) widen(t *Tensor) *Tensor {
	if t.Kind == Input || t.IsConstant() {
		w.origins[t] = halfOf(t.Type)
		return t
	}
	for _, read := range t.Reads() {
		w.origins[t] |= w.origins[read]
	}
	rewrite := w.rewriter()
	switch t.Kind {
	case Sort:
		return t.Rewritten(rewrite, func(operand *Tensor) *Tensor { return w.wide[operand] })
	case Scatter, Extern: // these are handed memory of the type that they name
		return t.Rewritten(func(e *Expr) *Expr { return Cast(e.Type, rewrite(e)) }, w.ownType)
	}
	wide := *t
	if wide.Type, wide.Body = Arithmetic(t.Type), rewrite(t.Body); wide.Body == t.Body {
		return t
	}
	wide.Operands = Map(t.Operands, func(staged *Tensor) *Tensor { return w.wide[staged] })
	if t.Kind == Scan {
		wide.Body = Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
			if e.Op != OpEarlier {
				return nil
			}
			return Earlier(wide.Type, Map(e.Args, rewrite)...)
		})(wide.Body)
	}
	return Seal(wide)
}

// ownType returns the widened t, rounded to the type that it had.
func (w *widener) ownType(t *Tensor) *Tensor {
	wide := w.wide[t]
	if wide.Type == t.Type {
		return wide
	}
	if w.narrow[t] == nil {
		w.narrow[t] = NewCompute(t.Name, t.Shape, func(index []*Expr) *Expr { return Cast(t.Type, Load(wide, index...)) })
	}
	return w.narrow[t]
}

// rewriter gives each expression the type of its arithmetic.
func (w *widener) rewriter() func(*Expr) *Expr {
	return Rewriter(func(e *Expr, rewrite func(*Expr) *Expr) *Expr {
		wide := Arithmetic(e.Type)
		switch {
		case e.Op == OpConst:
			return Const(wide, e.Bits)
		case e.Op == OpLoad:
			return Cast(wide, Load(w.wide[e.Tensor], Map(e.Args, rewrite)...))
		case e.Op == OpEarlier:
			return Cast(wide, e.With(Map(e.Args, rewrite)))
		case e.Op != OpCast || wide == e.Type:
			return nil
		case e.Args[0].Type == wide && w.comesFrom(e.Args[0], e.Type):
			return rewrite(e.Args[0])
		}
		return Cast(wide, Cast(e.Type, rewrite(e.Args[0])))
	})
}

func (w *widener) comesFrom(e *Expr, half ndarray.DType) bool {
	for _, load := range Find(OpLoad, e) {
		if w.origins[load.Tensor]&halfOf(half) != 0 {
			return true
		}
	}
	return false
}
