package matmul

import (
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// Cycles estimates the time of one of the contraction's schedules: the work of the busiest compute unit, and the
// latencies that the blocks resident there wait out together.
func (c *Contraction) Cycles(s schedule.Schedule) float64 {
	if isVectors(s) {
		return c.vectors(s).cycles()
	}
	g := c.tiling(s)
	costs, resident := g.costs(), g.resident()
	blocks := g.tileCount() * s.Split
	onBusiest, crowding := c.multiplier.unitLoad(g, ix.CeilDiv(blocks, g.usableUnits()))
	area := float64(s.TileM * s.TileN)

	mainLoop := float64(g.paddedSteps()) * (c.multiplier.stepCycles(g) + g.decodingCycles())
	epilogue := area / float64(s.Split) * g.epilogueCycles()
	work := float64(onBusiest) * (mainLoop + epilogue)
	waiting := float64(ix.CeilDiv(onBusiest, resident)) * g.latency()
	total := work + waiting + costs.ResidentBlockCycles*float64(resident)

	if s.Split > 1 {
		total += costs.SplitCycles + costs.SplitSumCycles*area
	}
	if s.Split > 1 && !g.clustered() {
		total += costs.SecondKernelCycles + float64(blocks)*area/costs.PartsPerCycle
	}
	total += g.packingCycles()
	total += g.feeder.overhead().StartCycles
	return total + g.overlapCycles(crowding*work)
}

func (g tiling) usableUnits() int {
	units, n := g.gpu().Units, g.costs().UnitsPerIdleUnit
	if g.clustered() && g.s.Split > 2 {
		return units * (n - 1) / n
	}
	return units
}

// matrixCycles is the time of a step on matrix units that never wait.
func (g tiling) matrixCycles() float64 {
	return float64(g.s.TileM*g.s.TileN) / g.costs().StepSumsPerCycle
}

// latency is what one block waits for.
func (g tiling) latency() float64 {
	costs := g.costs()
	inFlight := max(float64(g.s.Stages-1), 1/costs.LoneStageFactor)
	if g.sourceOfB() == fromCodes { // which are fetched only one step ahead
		inFlight = min(inFlight, 1)
	}
	forCopies := float64(g.paddedSteps()/g.stepsPerTurn()) * costs.CopyCycles / inFlight
	return costs.BlockCycles + forCopies + costs.LateWordCycles*float64(g.lateWords())
}

// lateWords returns how many words of the epilogue's inputs a thread has no registers to fetch ahead.
func (g tiling) lateWords() int {
	def, bytes := g.c.def, 0
	for _, load := range ir.Find(ir.OpLoad, def.Body) {
		if load.Uses(def.M...) && load.Uses(def.N...) {
			bytes += load.Type.Size() * g.s.TileM * g.s.TileN / g.s.Threads / g.s.Split
		}
	}
	return max(bytes/simt.WordBytes-max(g.spareRegisters(), 0), 0)
}

// epilogueCycles is for one sum.
func (g tiling) epilogueCycles() float64 {
	const cacheLineBytes = 128
	cycles := g.c.multiplier.sumCycles(g)
	ir.Visit(func(e *ir.Expr) bool {
		if e.Op.IsTranscendental() {
			cycles += g.costs().TranscendentalCycles
		}
		return true
	}, g.c.def.Body)
	width := g.estimate(g.c.width)
	if width > g.s.TileN && width*g.c.problem.Tensor.Type.Size()%cacheLineBytes != 0 {
		cycles += g.costs().SharedLineCycles
	}
	return cycles
}

// decodingCycles is for one step.
func (g tiling) decodingCycles() float64 {
	if g.sourceOfB() != fromCodes {
		return 0
	}
	return g.costs().DecodeCycles * float64(g.s.TileN*g.c.stepDepth())
}

func (g tiling) packingCycles() float64 {
	if g.c.def.B.IsConstant() && g.c.narrow == nil || g.sourceOfB() != fromPacked {
		return 0
	}
	rows := g.estimate(g.c.batches) * g.estimate(g.c.width) * g.estimate(g.steps())
	return g.costs().PackCycles + float64(rows)*rowBytes/g.costs().PackBytesPerCycle
}

// overlapCycles is the effect of Hopper's overlapped launches. With room to spare, the next kernel starts early.
// Its blocks may then end up sharing units while others idle, which costs the given cycles.
func (g tiling) overlapCycles(crowded float64) float64 {
	if !g.gpu().Hopper {
		return 0
	}
	resident := g.resident()
	hasMemory, hasRegisters := g.room() > resident, g.allowance(resident+1) >= g.registers()
	fillsMostUnits := 2*g.tileCount()*g.s.Split > g.gpu().Units
	switch {
	case !hasMemory && fillsMostUnits:
		return g.costs().NoOverlapCycles
	case hasMemory && hasRegisters:
		return crowded
	}
	return 0
}
