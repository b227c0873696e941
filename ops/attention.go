package ops

import (
	"math"
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// AttentionOptions configures [Attention].
type AttentionOptions struct {
	Scale   float64 // multiplies q·k; 1/√depth by default
	SoftCap float64 // if positive, a score s becomes SoftCap·tanh(s/SoftCap)
	// Mask broadcasts to [batch, heads, queries, keys]. A bool one says which keys count; any other is added.
	Mask *te.Tensor
	// Visible says, by position, whether a query sees a key. For causal attention it is key.Le(query).
	Visible func(batch, query, key te.Expr) te.Expr
	// Sinks has a score for each head, which takes its share of the softmax but stands for no key.
	Sinks *te.Tensor
}

// Attention is softmax(q·kᵀ·scale + mask)·v, for q [batch, heads, queries, depth], k [batch, groups, keys, depth]
// and v [batch, groups, keys, width]. Neighbouring heads share a group. A query that sees no key gives zeros.
func Attention(q, k, v *te.Tensor, o AttentionOptions) *te.Tensor {
	b := begin("Attention", q, k, v)
	weights := AttentionWeights(q, k, o)
	if b.adopt(weights.Err()); !b.rank(v, 4, "the value tensor") {
		return b.failed()
	}
	b.equalShapes(k.Shape()[:3], v.Shape()[:3], "the extents of the keys and the values")
	return b.compute(with(weights.Shape(), 3, v.Dim(3)), func(i []te.Expr) te.Expr {
		return te.Sum(te.Shape{weights.Dim(3)}, func(key te.Expr) te.Expr {
			value := v.At(i[0], groupOf(i[1], q, v), key, i[3])
			return weights.At(i[0], i[1], i[2], key).Mul(value.Cast(weights.DType()))
		})
	})
}

// AttentionWeights is the softmax inside [Attention]: [batch, heads, queries, keys].
func AttentionWeights(q, k *te.Tensor, o AttentionOptions) *te.Tensor {
	scores := AttentionScores(q, k, o)
	b := begin("Attention", scores)
	r := b.rows(scores, 3)
	if !b.ok() {
		return b.failed()
	}
	if o.Sinks != nil {
		return softmaxWithSinks(scores, o.Sinks, q.DType())
	}
	if o.Mask == nil && o.Visible == nil {
		return Cast(Softmax(scores, 3), q.DType())
	}
	// In a row that is all −∞, a finite peak makes every term 0. Any other row sums to at least 1.
	exp, sum := r.exponentials(b.name, scores, func(peak te.Expr) te.Expr { return peak.Max(te.Const(-math.MaxFloat32)) })
	return b.compute(r.shape, func(index []te.Expr) te.Expr {
		return exp.At(index...).Div(r.of(sum, index).Max(one)).Cast(q.DType())
	})
}

func softmaxWithSinks(scores, sinks *te.Tensor, dtype ndarray.DType) *te.Tensor {
	b := begin("Attention", sinks)
	if b.equalShapes(sinks.Shape(), scores.Shape()[1:2], "the extents of the sinks and the heads"); !b.ok() {
		return b.failed()
	}
	column := b.compute(with(scores.Shape(), 3, one), func(i []te.Expr) te.Expr { return sinks.At(i[1]).Cast(scores.DType()) })
	return Cast(narrow(Softmax(Concat(3, scores, column), 3), 3, zero, scores.Dim(3)), dtype)
}

// AttentionScores is what [AttentionWeights] takes the softmax of, with −∞ for each key that does not count.
// For half precision it is float32.
func AttentionScores(q, k *te.Tensor, o AttentionOptions) *te.Tensor {
	b := begin("Attention", q, k)
	b.optional(o.Mask)
	if !b.rank(q, 4, "the query tensor") || !b.rank(k, 4, "the key tensor") || !b.float(q) || !b.sameType(q, k) {
		return b.failed()
	}
	shape := te.Shape{b.equal(q.Dim(0), k.Dim(0), "the batches of queries and keys"), q.Dim(1), q.Dim(2), k.Dim(2)}
	depth := b.equal(q.Dim(3), k.Dim(3), "the depths of queries and keys")
	b.require(k.Dim(1).Gt(zero).And(q.Dim(1).Mod(k.Dim(1)).Eq(zero)), "%v heads do not share %v groups", q.Dim(1), k.Dim(1))
	b.broadcastTo(o.Mask, shape, "the mask")
	dtype := wideType(q.DType())
	scale := te.Const(o.Scale)
	if o.Scale == 0 {
		scale = one.Div(depth.Cast(dtype).Sqrt())
	}
	dots := b.compute(shape, func(i []te.Expr) te.Expr {
		return te.Sum(te.Shape{depth}, func(d te.Expr) te.Expr {
			return wide(q.At(i[0], i[1], i[2], d)).Mul(wide(k.At(i[0], groupOf(i[1], q, k), i[3], d)))
		})
	})
	if !b.ok() {
		return b.failed()
	}
	return te.Compute("Attention.scores", shape, func(i []te.Expr) te.Expr {
		score, counts := dots.At(i...).Mul(scale), te.Const(true)
		if o.SoftCap > 0 {
			score = score.Div(te.Const(o.SoftCap)).Tanh().Mul(te.Const(o.SoftCap))
		}
		if o.Mask != nil {
			if mask := o.Mask.At(stretched(i, shape, o.Mask.Shape())...); mask.DType() == ndarray.Bool {
				counts = mask
			} else {
				score = score.Add(mask.Cast(dtype))
			}
		}
		if o.Visible != nil {
			counts = counts.And(o.Visible(i[0], i[2], i[3]))
		}
		return te.Select(counts, score, lowest(dtype))
	})
}

func groupOf(head te.Expr, q, k *te.Tensor) te.Expr {
	return head.FloorDiv(quotient(te.Shape{q.Dim(1)}, te.Shape{k.Dim(1)}))
}

// RotaryOptions configures [Rotary].
type RotaryOptions struct {
	Interleaved bool // pair neighbours, in place of an element from each half
}

// Rotary applies rotary position embeddings to x [..., depth]. Cos and sin are [..., pairs] and broadcast against
// the leading axes; the first 2·pairs elements are rotated in pairs, and the rest pass through.
func Rotary(x, cos, sin *te.Tensor, o RotaryOptions) *te.Tensor {
	b := begin("Rotary", x, cos, sin)
	if !b.minRank(cos, 1, "the cosine table") || !b.minRank(x, 1, "the input") || !b.sameType(x, cos) || !b.sameType(x, sin) {
		return b.failed()
	}
	last, pairs := x.Rank()-1, cos.Dim(cos.Rank()-1)
	angles := with(x.Shape(), last, pairs)
	b.equalShapes(cos.Shape(), sin.Shape(), "the extents of the cosines and the sines")
	b.broadcastTo(cos, angles, "the cosine table")
	b.require(pairs.Mul(two).Le(x.Dim(last)), "%v pairs do not fit in a depth of %v", pairs, x.Dim(last))
	return b.compute(x.Shape(), func(index []te.Expr) te.Expr {
		d := index[last]
		pair, first, gap := d.Mod(pairs), d.Lt(pairs), pairs
		if o.Interleaved {
			pair, first, gap = d.FloorDiv(two), d.Mod(two).Eq(zero), one
		}
		partner := te.Select(first, x.At(with(index, last, d.Add(gap))...).Neg(), x.At(with(index, last, d.Sub(gap))...))
		angle := stretched(with(index, last, pair), angles, cos.Shape())
		rotated := wideAt(x)(index).Mul(wideAt(cos)(angle)).Add(wide(partner).Mul(wideAt(sin)(angle)))
		return te.Select(d.Lt(pairs.Mul(two)), rotated.Cast(x.DType()), x.At(index...))
	})
}

// UpdateCache writes update into a copy of cache along an axis, from position starts[b] for each item b of the
// batch. With BorderWrap positions wrap around; with BorderConstant, one past the end fails the run.
func UpdateCache(cache, update, starts *te.Tensor, axis int, border Border) *te.Tensor {
	b := begin("UpdateCache", cache, update, starts)
	if !b.axis(&axis, cache) || !b.rank(update, cache.Rank(), "the update") || !b.integer(starts, "the starts") ||
		!b.check(axis > 0, "axis 0 is the batch") ||
		!b.check(slices.Contains([]Border{BorderConstant, BorderWrap}, border), "border %d is not for writing", border) {
		return b.failed()
	}
	b.equalShapes(starts.Shape(), cache.Shape()[:1], "the extents of the starts and the batch")
	return b.scatter(cache, update, with(cache.Shape(), axis, update.Dim(axis)), nil, func(index []te.Expr) []te.Expr {
		position := starts.At(index[0]).Cast(ndarray.Int64).Add(index[axis])
		if border == BorderWrap {
			position = border.fold(position, cache.Dim(axis))
		}
		return with(index, axis, position)
	})
}
