package tetest

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/testing/testenv"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// Flows is the family, beside those of Families, of branches, loops and sizes from data. No pass takes it whole.
const Flows = "flow"

func (d *drawer) flow() []*te.Tensor {
	d.tolerance = testenv.Model
	if d.chance(4) {
		return d.recurrent()
	}
	x := d.input(ndarray.Float32, d.size(1, 3), te.Const(d.extent(1, 20)), d.size(2, 8), d.size(2, 8))
	f := flower{drawer: d, isQuantised: d.chance(3)}
	if f.isQuantised {
		x = d.rounded(x)
	}
	y := f.construct(x, 2)
	return append([]*te.Tensor{pick(d, y, d.rearrange(y))}, f.collected...)
}

// flower draws control flow around layers. Decisions come from inputs of their own, so that none hangs on rounding.
type flower struct {
	*drawer
	isQuantised bool
	collected   []*te.Tensor // by the outermost loop
}

// count draws a number from 0 to most, which is a constant or data.
func (f *flower) count(most int) te.Expr {
	if f.chance(4) {
		return te.Const(f.IntN(most + 1))
	}
	return f.inputOf(ndarray.Int64, nil, func(int, []int) *ndarray.NDArray { return Array(ndarray.Int64, nil, f.Int64N(int64(most+1))) }).At()
}

// construct draws what keeps the channels of x, with control flow nested up to a depth.
func (f *flower) construct(x *te.Tensor, depth int) *te.Tensor {
	if depth == 0 {
		return f.keepingChannels(x)
	}
	inner := func(x *te.Tensor) *te.Tensor { return f.construct(x, f.IntN(depth)) }
	switch f.IntN(5) {
	case 0:
		condition := pick(f.drawer, f.count(1).Eq(te.Const(1)), x.Dim(2).Lt(x.Dim(3)))
		other := pick(f.drawer, inner, func(x *te.Tensor) *te.Tensor { return x })
		return te.If("either", condition, func() []*te.Tensor { return []*te.Tensor{inner(x)} }, func() []*te.Tensor { return []*te.Tensor{other(x)} })[0]
	case 1:
		const longest = 8
		chosen := f.input(ndarray.Bool, te.Const(longest))
		keep := te.Compute("keep", te.Shape{x.Dim(2).Min(te.Const(longest))}, func(i te.Expr) te.Expr { return i.Eq(te.Const(0)).Or(chosen.At(i)) })
		return inner(ops.Compress(x, keep, 2))
	}
	return f.loop(x, depth)
}

func (f *flower) loop(x *te.Tensor, depth int) *te.Tensor {
	trips, last, grows, collects := f.count(3), f.count(4), f.chance(4), depth == 2 && f.chance(2)
	body := f.repeatable(func(carried *te.Tensor) *te.Tensor { return f.construct(carried, f.IntN(depth)) })
	all := te.Loop("trips", te.LoopOptions{Trips: trips}, []*te.Tensor{x, x}, func(trip te.Expr, carried []*te.Tensor) te.Trip {
		next := body(carried[0])
		if grows {
			next = ops.Concat(0, next, ops.Slice(next, 0, te.Const(0), te.Const(1), 1))
		}
		t := te.Trip{Next: []*te.Tensor{next, carried[0]}, Continue: trip.Lt(last)}
		if peaks := ops.Max(next, 2, 3); collects {
			t.Joined, t.Stacked = []*te.Tensor{peaks}, []*te.Tensor{ops.Max(peaks, 0)}
		}
		return t
	})
	if collects {
		f.collected = slices.Concat(all.Joined, all.Stacked)
	}
	return pick(f.drawer, all.Next[0], all.Next[0], all.Next[1])
}

// repeatable makes a body draw the same each time that Loop calls it.
func (f *flower) repeatable(body func(*te.Tensor) *te.Tensor) func(*te.Tensor) *te.Tensor {
	seed := f.Uint64()
	return func(x *te.Tensor) *te.Tensor {
		f.source.Seed(seed, 0)
		return body(x)
	}
}

