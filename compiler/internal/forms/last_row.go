package forms

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/decoder"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// lastRow returns the logits of the last token alone. It computes no other row of the product that gives them.
func lastRow(logits *ir.Tensor) *ir.Tensor {
	r := rowTaker{tokens: logits.Shape[1], last: ir.Sub(logits.Shape[1], ir.Int(1)), taken: map[rowKey]*ir.Tensor{}}
	return r.rowOf(logits, 1)
}

type rowTaker struct {
	tokens, last *ir.Expr
	taken        map[rowKey]*ir.Tensor
}

type rowKey struct {
	tensor *ir.Tensor
	axis   int
}

func replaced(index []*ir.Expr, axis int, e *ir.Expr) []*ir.Expr {
	return slices.Replace(slices.Clone(index), axis, axis+1, e)
}

// rowOf returns t with only the last position along an axis.
func (r rowTaker) rowOf(t *ir.Tensor, axis int) *ir.Tensor {
	key := rowKey{t, axis}
	if r.taken[key] == nil {
		row := ir.NewCompute(t.Name, replaced(t.Shape, axis, ir.Int(1)), func(index []*ir.Expr) *ir.Expr {
			return r.element(t, replaced(index, axis, r.last))
		})
		r.taken[key] = row.Alias(func(alias *ir.Tensor) { alias.Guards = t.Guards })
	}
	return r.taken[key]
}

// element follows maps back as far as the first reduction.
func (r rowTaker) element(t *ir.Tensor, index []*ir.Expr) *ir.Expr {
	if t.Kind != ir.Compute || t.Materialize || len(t.Schedules) > 0 {
		return ir.Load(t, index...)
	}
	if t.Body.HasReduce() {
		return t.At(index)
	}
	return ir.Rewriter(func(e *ir.Expr, _ func(*ir.Expr) *ir.Expr) *ir.Expr {
		if axis := slices.Index(e.Args, r.last); e.Op == ir.OpLoad && axis >= 0 && e.Tensor.Shape[axis] == r.tokens {
			return ir.Load(r.rowOf(e.Tensor, axis), replaced(e.Args, axis, ir.Int(0))...)
		}
		return nil
	})(t.At(index))
}

func asSingles(t *ir.Tensor) *ir.Tensor {
	if t.Type == ndarray.Float32 {
		return t
	}
	return t.Alias(func(singles *ir.Tensor) { // stored, or each reader would cast a stored copy of t for itself
		singles.Type, singles.Body, singles.Materialize = ndarray.Float32, ir.Cast(ndarray.Float32, singles.Body), true
	})
}

// likeliest returns decoder.Likeliest. It goes by way of the peaks of short runs, which gives many threads work.
func likeliest(logits *ir.Tensor) *ir.Tensor {
	const run = 256
	zero, vocabulary := ir.Int(0), logits.Shape[2]
	inRun := func(reducer ir.Reducer, number *ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", ir.Int(run))
		token := ir.MulAdd(number, run, k)
		return ir.Reduce(reducer, ir.Select(ir.Lt(token, vocabulary), ir.Load(logits, zero, zero, token), reducer.Identity(logits.Type)), k)
	}
	peaks := ir.NewCompute(decoder.Likeliest, []*ir.Expr{ir.CeilDiv(vocabulary, ir.Int(run))}, func(i []*ir.Expr) *ir.Expr { return inRun(ir.Maximum, i[0]) })
	highest := ir.NewCompute(decoder.Likeliest, nil, func([]*ir.Expr) *ir.Expr {
		k := ir.NewAxis("k", peaks.Shape[0])
		return ir.Reduce(ir.ArgMax, ir.Load(peaks, k), k)
	})
	return ir.NewCompute(decoder.Likeliest, []*ir.Expr{ir.Int(1)}, func([]*ir.Expr) *ir.Expr {
		number := ir.Load(highest)
		isFinite := ir.Lt(ir.Unary(ir.OpAbs, ir.Load(peaks, number)), ir.Float(logits.Type, math.Inf(1)))
		// As a term, and not a select, which would keep the reduction to one thread.
		return ir.Add(ir.MulAdd(number, run, inRun(ir.ArgMax, number)), ir.Select(isFinite, zero, ir.Int(-ir.MaxSize)))
	})
}
