package onnx

import (
	"errors"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/te"
)

// carrier takes one value of a Loop from trip to trip.
//
// Of a sequence it first tries to collect only what each trip appends, which is copied once. If the body turns out to do
// anything else with it, the sequence is carried whole, as a series. Whenever a carrier learns such a thing, the loop is
// converted again.
type carrier struct {
	initial *value
	isWhole bool
	// known is what each trip appends. Of a whole sequence, it has the type, the rank and the extents that its tensors
	// have been found to share, or is empty while none has been seen.
	known   series
	learned bool
}

// errCarried unwinds a node that needs all of a sequence, of which it has only a trip's part.
var errCarried = errors.New("the sequence is not carried whole")

// needWhole fails for a sequence that a loop only appends to, and has that loop carry it whole.
func (n *node) needWhole(all ...series) {
	var err error
	for _, s := range all {
		if c := s.earlier; c != nil {
			c.isWhole, c.learned, c.known, err = true, true, series{}, errCarried
		}
	}
	n.fail(err)
}

// start returns the tensors that it carries into the first trip.
func (c *carrier) start(n *node) []*te.Tensor {
	switch {
	case c.initial.tensor != nil:
		return listOf(n.tensorOf(c.initial))
	case !c.isWhole:
		return nil
	}
	first := n.seriesOf(c.initial)
	if n.needWhole(first); c.known.isEmpty() {
		c.known = first
	}
	if c.known.isEmpty() {
		return nil
	}
	first = first.orNone(c.known)
	return listOf(first.elements, first.shapes)
}

// current returns the value in a trip, or after the last, from its share of the carried tensors.
func (c *carrier) current(n *node, carried *[]*te.Tensor) *value {
	switch {
	case c.initial.tensor != nil:
		return n.valueOf(shift(carried))
	case !c.isWhole:
		return &value{series: &series{earlier: c}}
	case c.known.isEmpty():
		return c.initial
	}
	return &value{series: &series{elements: shift(carried), shapes: shift(carried), extents: c.known.extents}, sources: n.sources()}
}

// pass adds what a trip makes of the value to the trip's results.
func (c *carrier) pass(n *node, next *value, since ir.Moment, trip *te.Trip) {
	if c.initial.tensor != nil {
		trip.Next = append(trip.Next, n.tensorOf(next))
		return
	}
	s := n.seriesOf(next)
	if !c.isWhole && s.earlier == c {
		if c.known = s; !s.isEmpty() {
			trip.Joined = append(trip.Joined, s.elements, s.shapes)
		}
		return
	}
	if !c.isWhole {
		n.needWhole(series{earlier: c})
	}
	if n.needWhole(s); c.known.isEmpty() {
		if c.known, c.learned = s, !s.isEmpty(); c.learned {
			c.known.forgetSince(since)
			n.fail(errCarried)
		}
		return
	}
	if shared := n.chain(c.known, s).extents; !slices.Equal(shared, c.known.extents) {
		c.known.extents, c.learned = shared, true
		n.fail(errCarried)
	}
	s = s.orNone(c.known)
	trip.Next = append(trip.Next, s.elements, s.shapes)
}

// finish yields the value after the last trip, from its share of the loop's results.
func (c *carrier) finish(n *node, since ir.Moment, loop *te.Trip) {
	switch {
	case c.initial.tensor != nil:
		n.yield(shift(&loop.Next))
	case c.isWhole:
		n.results = append(n.results, c.current(n, &loop.Next))
	case c.known.isEmpty():
		n.results = append(n.results, c.initial)
	default:
		all := series{elements: shift(&loop.Joined), shapes: shift(&loop.Joined), extents: c.known.extents}
		all.forgetSince(since)
		n.yieldSeries(n.chain(n.seriesOf(c.initial), all))
	}
}

func shift(tensors *[]*te.Tensor) (first *te.Tensor) {
	first, *tensors = (*tensors)[0], (*tensors)[1:]
	return first
}

// settles converts a loop, and reports whether its carriers were right. If not, its problems are forgotten.
func (n *node) settles(carriers []*carrier, convert func()) (settled bool) {
	before := len(n.scope.problems)
	for _, c := range carriers {
		c.learned = false
	}
	defer func() {
		if settled = !slices.ContainsFunc(carriers, func(c *carrier) bool { return c.learned }); settled {
			return
		}
		cause := recover()
		if _, isRefusal := cause.(refusal); cause != nil && !isRefusal {
			panic(cause)
		}
		n.scope.problems = n.scope.problems[:before]
	}()
	convert()
	return true
}