func (f *flower) keepingChannels(x *te.Tensor) *te.Tensor {
	channels, _ := x.Dim(1).Int()
	if f.isQuantised {
		return f.quantisedLayer(x, channels)
	}
	side := pick(f.drawer, 1, 3)
	same := keepingSize(side)
	y := ops.Conv(x, f.scaledWeights(side*side*channels, channels, channels, side, side), ops.ConvOptions{Window: same})
	return pick(f.drawer, f.activation(y), ops.Map(te.Expr.Add, x, y), ops.Softmax(y, 1+f.IntN(3)), f.activation(x))
}

// scaledWeights keep values near 1, however deep a network is.
func (d *drawer) scaledWeights(fanIn int, shape ...int) *te.Tensor {
	scale := te.Const(1 / math.Sqrt(float64(fanIn)))
	return ops.Map(func(w te.Expr) te.Expr { return w.Mul(scale) }, te.Constant("w", d.elements(ndarray.Float32, shape)))
}

func (d *drawer) recurrent() []*te.Tensor {
	steps, batch, features, width := d.size(0, 6), d.size(1, 5), d.extent(1, 40), d.extent(1, 40)
	x, gates := d.strided(ndarray.Float32, steps, batch, te.Const(features)), pick(d, 1, 3, 4)
	weights := func(depth int) *te.Tensor {
		return pick(d, d.scaledWeights(depth, depth, gates*width), d.byteWeights(4*depth, 1, depth, gates*width))
	}
	o := ops.RecurrentOptions{Reverse: d.chance(2), ResetAfter: gates == 3 && d.chance(2), InputBias: d.weights(ndarray.Float32, te.Const(gates*width))}
	if d.chance(2) {
		o.Hidden = d.input(ndarray.Float32, batch, te.Const(width))
	}
	if d.chance(3) {
		o.Lengths = d.positions(steps, 0, batch)
	}
	if gates == 4 {
		y, _, cell := ops.LSTM(x, weights(features), weights(width), o)
		return []*te.Tensor{y, cell}
	}
	y, hidden := map[int]func(x, w, r *te.Tensor, o ops.RecurrentOptions) (y, hidden *te.Tensor){1: ops.RNN, 3: ops.GRU}[gates](x, weights(features), weights(width), o)
	return []*te.Tensor{y, hidden}
}

// positions draws an input of numbers from 0 to a size less a margin.
func (d *drawer) positions(size te.Expr, margin int, shape ...te.Expr) *te.Tensor {
	return d.inputOf(ndarray.Int64, shape, func(call int, shape []int) *ndarray.NDArray {
		return Fill(ndarray.Int64, shape, func(int) int64 { return int64(d.IntN(d.values(size)[call] - margin + 1)) })
	})
}

// cached draws a decoder's step: it writes keys and values into caches at a position from data, and attends to what they hold.
func (d *drawer) cached() []*te.Tensor {
	dtype, batch, groups, fresh := d.float(), d.size(1, 2), d.extent(1, 3), pick(d, 1, 1, 1, 2, 5)
	capacity, depth := d.size(fresh, 300), te.Const(pick(d, 8, 16, 32, 64, d.extent(1, 40)))
	starts := d.positions(capacity, fresh, batch)
	updated := func() *te.Tensor {
		update := d.strided(dtype, batch, te.Const(groups), te.Const(fresh), depth)
		return ops.UpdateCache(d.input(dtype, batch, te.Const(groups), capacity, depth), update, starts, 2, ops.BorderConstant)
	}
	q, k, v := d.strided(dtype, batch, te.Const(groups*pick(d, 1, 2, 3)), te.Const(fresh), depth), updated(), updated()
	d.tolerance *= 2
	visible := func(item, query, key te.Expr) te.Expr { return key.Le(starts.At(item).Add(query)) }
	return []*te.Tensor{ops.Attention(q, k, v, ops.AttentionOptions{Visible: visible}), k, v}
}
