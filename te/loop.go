package te

import (
	"cmp"
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// LoopOptions says how long a [Loop] runs. Its expressions use no index, and may read tensors.
type LoopOptions struct {
	Trips Expr // the most trips to make; no limit if left out
	While Expr // whether to make the first trip; true if left out
}

// Trip is what a loop's body computes in one trip.
type Trip struct {
	// Next are the carried values for the next trip. Their extents may change, and are then sizes from data.
	Next []*Tensor
	// Stacked are collected along a new first axis, and Joined are concatenated along their first axis. Any other
	// extent must be the same in every trip; if the body computes it from data, it is 0 when there is no trip.
	Stacked, Joined []*Tensor
	// Continue is whether to make another trip; true if left out.
	Continue Expr
}

// Loop repeats body, which receives the number of the trip, from 0, and the carried values, which begin as initial.
// Its result holds their last values in Next, and the Stacked and Joined of all trips. After a mistake, each
// of those carries the error.
//
// The body may use any tensor made before Loop was called. Whatever it computes that is the same in every trip is
// computed once. Loop calls body more than once if an extent turns out to change.
func Loop(name string, o LoopOptions, initial []*Tensor, body func(trip Expr, carried []*Tensor) Trip) Trip {
	b := loopBuilder{name: name, body: body, changing: map[[2]int]bool{}}
	if err := b.begin(o, initial); err != nil {
		return b.failed(err, initial)
	}
	if b.Limit.Body.Is(1) && b.First.Body.Is(1) {
		return b.once(initial)
	}
	for settled := false; !settled; {
		if err := b.build(); err != nil {
			return b.failed(err, initial)
		}
		settled = !b.noteChanges()
	}
	return b.results()
}

// loopBuilder is a loop in the making. The first carried value counts the trips.
type loopBuilder struct {
	ir.LoopParts
	name     string
	body     func(Expr, []*Tensor) Trip
	changing map[[2]int]bool // by the position of a carried value and its axis
	since    ir.Moment
	last     Trip // what body returned
}

func orDefault[T Number](e Expr, fallback T) Expr {
	if e == (Expr{}) {
		return Const(fallback)
	}
	return e
}

func (b *loopBuilder) begin(o LoopOptions, initial []*Tensor) (err error) {
	if b.body == nil {
		return mistakef("the loop %q needs a function", b.name)
	}
	limit, err := indexNodes([]Expr{orDefault(o.Trips, math.MaxInt64)})
	if err != nil {
		return err
	}
	if b.Limit, err = scalar(b.name, "the limit", ndarray.Int64, Expr{node: limit[0]}); err != nil {
		return err
	}
	if b.First, err = scalar(b.name, "the condition", ndarray.Bool, orDefault(o.While, true)); err != nil {
		return err
	}
	b.Initial, err = nodesOf(append([]*Tensor{b.counter(Const(0))}, initial...))
	return err
}

func (b *loopBuilder) counter(value Expr) *Tensor {
	return Compute(b.name+":trip", nil, func() Expr { return value })
}

// build calls the body on new carried values.
func (b *loopBuilder) build() error {
	b.since, b.Trip, b.Carried = ir.Now(), ir.NewTrip(b.name+":carried"), nil
	for i, t := range b.Initial {
		b.Carried = append(b.Carried, ir.NewResult(b.Trip, i, t, func(axis int) bool { return !b.changing[[2]int{i, axis}] }))
	}
	carried := tensorsOf(b.Carried)
	return b.call(carried[0].At(), carried[1:])
}

func (b *loopBuilder) call(trip Expr, carried []*Tensor) error {
	b.last = b.body(trip, slices.Clone(carried))
	var nextErr, joinedErr, continueErr error
	b.Next, nextErr = nodesOf(append([]*Tensor{b.counter(trip.Add(Const(1)))}, b.last.Next...))
	b.Joined, joinedErr = nodesOf(append(ir.Map(b.last.Stacked, asRow), b.last.Joined...))
	b.Continue, continueErr = scalar(b.name, "the condition", ndarray.Bool, orDefault(b.last.Continue, true))
	if err := cmp.Or(nextErr, joinedErr, continueErr); err != nil {
		return err
	}
	if slices.ContainsFunc(b.Joined, func(t *ir.Tensor) bool { return len(t.Shape) == 0 }) {
		return mistakef("the loop %q joins a tensor that has no axes: stack it instead", b.name)
	}
	return checkAlike(b.name, "the loop begins with", b.Initial[1:], "a trip gives", b.Next[1:])
}

func asRow(t *Tensor) *Tensor {
	if t.Err() != nil {
		return t
	}
	return Compute(t.Name(), append(Dims(1), t.Shape()...), func(i []Expr) Expr { return t.At(i[1:]...) })
}

// noteChanges reports whether a trip changes an extent that was taken to be fixed.
func (b *loopBuilder) noteChanges() (found bool) {
	for i, t := range b.Carried {
		for axis, size := range t.Shape {
			if at := [2]int{i, axis}; !b.changing[at] && size != b.Next[i].Shape[axis] {
				b.changing[at], found = true, true
			}
		}
	}
	return found
}

// once is a loop of exactly one trip, which is only its body.
func (b *loopBuilder) once(initial []*Tensor) Trip {
	if err := b.call(Const(0).Cast(ndarray.Int64), initial); err != nil {
		return b.failed(err, initial)
	}
	return b.sorted(b.last.Next, tensorsOf(b.Joined))
}

func (b *loopBuilder) results() Trip {
	loop := ir.NewLoop(b.name, b.LoopParts, b.since)
	var final, joined []*ir.Tensor
	for i, t := range b.Initial {
		final = append(final, ir.NewResult(loop, i, t, func(axis int) bool { return !b.changing[[2]int{i, axis}] }))
	}
	for i, t := range b.Joined {
		whole := *t
		rows, counted := b.rowsOf(t)
		whole.Shape = append([]*ir.Expr{rows}, t.Shape[1:]...)
		joined = append(joined, ir.NewResult(loop, len(final)+i, &whole, func(axis int) bool {
			return b.since.Knows(t.Shape[axis]) && (axis > 0 || counted)
		}))
	}
	return b.sorted(tensorsOf(final[1:]), tensorsOf(joined))
}

// rowsOf returns the first extent of all the trips' pieces together, if the limit alone decides the trips.
func (b *loopBuilder) rowsOf(piece *ir.Tensor) (rows *ir.Expr, counted bool) {
	limit := b.Limit.Body
	if !limit.IsSize() || !b.First.Body.Is(1) || !b.Continue.Body.Is(1) || ir.Scale(limit)*max(ir.Scale(piece.Len()), 1) > ir.MaxSize {
		return nil, false
	}
	return ir.Mul(ir.Max(limit, ir.Int(0)), piece.Shape[0]), true
}

func (b *loopBuilder) sorted(final, joined []*Tensor) Trip {
	stacked := len(b.last.Stacked)
	return Trip{Next: final, Stacked: joined[:stacked:stacked], Joined: joined[stacked:]}
}

// failed calls the body if it must, to learn how many results the caller expects.
func (b *loopBuilder) failed(err error, initial []*Tensor) Trip {
	if b.Next == nil && b.body != nil {
		b.last = b.body(Expr{err: err}, allFailed(err, len(initial)))
	}
	return b.sorted(allFailed(err, len(initial)), allFailed(err, len(b.last.Stacked)+len(b.last.Joined)))
}
