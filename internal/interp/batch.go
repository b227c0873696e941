package interp

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// batchSize points are evaluated together, which spreads the cost of walking the expression.
const batchSize = 256

// cell holds one node's values for a batch of points.
type cell struct {
	*ir.Expr
	args, vars []*cell
	values     []ir.Scalar
	// faults, if not nil, has an error for each point that read out of range. A select passes on only those of
	// the side it takes, which is how a guard protects a load.
	faults []error
	time   int // of the last evaluation
	source *array
}

// batch evaluates expressions on one goroutine.
type batch struct {
	ctx   context.Context
	cells map[*ir.Expr]*cell
	run   *run
	size  int
	time  int
	start int // the time at which this batch of points began
	// earlier reads the scan or scatter being computed.
	earlier func(point int, position []*cell) ir.Scalar
}

func (r *run) newBatch(ctx context.Context) *batch {
	return &batch{ctx: ctx, cells: map[*ir.Expr]*cell{}, run: r}
}

func (b *batch) cell(e *ir.Expr) *cell {
	c := b.cells[e]
	if c == nil {
		c = &cell{Expr: e, source: b.run.arrays[e.Tensor]}
		b.cells[e] = c
		c.args = ir.Map(e.Args, b.cell)
		c.vars = ir.Map(e.Free(), b.cell)
	}
	return c
}

// begin starts a batch at the given row-major positions in the space of the axes.
func (b *batch) begin(axes []*ir.Expr, shape, positions []int) {
	b.time++
	b.size, b.start = len(positions), b.time
	cells := ir.Map(axes, b.cell)
	for _, c := range cells {
		c.values, c.time = slices.Grow(c.values[:0], b.size)[:b.size], b.time
	}
	for p, flat := range positions {
		carry := p > 0 && flat == positions[p-1]+1 // counting on is cheaper than dividing
		counting := carry
		for i := len(cells) - 1; i >= 0; i-- {
			v := cells[i].values
			switch {
			case !counting:
				v[p], flat = uint64(flat%shape[i]), flat/shape[i]
			case !carry:
				v[p] = v[p-1]
			case int(v[p-1])+1 < shape[i]:
				v[p], carry = v[p-1]+1, false
			default:
				v[p] = 0
			}
		}
	}
}

// set gives a variable one value at every point.
func (b *batch) set(v *cell, value int) {
	b.time++
	v.values, v.time = slices.Grow(v.values[:0], b.size)[:b.size], b.time
	fill(v.values, uint64(value))
}

func fill(values []ir.Scalar, x ir.Scalar) {
	for p := range values {
		values[p] = x
	}
}

// eval brings c up to date with the variables it depends on.
func (b *batch) eval(c *cell) {
	if c.Op == ir.OpVar || c.time >= b.start && !slices.ContainsFunc(c.vars, func(v *cell) bool { return v.time > c.time }) {
		return
	}
	c.values, c.faults = slices.Grow(c.values[:0], b.size)[:b.size], nil
	if c.Op == ir.OpReduce {
		b.reduce(c)
	} else {
		for i, a := range c.args {
			if b.eval(a); c.Op != ir.OpSelect || i == 0 {
				c.inherit(a)
			}
		}
		b.apply(c)
	}
	c.time = b.time
}

func (c *cell) inherit(from *cell) {
	for p, err := range from.faults {
		if err != nil {
			c.fail(p, err)
		}
	}
}

func (c *cell) fail(point int, err error) {
	if c.faults == nil {
		c.faults = make([]error, len(c.values))
	}
	if c.faults[point] == nil {
		c.faults[point] = err
	}
}

