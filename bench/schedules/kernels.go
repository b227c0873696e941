//go:build linux

package main

import (
	"github.com/trivet/trivet/ndarray"
	"github.com/trivet/trivet/te"
)

// problem sums a term of a[i, k] and b[k, j] over k.
type problem struct {
	m, n, k    int
	distances  bool // the term is a squared difference, and not a product
	transposed bool // the second operand is b[j, k]
	symbolic   bool // the sizes are known only to be typical
}

// arrangement schedules a problem's result, given its operands.
type arrangement func(s *te.Schedule, a, b *te.Tensor)

// function leaves the schedule to the compiler if arrange is nil.
func (p problem) function(on te.Hardware, arrange arrangement) *te.Func {
	m, n, k := te.Const(p.m), te.Const(p.n), te.Const(p.k)
	typical := map[string]int{}
	if p.symbolic {
		m, n, k = te.Size("m"), te.Size("n"), te.Size("k")
		typical = map[string]int{"m": p.m, "n": p.n, "k": p.k}
	}
	a, b := te.Placeholder("a", ndarray.Float32, m, k), te.Placeholder("b", ndarray.Float32, k, n)
	if p.transposed {
		b = te.Placeholder("b", ndarray.Float32, n, k)
	}
	c := te.Compute("c", te.Shape{m, n}, func(i, j te.Expr) te.Expr {
		return te.Sum(te.Shape{k}, func(r te.Expr) te.Expr {
			x, y := a.At(i, r), b.At(r, j)
			if p.transposed {
				y = b.At(j, r)
			}
			if p.distances {
				return x.Sub(y).Mul(x.Sub(y))
			}
			return x.Mul(y)
		})
	})
	if arrange != nil {
		c = c.Schedule(on, func(s *te.Schedule) { arrange(s, a, b) })
	}
	return te.NewFunc("main", []*te.Tensor{a, b}, c).Typical(typical)
}

// steps are those of docs/kernels.md. bench/tvm_schedules.py has the same, under the same names.
var steps = []struct {
	name    string
	arrange arrangement
}{
	{"naive", func(*te.Schedule, *te.Tensor, *te.Tensor) {}},
	{"vectorized", func(s *te.Schedule, _, _ *te.Tensor) {
		strip, columns := s.Split(s.Axis(1), 64)
		s.Reorder(strip, s.Axis(0), s.ReduceAxis(0), columns)
		s.Vectorize(columns)
	}},
	{"tiled", func(s *te.Schedule, _, _ *te.Tensor) { inRegisters(s) }},
	{"staged", func(s *te.Schedule, _, b *te.Tensor) { s.Stage(b, inRegisters(s)) }},
	{"parallel", inStrips},
}

// inRegisters keeps a tile of 4 by 64 sums, and returns the loop over strips of columns.
func inRegisters(s *te.Schedule) te.Axis {
	tile, rows := s.Split(s.Axis(0), 4)
	strip, columns := s.Split(s.Axis(1), 64)
	s.Reorder(strip, tile, s.ReduceAxis(0), rows, columns)
	s.Unroll(rows)
	s.Vectorize(columns)
	return strip
}

func inStrips(s *te.Schedule, _, b *te.Tensor) {
	strip := inRegisters(s)
	s.Stage(b, strip)
	s.Parallel(strip)
}

// tiling divides a product between a GPU's threads. A block is rows by columns of them, and each has down by across
// squares of sums, a block's width apart, so that neighbouring threads read neighbouring words. A step is depth terms.
type tiling struct{ rows, columns, down, across, depth int }

var tilings = []tiling{{16, 16, 2, 2, 8}, {16, 16, 2, 2, 16}, {16, 16, 2, 2, 32}, {8, 16, 2, 2, 8}, {8, 16, 4, 2, 8}, {16, 16, 2, 4, 8}, {16, 16, 1, 1, 16}}

func (t tiling) arrange(s *te.Schedule, a, b *te.Tensor) {
	const side = 4 // of a square: the float32 in one load
	divide := func(axis te.Axis, threads, squares int, toBlock, toThread te.Binding) (block, thread, square, element te.Axis) {
		rest, element := s.Split(axis, side)
		rest, thread = s.Split(rest, threads)
		block, square = s.Split(rest, squares)
		s.Bind(block, toBlock)
		s.Bind(thread, toThread)
		return block, thread, square, element
	}
	blockY, threadY, down, row := divide(s.Axis(0), t.rows, t.down, te.BlockY, te.ThreadY)
	blockX, threadX, across, column := divide(s.Axis(1), t.columns, t.across, te.BlockX, te.ThreadX)
	step, term := s.Split(s.ReduceAxis(0), t.depth)
	s.Reorder(blockY, blockX, threadY, threadX, step, term, down, row, across, column)
	s.Stage(a, step)
	s.Stage(b, step)
	s.Unroll(term)
	s.Vectorize(column)
}

// openTiling leaves the choice to the tuner.
func openTiling(s *te.Schedule, a, b *te.Tensor) {
	tiling{rows: s.Choose(16, 8), columns: 16, down: s.Choose(2, 4), across: 2, depth: s.Choose(8, 16)}.arrange(s, a, b)
}
