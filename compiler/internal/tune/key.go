package tune

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"

	"github.com/trivet/trivet/internal/ir"
)

// Key identifies what an isolated kernel computes. Names and the values of constant tensors play no part in it,
// so the layers that a network repeats share one, and so do a model's retrained versions.
func Key(kernel *ir.Func) string {
	h := hasher{Hash: sha256.New(), fn: kernel, nodes: map[*ir.Expr]int{}, tensors: map[*ir.Tensor]int{}}
	h.tensor(kernel.Outputs[0])
	return hex.EncodeToString(h.Sum(nil)[:12])
}

// hasher writes each node once, after its operands, and refers to it by its number from then on.
type hasher struct {
	hash.Hash
	fn      *ir.Func
	nodes   map[*ir.Expr]int
	tensors map[*ir.Tensor]int
}

func (h hasher) list(es []*ir.Expr) []int { return ir.Map(es, h.expr) }

func (h hasher) expr(e *ir.Expr) int {
	if number, ok := h.nodes[e]; ok {
		return number
	}
	var detail int64
	switch {
	case e.Op == ir.OpConst || e.Op == ir.OpReduce || e.Op.IsFloat8():
		detail = int64(e.Bits)
	case e.Op == ir.OpSize:
		detail = h.fn.Estimate(e)
	case e.Op == ir.OpLoad:
		detail = int64(h.tensor(e.Tensor))
	case e.Extent != nil:
		detail = int64(h.expr(e.Extent))
	}
	fmt.Fprintln(h, e.Op, e.Type, detail, h.list(e.Args))
	h.nodes[e] = len(h.nodes)
	return h.nodes[e]
}

func (h hasher) tensor(t *ir.Tensor) int {
	if _, ok := h.tensors[t]; !ok {
		if !t.IsConstant() {
			fmt.Fprintln(h, t.Kind, t.Axis, t.Descending, h.list(t.Axes), h.list(t.Exprs()), ir.Map(t.Operands, h.tensor))
		}
		if t.Kind == ir.Scheduled {
			fmt.Fprintln(h, h.list(t.Reduced), t.Schedules[0].Key())
		}
		fmt.Fprintln(h, "tensor", t.Type, t.IsConstant(), h.list(t.Shape))
		h.tensors[t] = len(h.tensors)
	}
	return h.tensors[t]
}
