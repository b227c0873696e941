package matmul

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/internal/ir"
)

// matrixAttender multiplies with mma.sync, MFMA, WMMA or cooperative matrices. A lane's run of scores is exactly its
// chunk of the second product's left operand, so only the last of those needs shared memory.
type matrixAttender struct {
	*attending
	slabs [][][]*ir.Expr // the words of the queries, by slab and row
}

func newMatrixAttender(l *attending) matrixAttender {
	m := matrixAttender{attending: l}
	m.slabs = ix.Sequence(l.layout.padded(l.depth)/l.layout.columnGroup(), func(slab int) [][]*ir.Expr {
		return m.slabOf(l.q, ir.Map(l.clamped, func(row *ir.Expr) ir.Bindings { return l.at(l.head, row, ix.Zero) }), slab)
	})
	return m
}

// words packs the nth chunk of a list of halves.
func (m matrixAttender) words(values []*ir.Expr, n int) []*ir.Expr {
	return ir.Map(m.t.Pack(m.types.A, values[n*columnRun:][:columnRun]), m.t.Let)
}

// chunks evaluates count chunks together, and returns the words of each.
func (m matrixAttender) chunks(count int, element func(chunk, i int) *ir.Expr) [][]*ir.Expr {
	elements := ix.Sequence(count*columnRun, func(i int) *ir.Expr { return element(i/columnRun, i%columnRun) })
	values := m.t.Evaluate(elements...)
	return ix.Sequence(count, func(n int) []*ir.Expr { return m.words(values, n) })
}

// slabOf returns what the lane feeds the instructions of a slab of some queries or keys.
func (m matrixAttender) slabOf(factor *ir.Expr, rows []ir.Bindings, slab int) [][]*ir.Expr {
	return m.mma.feed(m.slot, func(slot *ir.Expr) [][]*ir.Expr {
		return m.chunks(len(rows), func(n, i int) *ir.Expr { return m.termOf(factor, rows[n], m.position(slot, slab*columnRun+i)) })
	})
}

func (m matrixAttender) products(first *ir.Expr, count int, existing func(*ir.Expr) *ir.Expr) accumulator {
	lines := m.layout.lines
	products := m.layout.newAccumulator(m.t, m.types.Sum, len(m.rows)*lines, count)
	fed := ix.Sequence(count/lines, func(j int) ir.Bindings { // which are not those that it gets the scores of
		return m.at(m.head, ix.Zero, existing(ir.Add(first, m.layout.columnOf(ix.Plus(m.line, j*lines)))))
	})
	for slab, q := range m.slabs {
		m.mma.multiplySlab(m.t, products, q, m.slabOf(m.k, fed, slab))
	}
	return products
}

// bandInstructions returns how many instructions a lane feeds from neighbouring columns of V, which it loads together.
// Their columns are a band, of which each lane of a line ends with one run.
func (m matrixAttender) bandInstructions() int {
	const most = 4
	return ix.PowerOfTwoDividing(ir.Int(len(m.mixed[0])/m.layout.run), most)
}

func (m matrixAttender) mix(weights [][]*ir.Expr, first *ir.Expr, existing func(*ir.Expr) *ir.Expr) {
	perBand := m.bandInstructions()
	bandWidth := perBand * m.layout.run * m.layout.lanesPerRow
	slot, sum := m.layout.holder(m.line)
	inOrder := ir.MulAdd(slot, m.layout.run, sum)
	for slab := range len(weights[0]) / columnRun {
		p := ir.Map(weights, func(row []*ir.Expr) []*ir.Expr { return m.words(row, slab) })
		keys := ix.Sequence(columnRun, func(i int) ir.Bindings {
			return m.at(m.head, ix.Zero, existing(m.ownKey(first, m.slot, slab*columnRun+i)))
		})
		v := m.chunks(len(m.mixed[0])/m.layout.run, func(j, i int) *ir.Expr {
			band, inBand := j/perBand, j%perBand
			return m.valueAt(keys[i], ir.MulAdd(inOrder, perBand, ir.Int(band*bandWidth+inBand)))
		})
		m.mma.multiplySlab(m.t, m.mixed, m.mma.feedOwn(m.t, m.slot, p), m.mma.feedOwn(m.t, m.slot, v))
	}
}

// inBands undoes the order in which mix feeds V.
func (m matrixAttender) inBands() (sums accumulator, run int) {
	perBand := m.bandInstructions()
	run = perBand * m.layout.run
	return ir.Map(m.mixed, func(row []*ir.Expr) []*ir.Expr {
		return ix.Sequence(len(row), func(i int) *ir.Expr {
			band, instruction, element := i/run, i%perBand, i%run/perBand
			return row[band*run+instruction*m.layout.run+element]
		})
	}), run
}
