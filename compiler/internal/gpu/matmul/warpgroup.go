package matmul

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// A warpgroup is four warps, which multiply 64 rows at once. Each lane has sums in two of those rows.
const (
	groupWarps   = 4
	groupThreads = 128
	groupRows    = 64
	laneRows     = 2
)

// warpgroup multiplies with Hopper's wgmma: straight from shared memory, while the threads go on.
type warpgroup struct {
	mma *instruction // the mma.sync whose sums each warp's are laid out as
}

func (w warpgroup) layout() layout { return w.mma.layout }

func (warpgroup) limits() limits {
	return limits{tileWidths: []int{32, 64, 96, 128, 192, 256}, sumWords: manySumWords, cluster: maxCluster}
}

func (warpgroup) feeders(c *Contraction) []feeder {
	threads := threadFeeder{&c.problem.GPU.Costs.Warpgroup.Threads}
	if a := c.tensorMapOfA(); a != nil {
		return []feeder{tmaFeeder{a: a, b: c.tensorMapOfB()}, threads}
	}
	return []feeder{threads}
}

func (warpgroup) waveTile(s schedule.Schedule) (rows, columns int) {
	groups := s.Threads / groupThreads
	if groups == 0 || s.TileM%(groups*groupRows) != 0 {
		return 0, 0
	}
	return s.TileM / (groups * groupWarps), s.TileN
}

func (w warpgroup) waveCorner(s schedule.Schedule, wave *ir.Expr) (top, left *ir.Expr) {
	rows, _ := w.waveTile(s)
	inGroup := ix.Times(ix.Mod(wave, groupWarps), w.mma.layout.minRows)
	return ir.MulAdd(ix.Over(wave, groupWarps), groupWarps*rows, inGroup), ix.Zero
}

func (w warpgroup) rowOffset(i *ir.Expr) *ir.Expr {
	return ir.MulAdd(ix.Over(i, laneRows), groupRows, ix.Times(ix.Mod(i, laneRows), w.mma.layout.lines))
}

func (w warpgroup) multiply(s *share, stage *ir.Expr) {
	k, c, m := s.k, s.k.c, w.mma.matrix
	usedBytes := rowBytes
	oneRunToAStep := len(c.operands.taps) == 0 || k.feeder.tapLength(c).Is(int64(c.stepDepth()))
	if terms := family.Size(c.operands.run); oneRunToAStep && terms.Max < int64(c.stepDepth()) {
		usedBytes = int(terms.Max) * m.Types.A.Size()
	}
	group := ix.Mod(ix.Over(k.wave, groupWarps), k.s.Threads/groupThreads)
	rowsOfGroup := len(s.sums) / laneRows * groupRows
	a, b := ir.MulAdd(group, rowsOfGroup*rowBytes, stage), ix.Plus(stage, k.s.TileM*rowBytes)

	k.t.Do(loop.WGMMAFence, 0)
	for start := 0; start < usedBytes; start += m.K * m.Types.A.Size() {
		for top := 0; top < len(s.sums); top += laneRows {
			how := loop.GroupProduct{Start: start, IsBTransposed: k.sourceOfB() == inPlaceTransposed}
			w.mma.multiplyInGroup(k.t, how, s.sums[top:top+laneRows], ix.Plus(a, top/laneRows*groupRows*rowBytes), b)
		}
	}
	k.t.Do(loop.WGMMACommit, 0)
}

func (warpgroup) staging() staging { return staging{} }

func (warpgroup) begin(*share) {}

func (warpgroup) await(t *simt.Thread, pending int) { t.Do(loop.WGMMAWait, pending) }

func (w warpgroup) multiplyBeside(s *share, stage *ir.Expr, startCopies func()) {
	s.k.t.Do(loop.FenceProxyAsync, 0)
	s.k.t.Do(loop.Barrier, 0)
	w.multiply(s, stage)
	startCopies()
	w.await(s.k.t, 0)
}

func (warpgroup) settle(s *share) {
	for _, sum := range s.sums.all() {
		s.k.t.Do(loop.FenceOperand, 0, sum)
	}
}

func (warpgroup) registers(sumWords int) int { return sumWords + baseRegisters }

// stepCycles is the longer of multiplying and copying, which go on at the same time.
func (warpgroup) stepCycles(g tiling) float64 {
	costs := g.costs().Warpgroup
	multiplying := g.matrixCycles() * g.feeder.overhead().MultiplyFactor

	height, width := g.estimate(g.c.height), g.estimate(g.c.width)
	copying := costs.CopyRowCyclesA*float64(min(g.s.TileM, height)) + costs.CopyRowCyclesB*float64(g.s.TileN)
	if smallerOperand := min(height, width) * g.estimate(g.steps()) * rowBytes; smallerOperand > g.costs().CachedBytes {
		copying *= costs.UncachedFactor
	}
	return max(multiplying, copying)
}

func (warpgroup) sumCycles(g tiling) float64 { return g.costs().Warpgroup.SumCycles }

func (warpgroup) unitLoad(g tiling, evenShare int) (blocks int, crowding float64) {
	if g.resident() == 1 {
		crowding = g.costs().CrowdedLoneShare
	}
	return evenShare, crowding
}

// maxCluster is the most blocks that can reach each other's shared memory.
const maxCluster = 8
