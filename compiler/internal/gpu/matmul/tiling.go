package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// tiling is a contraction under one schedule: the sizes that its cost and its kernel both follow from.
type tiling struct {
	c      *Contraction
	s      schedule.Schedule
	feeder feeder
}

func (c *Contraction) tiling(s schedule.Schedule) tiling {
	at := slices.IndexFunc(c.feeders, func(f feeder) bool { return f.choose(s) == s })
	return tiling{c: c, s: s, feeder: c.feeders[at]}
}

func (g tiling) gpu() *target.GPU           { return g.c.problem.GPU }
func (g tiling) costs() *target.GPUCosts    { return &g.c.problem.GPU.Costs }
func (g tiling) estimate(size *ir.Expr) int { return g.c.problem.Estimate(size) }
func (g tiling) sourceOfB() source          { return g.feeder.sourceOfB(g) }

// steps returns how many a whole sum takes.
func (g tiling) steps() *ir.Expr {
	positions := ir.Mul(family.Size(g.c.operands.taps), g.feeder.tapLength(g.c))
	return ix.Covering(positions, g.c.stepDepth())
}

func (g tiling) stepsPerBlock() int { return ix.CeilDiv(g.estimate(g.steps()), g.s.Split) }

// stepsPerTurn returns how many are copied together, and so wait for memory once.
func (g tiling) stepsPerTurn() int { return max(g.s.TileK, 1) }

// paddedSteps returns those of a block, with the steps of zeros that end its last turn.
func (g tiling) paddedSteps() int {
	return ix.CeilDiv(g.stepsPerBlock(), g.stepsPerTurn()) * g.stepsPerTurn()
}

// heldSteps returns how many shared memory has room for.
func (g tiling) heldSteps() int { return g.s.Stages * g.stepsPerTurn() }

// term returns the axes of the sum at one of its positions, and whether there is a term there.
func (g tiling) term(k *ir.Expr) (point ir.Bindings, exists *ir.Expr) {
	taps, run := g.c.operands.taps, g.c.operands.run
	if len(taps) == 0 {
		return family.Merged(run, k), ir.Lt(k, family.Size(run))
	}
	length := g.feeder.tapLength(g.c)
	tap, along := ir.FloorDiv(k, length), ir.Mod(k, length)
	inTaps, inRun := ir.Lt(k, ir.Mul(family.Size(taps), length)), ir.Lt(along, family.Size(run))
	return ix.Joined(family.Merged(taps, tap), family.Merged(run, along)), ir.And(inTaps, inRun)
}

func (g tiling) tileCount() int {
	down, across := ix.CeilDiv(g.estimate(g.c.height), g.s.TileM), ix.CeilDiv(g.estimate(g.c.width), g.s.TileN)
	return g.estimate(g.c.batches) * down * across
}

// clustered reports whether the blocks that share a sum add their parts through shared memory.
func (g tiling) clustered() bool {
	return g.s.Split > 1 && g.s.Split <= g.c.multiplier.limits().cluster
}

// stageBytes returns the shared memory of one step: the rows of A, then those of B.
func (g tiling) stageBytes() int {
	if g.isPadded() {
		return (g.s.TileM + g.s.TileN) * paddedRowBytes
	}
	return (g.s.TileM + g.s.TileN) * rowBytes
}

func (g tiling) isPadded() bool { return g.c.multiplier.staging().isPadded }

// placeOf returns the offset in bytes of a chunk of a row, within a stage.
func (g tiling) placeOf(chunk, row *ir.Expr) *ir.Expr {
	if g.isPadded() {
		return ir.MulAdd(row, paddedRowBytes, ix.Times(chunk, simt.ChunkBytes))
	}
	return chunkPlace(chunk, row)
}

// packedPlace is placeOf for the nth chunk of a step of packed B, which is swizzled already.
func (g tiling) packedPlace(n *ir.Expr) *ir.Expr {
	if row := ix.Over(n, rowChunks); g.isPadded() {
		return g.placeOf(swizzled(ix.Mod(n, rowChunks), row), ix.Plus(row, g.s.TileM))
	}
	return ir.MulAdd(n, simt.ChunkBytes, ir.Int(g.s.TileM*rowBytes))
}

// sharedBytes returns the shared memory of a block: the stages, then the parts of a cluster's sums, then the feeder's.
func (g tiling) sharedBytes() int {
	bytes := max(g.heldSteps()*g.stageBytes(), g.s.Threads/g.gpu().Wave*g.c.multiplier.staging().waveBytes)
	if g.clustered() {
		bytes += g.s.TileM * g.s.TileN * simt.WordBytes
	}
	return bytes + g.feeder.extraSharedBytes(g.s)
}

// room returns how many blocks have room in a compute unit's shared memory.
func (g tiling) room() int { return g.gpu().Room(g.sharedBytes()) }

// A compute unit is four SIMDs. Each has its own registers, and a wave lives in one.
const (
	unitSIMDs          = 4
	registerGrain      = 8 // a thread gets a multiple of this
	maxThreadRegisters = 255
	maxResident        = 6
)

// wholeGrains rounds registers down to a number that a thread can get.
func wholeGrains(registers int) int { return registers / registerGrain * registerGrain }

func (g tiling) sumsPerThread() int {
	rows, columns := g.c.multiplier.waveTile(g.s)
	return rows * columns / g.gpu().Wave
}

func (g tiling) sumWords() int { return g.sumsPerThread() * g.c.types.Sum.Size() / simt.WordBytes }

// registers returns how many a thread needs at least.
func (g tiling) registers() int {
	feed := g.feeder.overhead()
	forAddresses := feed.ChunkRegisters * g.s.TileM * rowChunks / g.s.Threads
	forLaterSteps := (g.stepsPerTurn() - 1) * g.chunksPerThread() * simt.ChunkWords
	return g.c.multiplier.registers(g.sumWords()) + feed.Registers + forAddresses + forLaterSteps + g.decodingRegisters()
}

// chunksPerThread returns how many each copies of a step.
func (g tiling) chunksPerThread() int {
	return ix.CeilDiv((g.s.TileM+g.s.TileN)*rowChunks, g.s.Threads)
}

// allowance returns the registers that a thread may have when the given number of blocks share a compute unit.
func (g tiling) allowance(blocks int) int {
	waves := g.s.Threads/g.gpu().Wave + g.feeder.extraWaves()
	each := g.gpu().Registers / ix.CeilDiv(waves*blocks, unitSIMDs)
	return min(wholeGrains(each), maxThreadRegisters)
}

// resident returns how many blocks are to share a compute unit.
func (g tiling) resident() int {
	evenShare := ix.CeilDiv(g.tileCount()*g.s.Split, g.gpu().Units)
	blocks := min(g.room(), evenShare, maxResident)
	for blocks > 1 && g.allowance(blocks) < g.registers() {
		blocks--
	}
	return max(blocks, 1)
}

// spareRegisters returns how many may hold the epilogue's inputs during the main loop.
func (g tiling) spareRegisters() int {
	const margin, most = 8, 48
	return min(g.allowance(g.resident())-g.registers()-margin, most)
}
