package matmul

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// Vulkan does not say which lane holds which element of a cooperative matrix. So operands and sums reach it only through
// shared memory, and the layouts here are of our own choosing. It cannot load swizzled rows either: a chunk of padding
// after each spreads them over the banks.
const paddedRowBytes = rowBytes + simt.ChunkBytes

// cooperative multiplies with cooperative matrices.
type cooperative struct {
	byWaves
	matrix *target.Matrix
}

func newCooperative(gpu *target.GPU, m *target.Matrix) cooperative {
	const lanesPerRow = 4
	lanes := layout{lines: gpu.Wave / lanesPerRow, lanesPerRow: lanesPerRow, slotStride: 1, minRows: m.M, run: columnRun}
	return cooperative{byWaves{lanes: lanes, sumWords: fewSumWords}, m}
}

func (c cooperative) sumsPitch() int { return c.lanes.columnGroup()*simt.WordBytes + simt.ChunkBytes }

func (c cooperative) staging() staging {
	return staging{isPadded: true, waveBytes: c.matrix.M * c.sumsPitch()}
}

// grid returns a wave's matrices of sums.
func (c cooperative) grid(s *share) matrixGrid {
	rows, columns := c.waveTile(s.k.s)
	return matrixGrid{s.k.t, c.matrix, rows / c.matrix.M, columns / c.matrix.N}
}

func (c cooperative) begin(s *share) { c.grid(s).zero() }

func (c cooperative) multiply(s *share, stage *ir.Expr) {
	a, b := ir.MulAdd(s.top, paddedRowBytes, stage), ir.MulAdd(ix.Plus(s.left, s.k.s.TileM), paddedRowBytes, stage)
	c.grid(s).multiply(a, b, paddedRowBytes, rowBytes)
}

func (c cooperative) stepCycles(g tiling) float64 { return c.stepCyclesFrom(g, g.matrixCycles()) }

// settle passes the sums through the stages, which are free by now, a column group of one row of matrices at a time.
func (c cooperative) settle(s *share) {
	t, grid, pitch := s.k.t, c.grid(s), c.sumsPitch()
	perGroup, linesPerMatrix := c.lanes.columnGroup()/c.matrix.N, c.matrix.M/c.lanes.lines
	base := ix.Times(s.k.wave, c.staging().waveBytes)
	own := ir.Add(ir.MulAdd(s.line, pitch, base), ix.Times(s.slot, columnRun*simt.WordBytes))
	t.Do(loop.Barrier, 0)
	for i := range grid.down {
		for group := range grid.across / perGroup {
			for j := range perGroup {
				grid.store(i, group*perGroup+j, ix.Plus(base, j*c.matrix.N*simt.WordBytes), pitch)
			}
			t.Do(loop.WaveBarrier, 0)
			for line := range linesPerMatrix {
				for first := 0; first < columnRun; first += simt.ChunkWords {
					place := ix.Plus(own, line*c.lanes.lines*pitch+first*simt.WordBytes)
					for e, sum := range t.LoadSharedFloats(place, simt.ChunkWords) {
						t.Set(s.sums[i*linesPerMatrix+line][group*columnRun+first+e], sum)
					}
				}
			}
			t.Do(loop.WaveBarrier, 0)
		}
	}
}

// matrixGrid is a wave's cooperative matrices of sums.
type matrixGrid struct {
	t            *simt.Thread
	matrix       *target.Matrix
	down, across int
}

func (g matrixGrid) zero() {
	for number := range g.down * g.across {
		g.t.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: loop.MatrixZero, Pattern: []int{number}})
	}
}

// multiply adds the product of the rows of A and of B that begin at two places, pitch bytes apart and depth bytes long.
func (g matrixGrid) multiply(a, b *ir.Expr, pitch, depth int) {
	m := g.matrix
	for start := 0; start < depth; start += m.K * m.Types.A.Size() {
		for i := range g.down {
			g.t.MoveMatrix(loop.MatrixLoadA, i, ix.Plus(a, i*m.M*pitch+start), pitch)
		}
		for j := range g.across {
			g.t.MoveMatrix(loop.MatrixLoadB, j, ix.Plus(b, j*m.N*pitch+start), pitch)
			for i := range g.down {
				g.t.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: loop.MatrixMultiply, Pattern: []int{i*g.across + j, i, j}})
			}
		}
	}
}

func (g matrixGrid) store(i, j int, place *ir.Expr, pitch int) {
	g.t.MoveMatrix(loop.MatrixStore, i*g.across+j, place, pitch)
}

// slabLayout is the layout in which a cooperative matrix stands in for an instruction with fragments.
func slabLayout(wave int, m *target.Matrix) layout {
	const run = 2
	l := layout{lanesPerRow: 1, slotStride: 1, minRows: m.M, run: run}
	for run*l.lanesPerRow*l.lanesPerRow < wave {
		l.lanesPerRow *= 2
	}
	l.lines = wave / l.lanesPerRow
	return l
}

// exchangeSlab is multiplySlab for a cooperative matrix. Each wave has a part of shared memory to itself, for A and for one
// column group each of B and of the sums.
func (in *instruction) exchangeSlab(t *simt.Thread, sums accumulator, a, b [][]*ir.Expr) {
	l, m := in.layout, in.matrix
	wave, rows, group := l.lines*l.lanesPerRow, len(a)*l.lines, l.columnGroup()
	depth := l.lanesPerRow * simt.ChunkBytes
	pitch, sumsPitch := depth+simt.ChunkBytes, group*simt.WordBytes+2*simt.ChunkBytes
	waveBytes := (rows+group)*pitch + rows*sumsPitch
	t.UseShared(t.Kernel().Block[0] / wave * waveBytes)
	ofA := ix.Times(ix.Over(t.ID, wave), waveBytes)
	ofB, ofSums := ix.Plus(ofA, rows*pitch), ix.Plus(ofA, (rows+group)*pitch)

	line, slot := l.locate(t.Lane())
	put := func(to *ir.Expr, chunks [][]*ir.Expr) {
		for i, words := range chunks {
			t.StoreShared(ir.Add(ir.MulAdd(ix.Plus(line, i*l.lines), pitch, to), ix.Times(slot, simt.ChunkBytes)), words)
		}
	}
	own := ir.Add(ir.MulAdd(line, sumsPitch, ofSums), ix.Times(slot, l.run*simt.WordBytes))
	grid, perGroup := matrixGrid{t, m, rows / m.M, group / m.N}, group/l.lines
	put(ofA, a)
	for first := 0; first < len(b); first += perGroup {
		put(ofB, b[first:first+perGroup])
		t.Do(loop.WaveBarrier, 0)
		grid.zero()
		grid.multiply(ofA, ofB, pitch, depth)
		for i := range grid.down {
			for j := range grid.across {
				grid.store(i, j, ix.Plus(ofSums, i*m.M*sumsPitch+j*m.N*simt.WordBytes), sumsPitch)
			}
		}
		t.Do(loop.WaveBarrier, 0)
		for i, row := range sums {
			for j := range perGroup {
				for e, part := range t.LoadSharedFloats(ix.Plus(own, l.lines*(i*sumsPitch+j*simt.WordBytes)), l.run) {
					sum := row[(first+j)*l.run+e]
					t.Set(sum, ir.Add(sum, part))
				}
			}
		}
	}
}
