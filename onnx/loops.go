package onnx

import (
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/onnx/internal/proto"
	"github.com/trivet/trivet/ops"
	"github.com/trivet/trivet/te"
)

// sliceAt returns x at one position along an axis, without that axis.
func sliceAt(x *te.Tensor, axis int, position te.Expr) *te.Tensor {
	return te.Compute(x.Name(), slices.Delete(x.Shape(), axis, axis+1), func(index []te.Expr) te.Expr {
		return x.At(slices.Insert(slices.Clone(index), axis, position)...)
	})
}

// moveAxis returns x with one axis in another place.
func moveAxis(x *te.Tensor, from, to int) *te.Tensor {
	if from == to || x.Err() != nil {
		return x
	}
	return ops.Transpose(x, slices.Insert(slices.Delete(axesBetween(0, x.Rank()), from, from+1), to, from)...)
}

// repeat is te.Loop for a body that may unwind, and so must see no failed value.
func (n *node) repeat(o te.LoopOptions, initial []*te.Tensor, body func(trip te.Expr, carried []*te.Tensor) te.Trip) te.Trip {
	loop := te.Loop(n.name(), o, initial, func(trip te.Expr, carried []*te.Tensor) te.Trip {
		n.fail(trip.Err())
		return body(trip, carried)
	})
	for _, t := range slices.Concat(loop.Next, loop.Stacked, loop.Joined) {
		n.valid(t)
	}
	return loop
}

// trip converts a loop's body for one trip.
func (n *node) trip(body *proto.Graph, trips []te.Expr, inputs []*value) []*value {
	outputs := n.enter(body, trips, inputs...)
	if anyFailed(outputs) {
		n.fail(errReported)
	}
	return outputs
}

func (n *node) valueOf(t *te.Tensor) *value { return &value{tensor: n.valid(t), sources: n.sources()} }

func (n *node) tensorsOf(values []*value) []*te.Tensor { return ir.Map(values, n.tensorOf) }

func convertLoop(n *node) {
	const limit, condition, firstCarried = 0, 1, 2
	count := max(len(n.inputs)-firstCarried, 0)
	body := n.graph("body", firstCarried+count)
	if len(body.Outputs) < 1+count {
		n.failForm("its body has %d outputs, want the condition and %d carried values", len(body.Outputs), count)
	}
	var o te.LoopOptions
	if n.has(limit) {
		o.Trips, _ = n.element(n.input(limit), ndarray.Int64)
	}
	if n.has(condition) {
		o.While, _ = n.element(n.input(condition), ndarray.Bool)
	}
	carriers := make([]*carrier, count)
	for i := range carriers {
		carriers[i] = &carrier{initial: n.value(firstCarried + i)}
	}
	n.capture()

	var loop te.Trip
	var since ir.Moment
	oneTrip := func(trip te.Expr, carried []*te.Tensor) (result te.Trip) {
		inputs := []*value{n.valueOf(declared(body.Inputs[limit], trip)), n.valueOf(declared(body.Inputs[condition], te.Const(true)))}
		for _, c := range carriers {
			inputs = append(inputs, c.current(n, &carried))
		}
		outputs := n.trip(body, []te.Expr{trip}, inputs)
		result.Continue, _ = n.element(n.tensorOf(outputs[0]), ndarray.Bool)
		for i, c := range carriers {
			c.pass(n, outputs[1+i], since, &result)
		}
		result.Stacked = n.tensorsOf(outputs[1+count:])
		return result
	}
	for settled := false; !settled; {
		settled = n.settles(carriers, func() {
			var initial []*te.Tensor
			for _, c := range carriers {
				initial = append(initial, c.start(n)...)
			}
			since = ir.Now()
			loop = n.repeat(o, initial, oneTrip)
		})
	}
	for _, c := range carriers {
		c.finish(n, since, &loop)
	}
	n.yield(loop.Stacked...)
}

// declared returns a scalar, as a list of one if the body declares it so.
func declared(info *proto.ValueInfo, element te.Expr) *te.Tensor {
	return filled(slices.Repeat(te.Shape{one}, min(len(info.Dims), 1)), element)
}

// scan says how a Scan walks its inputs and lays out its outputs. Each list has an element for each, or is empty.
type scan struct {
	body                              *proto.Graph
	inputAxes, outputAxes             []int
	inputDirections, outputDirections []int
}

func convertScan(n *node) {
	first := 0
	if n.opset < 9 { // the lengths came first
		first = 1
	}
	count, scanned := len(n.inputs)-first, n.requiredInteger("num_scan_inputs")
	if scanned < 1 || scanned > count {
		n.failForm("num_scan_inputs is %d, and it has %d inputs", scanned, count)
	}
	s, states := scan{body: n.graph("body", count)}, count-scanned
	if len(s.body.Outputs) < states {
		n.failForm("its body has %d outputs, want at least its %d states", len(s.body.Outputs), states)
	}
	inputs := make([]*te.Tensor, count)
	for i := range inputs {
		inputs[i] = n.input(first + i)
	}
	n.capture()
	if n.opset >= 9 {
		s.inputAxes, s.inputDirections = n.integers("scan_input_axes"), n.integers("scan_input_directions")
		s.outputAxes, s.outputDirections = n.integers("scan_output_axes"), n.integers("scan_output_directions")
		n.yield(n.scan(s, nil, inputs[:states], inputs[states:])...)
		return
	}
	if s.inputDirections = n.integers("directions"); n.has(0) {
		n.failForm("sequence_lens is not supported: export the model for opset 9 or newer")
	}
	batch := n.commonExtent(inputs, make([]int, count))
	n.yield(n.repeat(te.LoopOptions{Trips: batch}, nil, func(row te.Expr, _ []*te.Tensor) te.Trip {
		rows := ir.Map(inputs, func(x *te.Tensor) *te.Tensor { return sliceAt(x, 0, row) })
		return te.Trip{Stacked: n.scan(s, []te.Expr{row}, rows[:states], rows[states:])}
	}).Stacked...)
}

