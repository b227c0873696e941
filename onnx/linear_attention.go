package onnx

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// convertLinearAttention carries a matrix for each head from token to token: it fades, takes in the key times the value, and
// answers the query.
func convertLinearAttention(n *node) {
	const past, decay, beta = 3, 4, 5
	type rule struct{ gated, delta bool }
	n.ignore("chunk_size")
	r := choice(n, "update_rule", "gated_delta", map[string]rule{"linear": {}, "gated": {gated: true}, "delta": {delta: true}, "gated_delta": {true, true}})
	if n.has(decay) != r.gated || n.has(beta) != r.delta {
		n.failForm("its update_rule does not fit whether it has a decay and a beta")
	}
	queryHeads, keyHeads, valueHeads := n.linearHeads()
	batch, tokens, heads := n.ranked(0, 3).Dim(0), n.input(0).Dim(1), te.Const(valueHeads)
	split := func(input int, heads te.Expr) *te.Tensor {
		x := n.ranked(input, 3)
		return n.valid(ops.Reshape(ops.Cast(x, ndarray.Float32), te.Shape{batch, tokens, heads, x.Dim(2).FloorDiv(heads)}))
	}
	q, k, v := split(0, te.Const(queryHeads)), split(1, te.Const(keyHeads)), split(2, heads)
	k = n.valid(k.Require(k.Dim(3).Eq(q.Dim(3)), "LinearAttention: the queries and the keys differ in width"))
	shape, outputHeads := te.Shape{batch, heads, q.Dim(3), v.Dim(3)}, max(queryHeads, valueHeads)
	// shared maps one of many heads to the one of fewer that it shares with its neighbours.
	shared := func(head te.Expr, many, fewer int) te.Expr { return head.FloorDiv(te.Const(many / fewer)) }

	initial, stateType := filled(shape, zero.Cast(ndarray.Float32)), n.input(0).DType()
	if n.has(past) {
		initial, stateType = ops.Reshape(ops.Cast(n.input(past), ndarray.Float32), shape), n.input(past).DType()
	}
	var fades, rates *te.Tensor
	if r.gated {
		fades = ops.Map(te.Expr.Exp, split(decay, heads))
		fades = fades.Require(fades.Dim(3).Eq(one).Or(fades.Dim(3).Eq(shape[2])), "LinearAttention: want a decay for each head, or for each element of a key")
	}
	if r.delta {
		rates = n.valid(ops.Expand(ops.Cast(n.input(beta), ndarray.Float32), te.Shape{batch, tokens, heads}))
	}
	scale := one.Div(shape[2].Cast(ndarray.Float32).Sqrt())
	if given := n.float("scale", 0); given != 0 {
		scale = te.Const(given)
	}
	loop := te.Loop(n.name(), te.LoopOptions{Trips: tokens}, []*te.Tensor{initial}, func(t te.Expr, carried []*te.Tensor) te.Trip {
		key := func(b, h, i te.Expr) te.Expr { return k.At(b, t, shared(h, valueHeads, keyHeads), i) }
		faded := func(b, h, i, j te.Expr) te.Expr {
			if !r.gated {
				return carried[0].At(b, h, i, j)
			}
			return carried[0].At(b, h, i, j).Mul(fades.At(b, t, h, i.Min(fades.Dim(3).Sub(one))))
		}
		update := te.Compute("update", te.Shape{batch, heads, shape[3]}, func(b, h, j te.Expr) te.Expr {
			if !r.delta {
				return v.At(b, t, h, j)
			}
			recalled := te.Sum(shape[2:3], func(i te.Expr) te.Expr { return faded(b, h, i, j).Mul(key(b, h, i)) })
			return v.At(b, t, h, j).Sub(recalled).Mul(rates.At(b, t, h))
		})
		state := te.Compute("state", shape, func(b, h, i, j te.Expr) te.Expr { return faded(b, h, i, j).Add(key(b, h, i).Mul(update.At(b, h, j))) })
		answer := te.Compute("answer", te.Shape{batch, te.Const(outputHeads), shape[3]}, func(b, h, j te.Expr) te.Expr {
			return te.Sum(shape[2:3], func(i te.Expr) te.Expr {
				return q.At(b, t, shared(h, outputHeads, queryHeads), i).Mul(state.At(b, shared(h, outputHeads, valueHeads), i, j))
			}).Mul(scale)
		})
		trip := te.Trip{Next: []*te.Tensor{state}, Stacked: []*te.Tensor{answer}}
		if n.wants(2) {
			trip.Stacked = append(trip.Stacked, state)
		}
		return trip
	})
	answers := ops.Reshape(ops.Transpose(loop.Stacked[0], 1, 0, 2, 3), te.Shape{batch, tokens, shape[3].Mul(te.Const(outputHeads))})
	n.yield(ops.Cast(answers, n.input(0).DType()), ops.Cast(loop.Next[0], stateType))
	if n.wants(2) {
		n.yield(ops.Cast(ops.Transpose(loop.Stacked[1], 1, 0, 2, 3, 4), stateType))
	}
}

// linearHeads returns the numbers of heads. Either the queries or the values may have several for each key.
func (n *node) linearHeads() (queries, keys, values int) {
	queries, keys, values = n.requiredInteger("q_num_heads"), n.requiredInteger("kv_num_heads"), n.integer("v_num_heads", 0)
	if queries < 1 || keys < 1 || values < 0 || queries%keys != 0 || values%keys != 0 || values > 0 && queries != keys {
		n.failForm("%d heads of queries and %d of values cannot share %d of keys", queries, values, keys)
	}
	return queries, keys, max(values, keys)
}
