package matmul

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// byWaves is the common part of the multipliers in which each wave reads its operands into registers, and has its
// product as soon as it has asked for it.
type byWaves struct {
	lanes    layout
	sumWords int
}

// How many registers a thread may spend on sums. It is many where operands are copied without passing through registers.
const fewSumWords, manySumWords = 64, 128

func (w byWaves) layout() layout { return w.lanes }

func (w byWaves) limits() limits {
	return limits{tileWidths: []int{32, 64, 128, 256}, sumWords: w.sumWords, cluster: 1}
}

// feeders adds no cost to the threads' copies: the waves' own costs were measured with them.
func (byWaves) feeders(*Contraction) []feeder { return []feeder{threadFeeder{noOverhead}} }

// waveTile chooses the part that is nearest to a square, since that reads the least for each product.
func (w byWaves) waveTile(s schedule.Schedule) (rows, columns int) {
	waves, group := s.Threads/(w.lanes.lines*w.lanes.lanesPerRow), w.lanes.columnGroup()
	for _, across := range ix.PowersOfTwo(1, min(waves, s.TileN/group)) {
		height, width := s.TileM*across/waves, s.TileN/across
		divides := height > 0 && height%w.lanes.minRows == 0 && width%group == 0
		if divides && (rows == 0 || height+width < rows+columns) {
			rows, columns = height, width
		}
	}
	return rows, columns
}

func (w byWaves) waveCorner(s schedule.Schedule, wave *ir.Expr) (top, left *ir.Expr) {
	rows, columns := w.waveTile(s)
	across := s.TileN / columns
	return ix.Times(ix.Over(wave, across), rows), ix.Times(ix.Mod(wave, across), columns)
}

func (w byWaves) rowOffset(i *ir.Expr) *ir.Expr { return ix.Times(i, w.lanes.lines) }

func (byWaves) staging() staging { return staging{} }

func (byWaves) begin(*share) {}

func (byWaves) await(*simt.Thread, int) {}

func (byWaves) settle(*share) {}

func (byWaves) multiplyBeside(s *share, stage *ir.Expr, startCopies func()) {
	s.k.t.Do(loop.Barrier, 0)
	startCopies()
	s.multiply(stage)
}

// readA returns the words of one chunk of each of the lane's rows.
func (w byWaves) readA(s *share, stage, chunk *ir.Expr) [][]*ir.Expr {
	return ix.Sequence(len(s.sums), func(i int) []*ir.Expr {
		row := ix.Plus(ir.Add(s.top, s.line), i*w.lanes.lines)
		return s.k.t.LoadShared(ir.Add(stage, chunkPlace(chunk, row)), simt.ChunkWords)
	})
}

// readB returns the words of one chunk of the wave's rows of B, from first and the given distance apart.
func (w byWaves) readB(s *share, stage, chunk, first *ir.Expr, apart int) [][]*ir.Expr {
	columns := len(s.sums[0]) * w.lanes.lanesPerRow
	return ix.Sequence(columns/apart, func(j int) []*ir.Expr {
		row := ix.Plus(ir.Add(s.left, first), s.k.s.TileM+j*apart)
		return s.k.t.LoadShared(ir.Add(stage, chunkPlace(chunk, row)), simt.ChunkWords)
	})
}

// registers allows as many again for operands and their addresses.
func (byWaves) registers(sumWords int) int { return 2 * (sumWords + baseRegisters) }

// stepCyclesFrom returns the cost of a step whose arithmetic alone takes the given cycles. Copying comes on top.
func (w byWaves) stepCyclesFrom(g tiling, nominal float64) float64 {
	costs := g.costs().Wave
	// Each SIMD of a unit runs whole waves, and is not kept busy by one alone.
	waves := g.resident() * g.s.Threads / g.gpu().Wave
	onBusiest := float64(ix.CeilDiv(waves, unitSIMDs)) + costs.IdleWaves
	imbalance := onBusiest * unitSIMDs / float64(waves)

	rows, columns := w.waveTile(g.s)
	withReads := costs.MultiplyShare + costs.ReadLines/float64(rows) + costs.ReadLines/float64(columns)
	copying := costs.CopyRowCycles * float64(g.s.TileM+g.s.TileN)
	return nominal*imbalance*withReads + copying
}

func (byWaves) sumCycles(g tiling) float64 {
	if g.resident() == 1 {
		return g.costs().Wave.LoneSumCycles
	}
	return g.costs().Wave.SumCycles
}

// unitLoad counts whole rounds: blocks that start together end together, and their unit then takes as many again.
func (byWaves) unitLoad(g tiling, evenShare int) (blocks int, crowding float64) {
	resident := g.resident()
	rounds := ix.CeilDiv(evenShare, resident)
	switch {
	case rounds <= 1:
		crowding = g.costs().CrowdedShare
	case resident == 1:
		crowding = g.costs().CrowdedLoneShare
	}
	return rounds * resident, crowding
}

