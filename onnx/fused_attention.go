package onnx

import (
	"math"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// heads holds queries, keys and values, each as [batch, heads, sequence, depth].
type heads struct{ q, k, v *te.Tensor }

// splitHeads turns [batch, sequence, count·depth] into [batch, count, sequence, depth].
func (n *node) splitHeads(x *te.Tensor, count int) *te.Tensor {
	if n.valid(x).Rank() != 3 || count <= 0 {
		n.failf("there are %d heads in a tensor of shape %v, want some, in [batch, sequence, hidden]", count, x.Shape())
	}
	shape := te.Shape{x.Dim(0), x.Dim(1), te.Const(count), x.Dim(2).FloorDiv(te.Const(count))}
	return n.valid(ops.Transpose(ops.Reshape(x, shape), 0, 2, 1, 3))
}

// joinHeads undoes splitHeads.
func joinHeads(y *te.Tensor) *te.Tensor {
	return ops.Reshape(ops.Transpose(y, 0, 2, 1, 3), te.Shape{y.Dim(0), y.Dim(2), y.Dim(1).Mul(y.Dim(3))})
}

// maskedAttention is what Attention and MultiHeadAttention share. It takes the position of the padding mask.
func (n *node) maskedAttention(h heads, mask int, bias *te.Tensor) *te.Tensor {
	queries, keys := h.q.Dim(2), h.k.Dim(2)
	o := ops.AttentionOptions{Scale: n.float("scale", 0), Mask: n.paddingPenalty(mask, h.q, keys)}
	if bias != nil && o.Mask != nil {
		o.Mask = ops.Map(te.Expr.Add, o.Mask, bias)
	} else if bias != nil {
		o.Mask = bias
	}
	if n.flag("unidirectional") {
		o.Visible = func(_, query, key te.Expr) te.Expr { return key.Le(query.Add(keys).Sub(queries)) }
	}
	return joinHeads(ops.Attention(h.q, h.k, h.v, o))
}

// selfAttention takes the positions of two optional inputs. It yields the result and the keys and values so far,
// which like the past are stacked.
func (n *node) selfAttention(h heads, mask, past int, bias *te.Tensor) {
	n.refuseFlags("do_rotary", "past_present_share_buffer")
	if n.has(past) {
		earlier := n.input(past).Require(n.input(past).Dim(0).Eq(two), n.Operator.Name+": the past must stack keys and values")
		h.k, h.v = n.valid(ops.Concat(2, n.unstacked(earlier, 0), h.k)), n.valid(ops.Concat(2, n.unstacked(earlier, 1), h.v))
	}
	if n.yield(n.maskedAttention(h, mask, bias)); n.wants(1) {
		n.yield(ops.Concat(0, ops.Unsqueeze(h.k, 0), ops.Unsqueeze(h.v, 0)))
	}
}

// thirds cuts the last axis into three equal parts.
func (n *node) thirds(x *te.Tensor) []*te.Tensor {
	third := n.valid(x).Dim(-1).FloorDiv(te.Const(3))
	return ops.Split(x, -1, third, third, third)
}

func (n *node) headsOf(parts []*te.Tensor) heads {
	count := n.requiredInteger("num_heads")
	return heads{n.splitHeads(parts[0], count), n.splitHeads(parts[1], count), n.splitHeads(parts[2], count)}
}

// convertProjectedAttention cuts the weights and not their product, so that each projection is stored as attention reads it.
func convertProjectedAttention(n *node) {
	const x, weights, bias, mask, past, scoreBias, pastLength = 0, 1, 2, 3, 4, 5, 6
	n.refuseInputs(pastLength, "past_sequence_length")
	n.ignore("rotary_embedding_dim") // it needs do_rotary
	split := n.thirds
	if widths := n.integers("qkv_hidden_sizes"); len(widths) == 3 {
		split = func(t *te.Tensor) []*te.Tensor { return ops.Split(t, -1, te.Dims(widths...)...) }
	} else if len(widths) > 0 {
		n.failForm("qkv_hidden_sizes is %v, want three sizes", widths)
	}
	projections := split(n.ranked(weights, 2))
	for i, part := range projections {
		if projections[i] = ops.MatMul(n.input(x), part); n.has(bias) {
			projections[i] = ops.Map(te.Expr.Add, projections[i], split(n.ranked(bias, 1))[i])
		}
	}
	n.selfAttention(n.headsOf(projections), mask, past, n.optional(scoreBias))
}

func convertMultiHeadAttention(n *node) {
	const bias, mask, scoreBias, pastKey, pastValue, pastLength = 3, 4, 5, 6, 7, 8
	n.refuseInputs(pastLength, "past_sequence_length", "cache_indirection")
	h := n.multiHeads()
	if n.has(bias) {
		width := func(x *te.Tensor) te.Expr { return x.Dim(1).Mul(x.Dim(3)) }
		biases := ops.Split(n.input(bias), 0, width(h.q), width(h.k), width(h.v))
		biased := func(x *te.Tensor, part int) *te.Tensor {
			return n.valid(ops.Map(te.Expr.Add, x, ops.Reshape(biases[part], te.Shape{x.Dim(1), one, x.Dim(3)})))
		}
		h.q = biased(h.q, 0)
		if isCached := n.has(keyInput) && n.input(keyInput).Rank() == 4; !isCached { // an earlier step has added the rest
			h.k, h.v = biased(h.k, 1), biased(h.v, 2)
		}
	}
	if n.has(pastKey) || n.has(pastValue) {
		h.k, h.v = n.valid(ops.Concat(2, n.input(pastKey), h.k)), n.valid(ops.Concat(2, n.input(pastValue), h.v))
	}
	n.yield(n.maskedAttention(h, mask, n.optional(scoreBias)), h.k, h.v)
}

// multiHeads reads the first three inputs of MultiHeadAttention, in any of their layouts.
func (n *node) multiHeads() heads {
	const packedRank = 5 // [batch, sequence, heads, parts, depth]
	count := n.requiredInteger("num_heads")
	part := func(input, i int) *te.Tensor { return n.unstacked(ops.Transpose(n.input(input), 3, 0, 2, 1, 4), i) }
	if n.input(queryInput).Rank() == packedRank {
		return heads{part(queryInput, 0), part(queryInput, 1), part(queryInput, 2)}
	}
	q := n.splitHeads(n.input(queryInput), count)
	switch n.input(keyInput).Rank() {
	case packedRank:
		return heads{q, part(keyInput, 0), part(keyInput, 1)}
	case 4:
		return heads{q, n.input(keyInput), n.ranked(valueInput, 4)}
	}
	return heads{q, n.splitHeads(n.input(keyInput), count), n.splitHeads(n.input(valueInput), count)}
}

// convertPositionedRotary is ONNX Runtime's RotaryEmbedding, whose positions are a table or the first of a run.
func convertPositionedRotary(n *node) {
	const positionIDs, cos, sin = 1, 2, 3
	n.refuseFlags("is_packed_batching")
	if n.float("scale", 1) != 1 {
		n.failForm("attribute %q is not supported", "scale")
	}
	x, positions := n.ranked(0, 3), n.input(positionIDs)
	count, pairs := n.integer("num_heads", 0), n.ranked(cos, 2).Dim(1)
	if rotated := n.integer("rotary_embedding_dim", 0); rotated != 0 {
		pairs = te.Const(rotated / 2)
	}
	if x.Rank() == 3 && count == 0 { // the whole of each head turns
		x = n.valid(ops.Transpose(ops.Reshape(x, te.Shape{x.Dim(0), x.Dim(1), te.Const(-1), pairs.Mul(two)}), 0, 2, 1, 3))
	} else if x.Rank() == 3 {
		x = n.splitHeads(x, count)
	}
	if positions.Rank() < 2 {
		positions = ops.Map(te.Expr.Add, ops.Cast(n.scalar(positionIDs), ndarray.Int64), ops.Unsqueeze(counting(x.Dim(2)), 0))
	}
	n.yieldLikeFirstInput(n.rotated(x, positions, cos, sin, pairs, n.flag("interleaved")))
}

// rotated turns x, which has heads, by the rows of two inputs at positions [batch, sequence].
func (n *node) rotated(x, positions *te.Tensor, cos, sin int, pairs te.Expr, interleaved bool) *te.Tensor {
	angles := func(input int) *te.Tensor {
		table := n.ranked(input, 2)
		table = table.Require(table.Dim(1).Ge(pairs), n.Operator.Name+": a cache has fewer angles than there are pairs")
		return ops.Unsqueeze(ops.Gather(ops.Slice(table, 1, zero, pairs, 1), positions, 0), 1)
	}
	return n.valid(ops.Rotary(x, angles(cos), angles(sin), ops.RotaryOptions{Interleaved: interleaved}))
}

// The inputs of GroupQueryAttention after the queries, keys and values.
const (
	groupPastKey = 3 + iota
	groupPastValue
	groupLastPositions // seqlens_k
	groupTotalLength
	groupCos
	groupSin
	groupPositions
	groupScoreBias
	groupSinks
	groupKeyScale
	groupValueScale
	groupQueryNorm
	groupKeyNorm
	groupQueryLengths
)

func convertGroupQueryAttention(n *node) {
	n.refuseInputs(groupKeyScale, "k_scale", "v_scale")
	n.refuseInputs(groupQueryLengths, "query_seqlens")
	n.refuseFlags("sliding_window_cache", "qk_output", "kv_cache_bit_width")
	for _, name := range []string{"k_quant_type", "v_quant_type"} {
		choice(n, name, "NONE", map[string]bool{"NONE": true})
	}
	h := n.groupedHeads()
	place := n.cachePlace(h.q)
	if interleaved := n.flag("rotary_interleaved"); n.flag("do_rotary") {
		positions, pairs := place.positions(n.optional(groupPositions)), n.ranked(groupCos, 2).Dim(1)
		h.q = n.rotated(h.q, positions, groupCos, groupSin, pairs, interleaved)
		h.k = n.rotated(h.k, positions, groupCos, groupSin, pairs, interleaved)
	}
	h.k, h.v = n.valid(place.written(n.optional(groupPastKey), h.k)), n.valid(place.written(n.optional(groupPastValue), h.v))

	o := ops.AttentionOptions{
		Scale: n.float("scale", 0), SoftCap: n.float("softcap", 0), Sinks: n.optional(groupSinks),
		Visible: place.visible(n.integer("causal", 1) != 0, n.integer("local_window_size", -1)),
	}
	if n.integer("smooth_softmax", 0) > 0 && o.Sinks == nil {
		o.Sinks = filled(te.Shape{h.q.Dim(1)}, zero.Cast(h.q.DType()))
	}
	if n.has(groupScoreBias) {
		o.Mask = resized(n.ranked(groupScoreBias, 4), 3, place.capacity)
	}
	n.yield(joinHeads(ops.Attention(h.q, h.k, h.v, o)), h.k, h.v)
}

// groupedHeads reads the first three inputs of GroupQueryAttention, which may all be in the first.
func (n *node) groupedHeads() heads {
	count, groups := n.requiredInteger("num_heads"), n.requiredInteger("kv_num_heads")
	if count <= 0 || groups <= 0 || max(count, groups) > math.MaxInt32 {
		n.failForm("there are %d heads in %d groups", count, groups)
	}
	var h heads
	if n.has(keyInput) || n.has(valueInput) {
		h = heads{n.splitHeads(n.input(queryInput), count), n.splitHeads(n.input(keyInput), groups), n.splitHeads(n.input(valueInput), groups)}
	} else {
		parts := ops.Split(n.splitHeads(n.input(queryInput), count+2*groups), 1, te.Dims(count, groups, groups)...)
		h = heads{parts[0], parts[1], parts[2]}
	}
	epsilon := float32(n.float("qk_norm_epsilon", 1e-6))
	normalized := func(x *te.Tensor, scale int, attribute string) *te.Tensor {
		if o := (ops.NormOptions{Scale: n.optional(scale), Epsilon: n.float(attribute, epsilon)}); o.Scale != nil {
			return n.valid(ops.RMSNorm(x, -1, o))
		}
		return n.valid(x)
	}
	return heads{normalized(h.q, groupQueryNorm, "q_norm_epsilon"), normalized(h.k, groupKeyNorm, "k_norm_epsilon"), n.valid(h.v)}
}

// cachePlace says where the new tokens of each sequence go in a cache [batch, groups, capacity, depth].
type cachePlace struct {
	starts, ends     *te.Tensor // [batch]; a prompt that is padded on the right ends before its last token
	tokens, capacity te.Expr
	isPrompt         te.Expr
}

func (n *node) cachePlace(q *te.Tensor) cachePlace {
	batch, tokens, pastLength := q.Dim(0), q.Dim(2), zero
	narrowed := n.size(groupTotalLength, "the total length")
	total := beforeNarrowing(narrowed)
	if n.has(groupPastKey) {
		pastLength = n.ranked(groupPastKey, 4).Dim(2)
	}
	p := cachePlace{tokens: tokens, capacity: pastLength.Max(total), isPrompt: tokens.Eq(total)}
	last := ops.Cast(ops.Reshape(n.input(groupLastPositions), te.Shape{batch}), ndarray.Int64)
	last = last.Require(total.Eq(narrowed), "GroupQueryAttention: the total length does not fit its int32")
	last = n.valid(last.Require(tokens.Le(total), "GroupQueryAttention: there are more new tokens than the total length"))
	p.ends = ops.Map(func(last te.Expr) te.Expr {
		return last.Add(one).Within(p.capacity.Add(one), "GroupQueryAttention: seqlens_k is negative, or past the total length")
	}, last)
	p.starts = ops.Map(func(end te.Expr) te.Expr {
		start := te.Select(p.isPrompt, zero, end.Sub(tokens))
		return start.Within(pastLength.Add(one), "GroupQueryAttention: seqlens_k does not fit the past and the new tokens")
	}, p.ends)
	return p
}

// positions returns those of the new tokens, as [batch, tokens]. Of a prompt's given ones, only the first counts.
func (p cachePlace) positions(given *te.Tensor) *te.Tensor {
	return te.Compute("positions", te.Shape{p.starts.Dim(0), p.tokens}, func(sequence, token te.Expr) te.Expr {
		if given == nil {
			return p.starts.At(sequence).Add(token)
		}
		return te.Select(p.isPrompt, given.At(zero, zero).Cast(ndarray.Int64).Add(token), given.At(sequence, token).Cast(ndarray.Int64))
	})
}

// written returns the cache that has the past, if any, then the fresh rows, and then zeros.
func (p cachePlace) written(past, fresh *te.Tensor) *te.Tensor {
	shape := te.Shape{fresh.Dim(0), fresh.Dim(1), p.capacity, fresh.Dim(3)}
	if past != nil {
		fits := past.Dim(0).Eq(shape[0]).And(past.Dim(1).Eq(shape[1])).And(past.Dim(3).Eq(shape[3]))
		past = past.Require(fits, "GroupQueryAttention: the past has shape "+past.Shape().String()+", but the new rows "+fresh.Shape().String())
		past = te.Compute("past", te.Shape{shape[0], shape[1], past.Dim(2), shape[3]}, func(i []te.Expr) te.Expr { return past.At(i...) })
	}
	return te.Compute("present", shape, func(sequence, group, position, d te.Expr) te.Expr {
		token, earlier := position.Sub(p.starts.At(sequence)), zero
		if past != nil {
			earlier = te.Select(position.Lt(past.Dim(2)), past.At(sequence, group, position, d), zero)
		}
		later := te.Select(token.Lt(p.tokens), fresh.At(sequence, group, token, d), zero)
		return te.Select(token.Lt(zero), earlier, later)
	})
}

// visible lets a query see the keys of its sequence, or if causal the last window of them up to its own.
func (p cachePlace) visible(causal bool, window int) func(sequence, query, key te.Expr) te.Expr {
	return func(sequence, query, key te.Expr) te.Expr {
		visible, position := key.Lt(p.ends.At(sequence)), p.starts.At(sequence).Add(query)
		if causal {
			visible = visible.And(key.Le(position))
		}
		if window > 0 {
			visible = visible.And(position.Sub(key).Lt(te.Const(window)))
		}
		return visible
	}
}
