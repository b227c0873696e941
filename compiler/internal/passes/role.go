package passes

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/internal/ir"
)

// role is what a tensor is to the fuser.
type role uint8

const (
	plain     role = iota
	view           // only moves elements: a reshape, a transpose, a slice, padding
	anchor         // a contraction or a window, which can take the maps after it as its epilogue
	epilogue       // a map that such a kernel could take
	statistic      // any other reduction, or a map of nothing but those
)

func rolesOf(order []*ir.Tensor) map[*ir.Tensor]role {
	roles := map[*ir.Tensor]role{}
	behind := map[*ir.Tensor]role{} // the same, but looking through views
	for _, t := range order {
		if t.Kind != ir.Compute {
			continue
		}
		var statistics, others, anchors int
		for _, read := range t.Reads() {
			switch r := behind[read]; {
			case r == statistic:
				statistics++
			case (r == anchor || r == epilogue) && sameLen(read, t):
				anchors++
			case !read.IsStatic():
				others++
			}
		}
		switch {
		case t.IsConstant():
		case t.Body.HasReduce() && isAnchor(t):
			behind[t] = anchor
		case t.Body.HasReduce(), statistics > 0 && anchors+others == 0:
			behind[t] = statistic
		case anchors > 0 && statistics == 0:
			behind[t] = epilogue
		}
		if roles[t] = behind[t]; isView(t) || isDequantisation(t) {
			roles[t] = view
		}
	}
	return roles
}

func isView(t *ir.Tensor) bool {
	loads := ir.Find(ir.OpLoad, t.Body)
	// A cast is not free for a constant: it would keep both the wide and the narrow copy.
	return !t.Body.HasReduce() && len(loads) <= 1 && countOperations(t.Body) == 0 &&
		(!t.IsConstant() || len(loads) == 0 || loads[0].Type == t.Type)
}

// isDequantisation reports whether t only scales and shifts bytes. Each reader does that again sooner than read a copy.
func isDequantisation(t *ir.Tensor) bool {
	const shiftAndScale = 2
	if t.IsConstant() || t.Body.HasReduce() {
		return false
	}
	var codes, others int
	for _, load := range ir.Find(ir.OpLoad, t.Body) {
		if family.IsByte(load.Type) && sameLen(load.Tensor, t) {
			codes++
		} else if !load.Tensor.IsConstant() && len(load.Free()) > 0 {
			others++
		}
	}
	return codes == 1 && others == 0 && countOperations(t.Body) <= shiftAndScale
}

// countOperations returns the cost of computing e once, not counting indices, casts and selects.
func countOperations(e *ir.Expr) (n int) {
	const slowOperation = 8
	ir.Visit(func(e *ir.Expr) bool {
		switch {
		case e.Op == ir.OpLoad || !e.HasLoad() && !e.Type.IsFloat():
			return false
		case e.Op.IsTranscendental() || e.Op == ir.OpDiv || e.Op == ir.OpSqrt:
			n += slowOperation
		case e.Op.IsUnary() || e.Op.IsBinary():
			n++
		}
		return true
	}, e)
	return n
}

// isAnchor reports whether t is a contraction, or slides a window over what it reads.
func isAnchor(t *ir.Tensor) bool {
	return t.Body != nil && t.Body.HasReduce() && (family.IsWindow(t) || family.AsContraction(t) != nil)
}