// plain multiplies with scalar arithmetic, in any type.
type plain struct{ byWaves }

func newPlain(gpu *target.GPU) plain {
	const lanesPerRow = 4 // a free choice, which keeps a lane's sums near a square
	lines := gpu.Wave / lanesPerRow
	lanes := layout{lines: lines, lanesPerRow: lanesPerRow, slotStride: 1, minRows: lines, run: 1}
	return plain{byWaves{lanes: lanes, sumWords: fewSumWords}}
}

func (p plain) multiply(s *share, stage *ir.Expr) {
	t, c, types, unroll := s.k.t, s.k.c, s.k.c.types, 2
	products := s.k.estimate(c.problem.Tensor.Len()) * s.k.estimate(family.Size(c.def.K))
	if products < s.k.costs().RolledProducts*s.k.gpu().Units {
		unroll = 1
	}
	terms := func(stored ndarray.DType, words []*ir.Expr) []*ir.Expr {
		return ix.Sequence(s.k.c.chunkDepth(), func(k int) *ir.Expr { return ir.Cast(types.Sum, t.Unpack(stored, words, k)) })
	}
	t.Range(ix.Zero, ir.Int(rowChunks), ir.Int(rowChunks), unroll, func(chunk *ir.Expr) {
		a := p.readA(s, stage, chunk)
		b := p.readB(s, stage, chunk, s.slot, p.lanes.lanesPerRow)
		if s.k.hasDots() {
			addDots(s, a, b)
			return
		}
		rows := ir.Map(a, func(words []*ir.Expr) []*ir.Expr { return terms(types.A, words) })
		for j, words := range b {
			for k, right := range terms(types.B, words) {
				for i, left := range rows {
					t.Set(s.sums[i][j], ir.Add(s.sums[i][j], c.def.Term(left[k], right)))
				}
			}
		}
	})
}

// hasDots reports whether plain arithmetic multiplies a word of bytes at a time.
func (g tiling) hasDots() bool { return g.gpu().ByteArithmetic && family.IsByte(g.c.types.A) }

func addDots(s *share, a, b [][]*ir.Expr) {
	t, isSigned := s.k.t, map[ndarray.DType]int{ndarray.Int8: 1}
	signs := isSigned[s.k.c.types.A] | isSigned[s.k.c.types.B]<<1
	for word := range simt.ChunkWords {
		for j, right := range b {
			for i, left := range a {
				t.Set(s.sums[i][j], t.Call(loop.Dot4, ndarray.Int32, signs, left[word], right[word], s.sums[i][j]))
			}
		}
	}
}

func (p plain) stepCycles(g tiling) float64 {
	slowdown := float64(g.c.stepDepth()) / g.costs().PlainTermsPerStep
	if g.hasDots() {
		slowdown /= simt.WordBytes
	}
	return p.stepCyclesFrom(g, g.matrixCycles()*slowdown)
}

// waveMatrix multiplies with mma.sync, MFMA or WMMA.
type waveMatrix struct {
	byWaves
	mma *instruction
}

func newWaveMatrix(gpu *target.GPU, mma *instruction) waveMatrix {
	m := waveMatrix{byWaves{lanes: mma.layout, sumWords: fewSumWords}, mma}
	if gpu.AsyncCopy {
		m.sumWords = manySumWords
	}
	return m
}

func (m waveMatrix) multiply(s *share, stage *ir.Expr) {
	slabs := rowChunks / m.lanes.lanesPerRow
	for slab := range slabs {
		// A line's lanes take chunks that are apart, so that those of two neighbouring rows fall in different banks.
		chunkOf := func(slot *ir.Expr) *ir.Expr { return ir.MulAdd(slot, slabs, ir.Int(slab)) }
		a := m.mma.feed(s.slot, func(slot *ir.Expr) [][]*ir.Expr { return m.readA(s, stage, chunkOf(slot)) })
		b := m.mma.feed(s.slot, func(slot *ir.Expr) [][]*ir.Expr { return m.readB(s, stage, chunkOf(slot), s.line, m.mma.matrix.N) })
		m.mma.multiplySlab(s.k.t, s.sums, a, b)
	}
}

func (m waveMatrix) stepCycles(g tiling) float64 {
	matrix := m.mma.matrix
	if matrix.Cycles == 0 {
		return m.stepCyclesFrom(g, g.matrixCycles())
	}
	instructions := g.s.TileM * g.s.TileN * g.c.stepDepth() / (matrix.M * matrix.N * matrix.K)
	return m.stepCyclesFrom(g, float64(instructions*matrix.Cycles)/unitSIMDs)
}