func (b *batch) apply(c *cell) {
	out := c.values
	switch c.Op {
	case ir.OpConst:
		fill(out, c.Bits)
	case ir.OpSize:
		fill(out, uint64(b.run.size(c.Expr)))
	case ir.OpLoad:
		c.load()
	case ir.OpEarlier:
		for p := range out {
			out[p] = b.earlier(p, c.args)
		}
	case ir.OpCheck:
		for p, index := range c.args[0].values {
			if out[p] = index; index >= c.args[1].values[p] {
				out[p] = 0
				c.fail(p, fmt.Errorf("%s", c.Name))
			}
		}
	case ir.OpSelect:
		for p, holds := range c.args[0].values {
			side := c.args[2-holds]
			if out[p] = side.values[p]; side.faults != nil && side.faults[p] != nil {
				c.fail(p, side.faults[p])
			}
		}
	case ir.OpCast:
		for p, x := range c.args[0].values {
			out[p] = ir.Convert(c.Args[0].Type, c.Type, x)
		}
	case ir.OpPlanned:
		copy(out, c.args[0].values)
	case ir.OpBitcast:
		for p, x := range c.args[0].values {
			out[p] = ir.Decode(c.Type, ir.Encode(c.Args[0].Type, x))
		}
	case ir.OpFromFloat8:
		for p, code := range c.args[0].values {
			out[p] = math.Float64bits(c.Float8().Decode(uint8(code)))
		}
	case ir.OpToFloat8:
		for p, x := range c.args[0].values {
			out[p] = uint64(c.Float8().Encode(math.Float64frombits(x), c.Saturates()))
		}
	default:
		applyAll(c.Op, c.Args[0].Type, out, c.args[0].values, c.args[len(c.args)-1].values)
	}
}

// applyAll is ir.Apply over slices, with loops of their own for what indices and sums mostly do.
func applyAll(op ir.Op, t ndarray.DType, out, x, y []ir.Scalar) {
	x, y = x[:len(out)], y[:len(out)]
	switch {
	case t == ndarray.Int64 && op == ir.OpAdd:
		for p := range out {
			out[p] = x[p] + y[p]
		}
	case t == ndarray.Int64 && op == ir.OpMul:
		for p := range out {
			out[p] = x[p] * y[p]
		}
	case t.IsFloat() && op == ir.OpAdd:
		for p := range out {
			out[p] = ir.FloatScalar(t, math.Float64frombits(x[p])+math.Float64frombits(y[p]))
		}
	case t.IsFloat() && op == ir.OpMul:
		for p := range out {
			out[p] = ir.FloatScalar(t, math.Float64frombits(x[p])*math.Float64frombits(y[p]))
		}
	default:
		for p := range out {
			out[p] = ir.Apply(op, t, x[p], y[p])
		}
	}
}

func (c *cell) load() {
	out := c.values
	clear(out)
	for axis, index := range c.args {
		extent := uint64(c.source.shape[axis])
		for p, i := range index.values[:len(out)] {
			if i >= extent {
				c.fail(p, c.source.outOfRange[axis])
			}
			out[p] = out[p]*extent + i
		}
	}
	for p, at := range out {
		if out[p] = 0; c.faults == nil || c.faults[p] == nil {
			out[p] = ir.ReadScalar(c.Type, c.source.data, int(at))
		}
	}
}

// reduce accumulates floats in float64, so that the reference is more exact than what it is compared with.
func (b *batch) reduce(c *cell) {
	body, axes, reducer := c.args[0], c.args[1:], c.Reducer()
	wide := body.Type
	if wide.IsFloat() {
		wide = ndarray.Float64
	}
	folded := make([]ir.Scalar, b.size)
	fill(folded, reducer.Identity(body.Type).Bits)
	clear(c.values)

	steps, cancelled := 0, false
	var sweep func(axes []*cell)
	sweep = func(axes []*cell) {
		for i := range b.run.size(axes[0].Extent) {
			if steps++; cancelled || steps%1024 == 0 && b.ctx.Err() != nil {
				cancelled = true
				return
			}
			if b.set(axes[0], i); len(axes) > 1 {
				sweep(axes[1:])
				continue
			}
			b.eval(body)
			c.inherit(body)
			if !reducer.CarriesIndex() {
				applyAll(reducer.Op(), wide, folded, folded, body.values)
				continue
			}
			for p, x := range body.values {
				best := folded[p]
				extreme := ir.Apply(reducer.Op(), wide, best, x)
				if ir.Apply(ir.OpEq, wide, best, best) == 1 && ir.Apply(ir.OpEq, wide, extreme, best) == 0 {
					folded[p], c.values[p] = extreme, uint64(i)
				}
			}
		}
	}
	sweep(axes)
	if reducer.CarriesIndex() {
		return
	}
	for p, x := range folded {
		if c.values[p] = x; c.Type.IsFloat() {
			c.values[p] = ir.FloatScalar(c.Type, math.Float64frombits(x))
		}
	}
}

// results evaluates e at every point of the batch.
func (b *batch) results(e *ir.Expr) ([]ir.Scalar, error) {
	c := b.cell(e)
	b.eval(c)
	for _, err := range c.faults {
		if err != nil {
			return nil, err
		}
	}
	return c.values, b.ctx.Err()
}