// commonExtent resolves an axis of each tensor, and makes the tensors require one extent along those.
func (n *node) commonExtent(tensors []*te.Tensor, axes []int) te.Expr {
	for i, x := range tensors {
		axes[i] = n.axis(axes[i], x.Rank())
		tensors[i] = n.valid(x.Require(x.Dim(axes[i]).Eq(tensors[0].Dim(axes[0])), n.Operator.Name+": its inputs differ in length"))
	}
	return tensors[0].Dim(axes[0])
}

// eachOf returns a list of attributes that has so many elements, which are zeros by default.
func (n *node) eachOf(list []int, count int) []int {
	if len(list) == 0 {
		return make([]int, count)
	}
	if len(list) != count {
		n.failForm("it lists %d axes or directions, want %d", len(list), count)
	}
	return slices.Clone(list)
}

// scan returns the last states, and then the outputs.
func (n *node) scan(s scan, outer []te.Expr, states, inputs []*te.Tensor) []*te.Tensor {
	axes, reversed := n.eachOf(s.inputAxes, len(inputs)), n.eachOf(s.inputDirections, len(inputs))
	length := n.commonExtent(inputs, axes)
	position := func(i te.Expr, reversed int) te.Expr {
		if reversed != 0 {
			return length.Sub(one).Sub(i)
		}
		return i
	}
	loop := n.repeat(te.LoopOptions{Trips: length}, states, func(trip te.Expr, carried []*te.Tensor) te.Trip {
		for i, x := range inputs {
			carried = append(carried, sliceAt(x, axes[i], position(trip, reversed[i])))
		}
		outputs := n.tensorsOf(n.trip(s.body, append(slices.Clip(outer), trip), ir.Map(carried, n.valueOf)))
		for i, state := range states {
			outputs[i] = n.withShapeOf(outputs[i], state)
		}
		return te.Trip{Next: outputs[:len(states)], Stacked: outputs[len(states):]}
	})
	results := slices.Clone(loop.Next)
	axes, reversed = n.eachOf(s.outputAxes, len(loop.Stacked)), n.eachOf(s.outputDirections, len(loop.Stacked))
	for i, y := range loop.Stacked {
		ordered := te.Compute(y.Name(), slices.Concat(te.Shape{length}, y.Shape()[1:]), func(index []te.Expr) te.Expr {
			return y.At(slices.Concat([]te.Expr{position(index[0], reversed[i])}, index[1:])...)
		})
		results = append(results, moveAxis(ordered, 0, n.axis(axes[i], y.Rank())))
	}
	return results
}

// withShapeOf gives a Scan's next state the very extents of its first, which ONNX says that it has.
func (n *node) withShapeOf(next, first *te.Tensor) *te.Tensor {
	if next.Rank() != first.Rank() {
		n.failf("a state has shape %v, and its body gives %v", first.Shape(), next.Shape())
	}
	if slices.EqualFunc(next.Shape(), first.Shape(), te.Expr.Same) {
		return next
	}
	for axis, extent := range first.Shape() {
		next = n.valid(next.Require(next.Dim(axis).Eq(extent), "Scan: its body changes the shape of a state"))
	}
	return n.valid(te.Compute(next.Name(), first.Shape(), func(index []te.Expr) te.Expr { return next.At(index...) }))
}

// convertSequenceMap gives its body an element of each sequence, and each tensor whole.
func convertSequenceMap(n *node) {
	body := n.graph("body", len(n.inputs))
	arguments := func(element func(sequence *value) *te.Tensor) (inputs []*value) {
		for i := range n.inputs {
			if inputs = append(inputs, n.value(i)); n.value(i).tensor == nil {
				inputs[i] = n.valueOf(element(n.value(i)))
			}
		}
		return inputs
	}
	if slices.ContainsFunc(n.inputs, func(v *value) bool { return v != nil && v.series != nil }) {
		n.capture()
		length := n.whole(n.value(0)).length()
		for _, mapped := range n.collect(length, func(i te.Expr) []*te.Tensor {
			return n.tensorsOf(n.trip(body, []te.Expr{i}, arguments(func(v *value) *te.Tensor {
				s := n.whole(v)
				return n.elementOf(s, i).Require(s.length().Eq(length), "SequenceMap: its sequences differ in length")
			})))
		}) {
			n.yieldSeries(mapped)
		}
		return
	}
	length := len(n.sequence())
	for range body.Outputs {
		n.results = append(n.results, &value{sources: n.sources()})
	}
	for position := range length {
		for i, out := range n.trip(body, []te.Expr{te.Const(position)}, arguments(func(v *value) *te.Tensor {
			if len(v.sequence) != length {
				n.failf("its sequences differ in length")
			}
			return v.sequence[position]
		})) {
			n.results[i].sequence = append(n.results[i].sequence, n.tensorOf(out))
		}
	}
}
