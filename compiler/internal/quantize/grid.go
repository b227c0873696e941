package quantize

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// grid spreads the codes of uint8 evenly over a range: a code stands for (code − zero)·scale.
type grid struct{ scale, zero float64 }

func newGrid(s *statistics) grid {
	span := s.high - s.low
	if span < smallestPeak { // the samples tell nothing
		span = 1
	}
	scale := span / math.MaxUint8
	return grid{scale, math.Round(-s.low / scale)}
}

func (g grid) zeroPoint() *ir.Expr { return ir.Number(ndarray.Int32, int64(g.zero)) }

func (g grid) encode(x *ir.Expr) *ir.Expr {
	steps := ir.Mul(ir.Cast(ndarray.Float32, x), single(1/g.scale))
	return ir.Cast(ndarray.Uint8, ir.Add(rounded(steps, -g.zero, math.MaxUint8-g.zero), g.zeroPoint()))
}

// encoded returns the codes of t.
func (g grid) encoded(t *ir.Tensor) *ir.Tensor {
	return ir.NewCompute(t.Name+".codes", t.Shape, func(index []*ir.Expr) *ir.Expr { return g.encode(ir.Load(t, index...)) })
}

// decoded returns a tensor like t, from its codes.
func (g grid) decoded(t, codes *ir.Tensor) *ir.Tensor {
	return ir.NewCompute(t.Name, t.Shape, func(index []*ir.Expr) *ir.Expr {
		steps := ir.Sub(ir.Cast(ndarray.Int32, ir.Load(codes, index...)), g.zeroPoint())
		return ir.Cast(t.Type, ir.Mul(ir.Cast(ndarray.Float32, steps), single(g.scale)))
	})
}

// codesOf is encoded, but quantises as early as gives the same codes. Rounding keeps order, so a tensor that only moves,
// pools or clamps its elements can do that to their codes, and the kernel before it then writes bytes.
func (g grid) codesOf(t *ir.Tensor, hasOneReader func(*ir.Tensor) bool) *ir.Tensor {
	if t.Kind != ir.Compute || t.Materialize || t.IsStatic() || !g.onlyChooses(t.Body) {
		return g.encoded(t)
	}
	isShared := func(read *ir.Tensor) bool { return !hasOneReader(read) }
	if t.Body.HasReduce() && slices.ContainsFunc(t.Reads(), isShared) { // it would be encoded again for each window
		return g.encoded(t)
	}
	sources := map[*ir.Tensor]*ir.Tensor{}
	var choose func(e *ir.Expr) *ir.Expr
	choose = func(e *ir.Expr) *ir.Expr {
		switch {
		case e.Op == ir.OpLoad && hasOneReader(e.Tensor):
			if sources[e.Tensor] == nil {
				sources[e.Tensor] = g.codesOf(e.Tensor, hasOneReader)
			}
			return ir.Load(sources[e.Tensor], e.Args...)
		case e.Op == ir.OpSelect:
			return ir.Select(e.Args[0], choose(e.Args[1]), choose(e.Args[2]))
		case e.Op == ir.OpReduce:
			return ir.Reduce(ir.Maximum, choose(e.Args[0]), e.Args[1:]...)
		case g.unclamped(e) != nil:
			return choose(g.unclamped(e))
		}
		return g.encode(e)
	}
	codes := *t
	codes.Type, codes.Body = ndarray.Uint8, choose(t.Body)
	return ir.Seal(codes)
}

// onlyChooses reports whether e is made of what codesOf can do to codes.
func (g grid) onlyChooses(e *ir.Expr) bool {
	switch e.Op {
	case ir.OpConst:
		return true
	case ir.OpLoad:
		return !slices.ContainsFunc(e.Args, (*ir.Expr).HasLoad)
	case ir.OpSelect:
		return !e.Args[0].HasLoad() && g.onlyChooses(e.Args[1]) && g.onlyChooses(e.Args[2])
	case ir.OpReduce:
		return e.Reducer() == ir.Maximum && g.onlyChooses(e.Args[0])
	}
	return g.unclamped(e) != nil && g.onlyChooses(g.unclamped(e))
}

// unclamped returns x if e is a clamp of x that the ends of the grid already make, as they do a ReLU. Otherwise it is nil.
func (g grid) unclamped(e *ir.Expr) *ir.Expr {
	end, isClamp := map[ir.Op]int64{ir.OpMax: 0, ir.OpMin: math.MaxUint8}[e.Op]
	for i := 0; isClamp && i < len(e.Args); i++ {
		if limit := e.Args[i]; limit.Op == ir.OpConst && g.encode(limit).Is(end) {
			return e.Args[1-i]
		}
	}
	return nil
}
