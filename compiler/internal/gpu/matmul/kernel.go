package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/internal/ir"
)

// kernel is a tiling's kernel in the making.
type kernel struct {
	tiling
	t      *simt.Thread
	packed *ir.Tensor // nil unless B comes from a packedB
	result simt.Store // what becomes of a sum
	tiles  []*ir.Expr // how many there are along the batch, M and N
	// part is which of Split parts of each sum the block computes: stepCount steps, from firstStep.
	part, firstStep, stepCount *ir.Expr
	wave                       *ir.Expr // the number of the thread's wave
}

func (c *Contraction) Lower(s schedule.Schedule) []*loop.Kernel {
	if isVectors(s) {
		return []*loop.Kernel{c.vectors(s).lower()}
	}
	k := &kernel{tiling: c.tiling(s), result: resultOf(c.def)}
	k.tiles = []*ir.Expr{c.batches, ix.Covering(c.height, s.TileM), ix.Covering(c.width, s.TileN)}
	var before, after []*loop.Kernel
	if k.sourceOfB() == fromPacked && c.narrow != nil {
		k.packed, before = k.expandB()
	} else if k.sourceOfB() == fromPacked {
		k.packed = k.packB()
	}
	blocks := k.feeder.blocks(k.tiling, ix.Times(ir.Product(k.tiles), s.Split))
	k.t = c.problem.Start("contraction", blocks, s.Threads+k.feeder.extraWaves()*k.gpu().Wave)
	k.t.HalfResults = c.problem.KeepsFewBits()
	k.t.Kernel().Resident = k.resident()
	k.t.UseShared(k.sharedBytes())
	k.wave = ix.Over(k.t.ID, k.gpu().Wave)
	k.divideSteps()

	if k.clustered() {
		k.t.Kernel().Cluster = s.Split
		k.t.Do(loop.ClusterArrive, 0)
	} else if s.Split > 1 {
		after = k.sumInMemory()
	}
	k.feeder.mainLoop(k)
	return slices.Concat(before, []*loop.Kernel{k.t.Kernel()}, after)
}

func resultOf(def *family.Contraction) simt.Store {
	return simt.Store{To: def.Tensor, Offset: def.Address(), Value: def.Body, Guard: ix.Always}
}

// divideSteps gives the block its part of each sum.
func (k *kernel) divideSteps() {
	steps, split := k.steps(), k.s.Split
	k.part = ix.Mod(k.t.Block, split)
	if ix.IsMultiple(steps, split) {
		k.stepCount = ix.Over(steps, split)
		k.firstStep = ir.Mul(k.part, k.stepCount)
		return
	}
	startOf := func(part *ir.Expr) *ir.Expr { return ix.Over(ir.Mul(part, steps), split) }
	k.firstStep = k.t.LetIndex(startOf(k.part), ix.Plus(steps, 1))
	k.stepCount = k.t.LetIndex(ir.Sub(startOf(ix.Plus(k.part, 1)), k.firstStep), ix.Plus(ix.Covering(steps, split), 1))
}

// sumInMemory makes the kernel store its parts of the sums, and returns the one that adds them up.
func (k *kernel) sumInMemory() []*loop.Kernel {
	c, def := k.c, k.c.def
	axes := slices.Concat(def.Batch, def.M, def.N)
	position, points := family.RowMajor(axes), family.Size(axes)
	parts := loop.Buffer(c.problem.Tensor.Name, c.types.Sum, ir.Int(k.s.Split), points)

	part := ir.NewAxis("k", ir.Int(k.s.Split))
	total := ir.Reduce(ir.Sum, ir.Load(parts, part, position), part)
	whole := k.result
	whole.Value = ir.Substitute(whole.Value, ir.Bindings{def.Sum: ir.Cast(def.Sum.Type, total)})

	offset := ir.Add(ir.Mul(k.part, points), position)
	k.result = simt.Store{To: parts, Offset: offset, Value: ir.Cast(c.types.Sum, def.Sum), Guard: ix.Always}
	return c.lowerer.lowerMap(c.problem, axes, whole)
}

// tileOrigin is where a tile is.
type tileOrigin struct{ batch, row, column *ir.Expr }

// originOf numbers tiles so that those in progress share the larger operand, which then leaves memory only once.
func (k *kernel) originOf(n *ir.Expr) tileOrigin {
	order := []int{0, 1, 2}
	if k.estimate(k.c.width) > k.estimate(k.c.height) {
		order = []int{0, 2, 1}
	}
	number := k.t.InTurn(n, ir.Product(k.tiles))
	index := k.t.LetIndices(ir.Permute(ir.Unflatten(number, ir.Permute(k.tiles, order)), order), k.tiles)
	return tileOrigin{batch: index[0], row: ix.Times(index[1], k.s.TileM), column: ix.Times(index[2], k.s.TileN)}
}

// stage returns the place in shared memory of the nth step that the block takes.
func (k *kernel) stage(n *ir.Expr) *ir.Expr {
	return ix.Times(ix.Mod(n, k.heldSteps()), k.stageBytes())
}
