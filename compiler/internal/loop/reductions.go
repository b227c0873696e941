package loop

import (
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// reduce emits a reduction as serial loops, in each lane on its own.
func (b *Builder) reduce(e *ir.Expr) *Value {
	body, axes := b.Hoist(e.Args[0], e.Args[1:]...), e.Args[1:]
	total := b.NewAccumulator(e.Reducer(), body.Type, b.lanesOf(e))
	Accumulate(b, []*Accumulator{total}, ir.Extents(axes), 0, func(index []*ir.Expr) {
		total.Add(ir.Substitute(body, ir.Bind(axes, index)), index[0])
	})
	return b.Eval(b.Let(total.Result()))
}

// Hoist evaluates the reductions in e that use none of the axes, and returns e with their results in their place.
// It leaves those that a select guards.
func (b *Builder) Hoist(e *ir.Expr, axes ...*ir.Expr) *ir.Expr {
	hoisted := ir.Bindings{}
	ir.Visit(func(n *ir.Expr) bool {
		ready := !n.Uses(axes...) && !slices.ContainsFunc(n.Free(), func(v *ir.Expr) bool { return b.bound[v] == nil && v != b.vector.lane })
		if n.Op == ir.OpReduce && ready {
			hoisted[n] = b.Let(n)
		}
		return n.HasReduce() && hoisted[n] == nil && n.Op != ir.OpSelect
	}, e)
	return ir.Substitute(e, hoisted)
}

// Accumulator is the running state of a reduction.
type Accumulator struct {
	b       *Builder
	reducer ir.Reducer
	// Value is the result so far, and Position is where it was found, if the reducer carries an index.
	Value, Position *ir.Expr
}

// NewAccumulator declares the state of a reduction over values of type t.
func (b *Builder) NewAccumulator(r ir.Reducer, t ndarray.DType, lanes int) *Accumulator {
	a := &Accumulator{b: b, reducer: r, Value: b.Variable(lanes, r.Identity(t))}
	if r.CarriesIndex() {
		a.Position = b.Variable(lanes, ir.Int(0))
	}
	return a
}

// Add folds in the value found at a position. Positions must come in order.
func (a *Accumulator) Add(value, position *ir.Expr) {
	next := ir.Binary(a.reducer.Op(), a.Value, value)
	if a.reducer.CarriesIndex() {
		next = a.b.Let(next)
		improved := ir.And(ir.Eq(a.Value, a.Value), ir.Not(ir.Eq(next, a.Value)))
		a.b.Set(a.Position, ir.Select(improved, position, a.Position))
	}
	a.b.Set(a.Value, next)
}

// AddInAnyOrder is Add for positions that may come in any order. Of equal extremes the earlier one wins.
func (a *Accumulator) AddInAnyOrder(value, position *ir.Expr) {
	if !a.reducer.CarriesIndex() {
		a.Add(value, position)
		return
	}
	value = a.b.Let(value)
	beats := func(x, y *ir.Expr) *ir.Expr {
		if a.reducer == ir.ArgMax {
			return ir.Or(ir.Lt(y, x), onlyNaN(x, y))
		}
		return ir.Or(ir.Lt(x, y), onlyNaN(x, y))
	}
	winsTie := ir.And(ir.Not(beats(a.Value, value)), ir.Lt(position, a.Position))
	better := a.b.Let(ir.Or(beats(value, a.Value), winsTie))
	a.b.Set(a.Value, ir.Select(better, value, a.Value))
	a.b.Set(a.Position, ir.Select(better, position, a.Position))
}

// onlyNaN holds if a is NaN and b is not.
func onlyNaN(a, b *ir.Expr) *ir.Expr {
	if !a.Type.IsFloat() {
		return ir.Bool(false)
	}
	return ir.And(ir.Not(ir.Eq(a, a)), ir.Eq(b, b))
}

// Result returns what the reduction yields so far.
func (a *Accumulator) Result() *ir.Expr {
	if a.reducer.CarriesIndex() {
		return a.Position
	}
	return a.Value
}

// A running float32 sum rounds each term to the precision of the total so far, so its error grows with its length.
// One that may be long, whatever its typical length, is therefore taken in blocks.
const (
	longestRunningSum = 1024
	sumBlock          = 256
)

// Accumulate is Nest for a body that adds a term or a few to each of the reductions. It keeps long sums accurate.
// If unroll is not 0, the toolchain is told to unroll the innermost loop that many times.
func Accumulate(b *Builder, reductions []*Accumulator, shape []*ir.Expr, unroll int, body func(index []*ir.Expr)) {
	var sums []*ir.Expr
	for _, r := range reductions {
		if r.reducer == ir.Sum && ir.Arithmetic(r.Value.Type) == ndarray.Float32 {
			sums = append(sums, r.Value)
		}
	}
	if len(sums) == 0 || ir.Product(shape).Max <= longestRunningSum {
		b.nestUnrolled(shape, unroll, body)
		return
	}

	// A block is some steps along one axis, and all of the axes after it.
	axis, steps := len(shape)-1, int64(sumBlock)
	for ; axis > 0 && shape[axis].Max <= steps; axis-- {
		steps /= max(shape[axis].Max, 1)
	}
	extent, inner := shape[axis], shape[axis+1:]
	blocks, unrollSteps := ir.CeilDiv(extent, ir.Int(steps)), 0
	if len(inner) == 0 {
		unrollSteps = unroll
	}
	totals := ir.Map(sums, func(sum *ir.Expr) *ir.Expr { return b.Variable(b.bound[sum].Lanes, ir.Number(sum.Type, 0)) })
	b.Nest(append(slices.Clip(shape[:axis]), blocks), func(outer []*ir.Expr) {
		first := ir.Mul(outer[axis], ir.Int(steps))
		end := ir.Add(first, ir.Int(steps))
		b.Range(first, ir.Min(end, extent), extent, unrollSteps, func(i *ir.Expr) {
			b.nestUnrolled(inner, unroll, func(rest []*ir.Expr) { body(slices.Concat(outer[:axis], []*ir.Expr{i}, rest)) })
		})
		b.If(ir.Or(ir.Bool(axis > 0), ir.Lt(end, extent)), func() {
			for i, sum := range sums {
				b.carry(sum, totals[i])
			}
		})
	})
	for i, sum := range sums {
		b.Set(sum, ir.Add(totals[i], sum))
	}
}

// carry moves a block's sum to the total. What that rounds away stays behind for the next block, as in Kahan's
// summation.
func (b *Builder) carry(sum, total *ir.Expr) {
	next := b.Let(ir.Add(total, sum))
	lost := ir.Add(ir.Sub(total, next), sum)
	finite := ir.Lt(ir.Unary(ir.OpAbs, next), ir.Float(next.Type, math.Inf(1)))
	b.Set(sum, ir.Select(finite, lost, ir.Number(sum.Type, 0)))
	b.Set(total, next)
}
