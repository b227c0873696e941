package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/schedule"
)

const (
	narrowestTile, widestTile = 32, 256
	maxSplit                  = 64
)

func (c *Contraction) Schedules() (all []schedule.Schedule) {
	var fitting []tiling
	for _, f := range c.feeders {
		for _, m := range []int{16, 32, 64, 128, 256} {
			for _, n := range c.multiplier.limits().tileWidths {
				for _, threads := range []int{64, 128, 256} {
					if g := c.tiling(f.choose(schedule.Schedule{TileM: m, TileN: n, Threads: threads})); g.fits() {
						fitting = append(fitting, g)
					}
				}
			}
		}
	}
	// A block of narrow waves has so many that even its smallest tile may be too large.
	if snug := slices.DeleteFunc(slices.Clone(fitting), tiling.isOversized); len(snug) > 0 {
		fitting = snug
	}
	for _, g := range fitting {
		all = append(all, g.pipelines()...)
	}
	if c.problem.Estimate(c.height) == 1 { // which leaves matrix units nothing to share
		return slices.Concat(simt.CheapestFirst(c.vectorSchedules(), c.Cycles), simt.CheapestFirst(all, c.Cycles))
	}
	return simt.CheapestFirst(append(all, c.vectorSchedules()...), c.Cycles)
}

// fits reports whether a tile divides among the waves, with enough work for each and not too many registers.
func (g tiling) fits() bool {
	words := g.sumWords()
	return words > 0 && words <= g.c.multiplier.limits().sumWords && g.feeder.fits(g)
}

// isOversized reports whether much of a tile would lie outside the result, where a smaller one would do.
func (g tiling) isOversized() bool {
	tooTall := g.s.TileM > groupRows && g.s.TileM/2 >= g.estimate(g.c.height)
	unusedColumns := g.s.TileN - g.estimate(g.c.width)
	return tooTall || unusedColumns >= max(g.s.TileN/3, narrowestTile)
}

// pipelines lists the splits and numbers of stages that suit a tile.
func (g tiling) pipelines() (all []schedule.Schedule) {
	const leastSteps, mostBlocksPerUnit = 2, 2
	byDepth := g.estimate(g.steps()) / leastSteps
	byUnits := mostBlocksPerUnit * g.gpu().Units / max(g.tileCount(), 1)
	for _, g.s.Split = range ix.PowersOfTwo(1, max(min(byDepth, byUnits, maxSplit), 1)) {
		if !g.canSplit() {
			continue
		}
		// A number of stages is worth trying only if one more would leave room for fewer blocks.
		least, most := g.feeder.stageRange(g)
		mostBlocks := 0
		for g.s.Stages = most; g.s.Stages >= least; g.s.Stages-- {
			if blocks := min(g.room(), g.resident()+1); blocks > mostBlocks {
				all, mostBlocks = append(all, g.s), blocks
			}
		}
		all = append(all, g.longTurns()...)
	}
	return all
}

// longTurns lists the schedules that copy several steps at once through registers. They suit a product whose blocks are
// too few to hide each other's waits.
func (g tiling) longTurns() (all []schedule.Schedule) {
	const mostSteps, mostChunks, mostBlocksPerUnit = 4, 16, 4
	if g.gpu().AsyncCopy || g.c.narrow != nil || g.tileCount()*g.s.Split > mostBlocksPerUnit*g.gpu().Units {
		return nil
	}
	g.s.Stages = 1
	for g.s.TileK = 2; g.s.TileK <= min(mostSteps, g.stepsPerBlock(), mostChunks/g.chunksPerThread()); g.s.TileK++ {
		if g.room() > 0 {
			all = append(all, g.s)
		}
	}
	return all
}

func (g tiling) canSplit() bool {
	if g.clustered() { // each block finishes an equal number of every thread's pieces
		return g.sumsPerThread()/halfRun%g.s.Split == 0 && g.feeder.fits(g)
	}
	return g.s.Split == 1 || !g.c.problem.Tensor.Len().HasSize()
}
