package ops

import (
	"slices"

	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// RecurrentOptions are the optional parts of one direction of a recurrent layer.
type RecurrentOptions struct {
	// InputBias and HiddenBias are added to the two products, and have an element for each of their columns.
	InputBias, HiddenBias *te.Tensor
	// Hidden, and an LSTM's Cell, are the states before the first step, as [batch, width]. They are zeros if nil.
	Hidden, Cell *te.Tensor
	// Lengths are the steps of each sequence, as [batch]. Its results are zeros after those, and so are its last
	// states if it has none.
	Lengths *te.Tensor
	// Reverse runs from each sequence's last step to its first.
	Reverse bool
	// Activations take the place of those that the layer lists.
	Activations []func(te.Expr) te.Expr
	// Clip, if positive, bounds each gate before its activation.
	Clip float64
	// QuantizeInputs rounds the input, and the state at each step, as [QuantizeDynamic] does. Their products with weights
	// from [Dequantize] are then sums of integers.
	QuantizeInputs bool

	// Peepholes let an LSTM's input, output and forget gates see the cell, as [3*width].
	Peepholes *te.Tensor
	// CoupleGates makes an LSTM's forget gate one minus its input gate.
	CoupleGates bool
	// ResetAfter applies a GRU's reset gate to the product of the state, as PyTorch does, and not to the state.
	ResetAfter bool
}

// LSTM runs a long short-term memory over x, which is [steps, batch, features]. The weights are [features, 4*width]
// for the input and [width, 4*width] for the state. Their columns are the input, output and forget gates, and the
// candidate. The activations are Sigmoid for the gates, Tanh for the candidate, and Tanh for the cell.
//
// It returns the hidden state of each step, as [steps, batch, width], and the last states.
func LSTM(x, inputWeights, hiddenWeights *te.Tensor, o RecurrentOptions) (y, hidden, cell *te.Tensor) {
	const input, output, forget, candidate = 0, 1, 2, 3
	r := beginRecurrence("LSTM", 4, x, inputWeights, hiddenWeights, o, Sigmoid, te.Expr.Tanh, te.Expr.Tanh)
	r.vector(o.Peepholes, 3, "the peepholes")
	y, last := r.run(r.project(o.InputBias, o.HiddenBias), []*te.Tensor{o.Hidden, o.Cell}, func(projected *te.Tensor, state []*te.Tensor) []*te.Tensor {
		sums := Map(te.Expr.Add, r.multiply(state[0], r.hiddenWeights), projected)
		gate := func(number int, cell *te.Tensor, row, j te.Expr) te.Expr {
			sum := sums.At(row, r.column(number, j))
			if o.Peepholes != nil {
				sum = sum.Add(o.Peepholes.At(r.column(number, j)).Mul(cell.At(row, j)))
			}
			return r.activate(0, sum)
		}
		cell := r.state("cell", func(row, j te.Expr) te.Expr {
			admitted, kept := gate(input, state[1], row, j), gate(forget, state[1], row, j)
			if o.CoupleGates {
				kept = one.Sub(admitted)
			}
			return kept.Mul(state[1].At(row, j)).Add(admitted.Mul(r.activate(1, sums.At(row, r.column(candidate, j)))))
		})
		hidden := r.state("hidden", func(row, j te.Expr) te.Expr { return gate(output, cell, row, j).Mul(r.Activations[2](cell.At(row, j))) })
		return []*te.Tensor{hidden, cell}
	})
	return y, last[0], last[1]
}

// GRU is [LSTM] for a gated recurrent unit. The weights have 3*width columns: the update and reset gates, and the
// candidate. The activations are Sigmoid for the gates and Tanh for the candidate.
func GRU(x, inputWeights, hiddenWeights *te.Tensor, o RecurrentOptions) (y, hidden *te.Tensor) {
	const update, reset, candidate = 0, 1, 2
	r := beginRecurrence("GRU", 3, x, inputWeights, hiddenWeights, o, Sigmoid, te.Expr.Tanh)
	y, last := r.run(r.project(o.InputBias), []*te.Tensor{o.Hidden}, func(projected *te.Tensor, state []*te.Tensor) []*te.Tensor {
		h := state[0]
		// product returns the sums of the gates from first up to end.
		product := func(of *te.Tensor, first, end int) func(number int, row, j te.Expr) te.Expr {
			start, stop := r.column(first, zero), r.column(end, zero)
			sums := r.multiply(of, Slice(r.hiddenWeights, 1, start, stop, 1))
			if o.HiddenBias != nil {
				sums = Map(te.Expr.Add, sums, Slice(o.HiddenBias, 0, start, stop, 1))
			}
			return func(number int, row, j te.Expr) te.Expr { return sums.At(row, r.column(number-first, j)) }
		}
		ofState := product(h, update, candidate)
		if o.ResetAfter {
			ofState = product(h, update, candidate+1)
		}
		gate := func(number int, row, j te.Expr) te.Expr {
			return r.activate(0, projected.At(row, r.column(number, j)).Add(ofState(number, row, j)))
		}
		remembered := func(number int, row, j te.Expr) te.Expr { return gate(reset, row, j).Mul(ofState(number, row, j)) }
		if !o.ResetAfter {
			remembered = product(r.state("reset", func(row, j te.Expr) te.Expr { return gate(reset, row, j).Mul(h.At(row, j)) }), candidate, candidate+1)
		}
		return []*te.Tensor{r.state("hidden", func(row, j te.Expr) te.Expr {
			kept, fresh := gate(update, row, j), r.activate(1, projected.At(row, r.column(candidate, j)).Add(remembered(candidate, row, j)))
			return one.Sub(kept).Mul(fresh).Add(kept.Mul(h.At(row, j)))
		})}
	})
	return y, last[0]
}

// RNN is [LSTM] for a plain recurrent layer. The weights have width columns, and the one activation is Tanh.
func RNN(x, inputWeights, hiddenWeights *te.Tensor, o RecurrentOptions) (y, hidden *te.Tensor) {
	r := beginRecurrence("RNN", 1, x, inputWeights, hiddenWeights, o, te.Expr.Tanh)
	y, last := r.run(r.project(o.InputBias, o.HiddenBias), []*te.Tensor{o.Hidden}, func(projected *te.Tensor, state []*te.Tensor) []*te.Tensor {
		sums := r.multiply(state[0], r.hiddenWeights)
		return []*te.Tensor{r.state("hidden", func(row, j te.Expr) te.Expr { return r.activate(0, sums.At(row, j).Add(projected.At(row, j))) })}
	})
	return y, last[0]
}

// recurrence is what the recurrent layers share.
type recurrence struct {
	*builder
	RecurrentOptions
	x, inputWeights, hiddenWeights *te.Tensor
	steps, batch, width            te.Expr
}

func beginRecurrence(name string, gates int, x, inputWeights, hiddenWeights *te.Tensor, o RecurrentOptions, activations ...func(te.Expr) te.Expr) *recurrence {
	r := &recurrence{builder: begin(name, x, inputWeights, hiddenWeights), RecurrentOptions: o, x: x, inputWeights: inputWeights, hiddenWeights: hiddenWeights}
	r.optional(o.InputBias, o.HiddenBias, o.Hidden, o.Cell, o.Lengths, o.Peepholes)
	if !r.rank(x, 3, "the input") || !r.float(x) || !r.rank(hiddenWeights, 2, "the state's weights") || !r.sameType(x, inputWeights) || !r.sameType(x, hiddenWeights) {
		return r
	}
	r.steps, r.batch, r.width = x.Dim(0), x.Dim(1), hiddenWeights.Dim(0)
	r.equalShapes(inputWeights.Shape(), te.Shape{x.Dim(2), r.column(gates, zero)}, "the shape of the input's weights and the one it needs")
	r.equal(hiddenWeights.Dim(1), r.column(gates, zero), "the columns of the state's weights and of the gates")
	r.vector(o.InputBias, gates, "the input's bias")
	r.vector(o.HiddenBias, gates, "the state's bias")
	if o.Lengths != nil && r.integer(o.Lengths, "the lengths") {
		r.equalShapes(o.Lengths.Shape(), te.Shape{r.batch}, "the shapes of the lengths and of the batch")
	}
	if o.Activations == nil {
		r.Activations = activations
	}
	isNil := func(f func(te.Expr) te.Expr) bool { return f == nil }
	r.check(len(r.Activations) == len(activations) && !slices.ContainsFunc(r.Activations, isNil), "it takes %d activations", len(activations))
	return r
}

// vector checks an optional list with an element for each column of some gates.
func (r *recurrence) vector(v *te.Tensor, gates int, what string) {
	if v != nil && r.ok() && r.sameType(r.x, v) {
		r.equalShapes(v.Shape(), te.Shape{r.column(gates, zero)}, "the shapes of "+what+" and of the gates")
	}
}

func (r *recurrence) column(gate int, j te.Expr) te.Expr { return r.width.Mul(te.Const(gate)).Add(j) }

func (r *recurrence) state(name string, element func(row, j te.Expr) te.Expr) *te.Tensor {
	return te.Compute(r.name+":"+name, te.Shape{r.batch, r.width}, element)
}

func (r *recurrence) activate(number int, x te.Expr) te.Expr {
	if r.Clip > 0 {
		x = x.Min(te.Const(r.Clip)).Max(te.Const(-r.Clip))
	}
	return r.Activations[number](x)
}

func (r *recurrence) multiply(x, weights *te.Tensor) *te.Tensor {
	if r.QuantizeInputs {
		x = Cast(Dequantize(QuantizeDynamic(x)), x.DType())
	}
	return MatMul(x, weights)
}

// project multiplies the inputs of all steps at once, so that only the state's product is left for the loop.
func (r *recurrence) project(biases ...*te.Tensor) *te.Tensor {
	if !r.ok() {
		return r.failed()
	}
	projected := r.multiply(r.x, r.inputWeights)
	switch biases = slices.DeleteFunc(biases, func(bias *te.Tensor) bool { return bias == nil }); len(biases) {
	case 1:
		projected = Map(te.Expr.Add, projected, biases[0])
	case 2:
		projected = Map(te.Expr.Add, projected, Map(te.Expr.Add, biases...))
	}
	return projected
}

// run repeats step, which takes one step's projected input and the states, and returns the next. The first is the hidden one.
func (r *recurrence) run(projected *te.Tensor, initial []*te.Tensor, step func(*te.Tensor, []*te.Tensor) []*te.Tensor) (*te.Tensor, []*te.Tensor) {
	for i := 0; i < len(initial) && r.ok(); i++ {
		initial[i] = r.initial(initial[i])
	}
	if projected = r.finish(projected); projected.Err() != nil {
		return projected, slices.Repeat([]*te.Tensor{projected}, len(initial))
	}
	lengths := r.checkedLengths()
	loop := te.Loop(r.name, te.LoopOptions{Trips: r.steps}, initial, func(trip te.Expr, state []*te.Tensor) te.Trip {
		time := r.time(trip)
		next := step(te.Compute(r.name+":input", projected.Shape()[1:], func(row, j te.Expr) te.Expr { return projected.At(time, row, j) }), state)
		for i, fresh := range next {
			if lengths != nil {
				next[i] = r.state("kept", func(row, j te.Expr) te.Expr {
					return te.Select(time.Lt(lengths.At(row)), fresh.At(row, j), state[i].At(row, j))
				})
			}
		}
		return te.Trip{Next: next, Stacked: next[:1]}
	})
	// within is value at a step that the sequence has, and otherwise zero.
	within := func(time, row, value te.Expr) te.Expr {
		if lengths == nil {
			return value
		}
		return te.Select(time.Lt(lengths.At(row)), value, zero)
	}
	y := r.compute(te.Shape{r.steps, r.batch, r.width}, func(i []te.Expr) te.Expr {
		return within(i[0], i[1], loop.Stacked[0].At(r.time(i[0]), i[1], i[2]))
	})
	last := make([]*te.Tensor, len(initial))
	for i, state := range loop.Next {
		last[i] = r.finish(r.state("last", func(row, j te.Expr) te.Expr { return within(zero, row, state.At(row, j)) }))
	}
	return y, last
}

// time returns the step of a trip, or the trip of a step.
func (r *recurrence) time(trip te.Expr) te.Expr {
	if r.Reverse {
		return r.steps.Sub(one).Sub(trip)
	}
	return trip
}

// initial returns a first state with the very extents that every later one has.
func (r *recurrence) initial(given *te.Tensor) *te.Tensor {
	if given == nil {
		return r.state("zeros", func(_, _ te.Expr) te.Expr { return zero.Cast(r.x.DType()) })
	}
	r.sameType(r.x, given)
	r.equalShapes(given.Shape(), te.Shape{r.batch, r.width}, "the shapes of a first state and of the later ones")
	return r.finish(r.state("first", func(row, j te.Expr) te.Expr { return given.At(row, j) }))
}

// checkedLengths looks each length up among the possible ones, so that any other fails the run.
func (r *recurrence) checkedLengths() *te.Tensor {
	if r.Lengths == nil {
		return nil
	}
	possible := te.Compute(r.name+":possible lengths", te.Shape{r.steps.Add(one)}, func(i te.Expr) te.Expr { return i })
	return r.finish(te.Compute(r.name+":lengths", te.Shape{r.batch}, func(row te.Expr) te.Expr {
		return possible.At(r.Lengths.At(row).Cast(ndarray.Int64))
	}))
}
