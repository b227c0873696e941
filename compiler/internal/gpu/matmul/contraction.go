// Package matmul lowers contractions and attention for GPUs.
//
// A block computes TileM by TileN sums. At each step a feeder brings rowBytes of each row of both operands into a stage
// of shared memory, and a multiplier adds their product to sums in registers, where the epilogue is then applied.
// docs/gpu-backend.md has the picture.
package matmul

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// MapFunc lowers a store, at each point of its axes, to kernels that compute each element in one thread.
type MapFunc func(p simt.Problem, axes []*ir.Expr, result simt.Store) []*loop.Kernel

// Lowerer finds the methods of one function's contractions, and of the operands that they pack at run time.
type Lowerer struct {
	lowerMap MapFunc
	startRow RowFunc
	readers  map[*ir.Tensor][]*ir.Tensor
	packed   map[*ir.Tensor]packedB
}

// NewLowerer takes the readers of each tensor, and what computes the maps and rows that go with some contractions.
func NewLowerer(readers map[*ir.Tensor][]*ir.Tensor, lowerMap MapFunc, startRow RowFunc) *Lowerer {
	return &Lowerer{lowerMap: lowerMap, startRow: startRow, readers: readers, packed: map[*ir.Tensor]packedB{}}
}

// Contraction is the method of an implicit matrix product.
type Contraction struct {
	lowerer *Lowerer
	problem simt.Problem
	def     *family.Contraction
	// The sizes along the batch, M and N.
	batches, height, width *ir.Expr

	types      target.Types
	operands   operands
	multiplier multiplier
	feeders    []feeder
	packs      *packs
	narrow     *narrowB // nil unless B is stored in fewer bits than it is multiplied in
	fused      *fusion  // nil until it is asked for
}

// Contraction returns nil if the tensor is none, or is a window with a few results for each channel.
func (l *Lowerer) Contraction(p simt.Problem) *Contraction {
	const longestWindow = 64
	def := asContraction(p.Tensor)
	if def == nil || p.Estimate(family.Size(def.N)) < columnRun && p.Estimate(family.Size(def.K)) <= longestWindow {
		return nil
	}
	types := typesFor(p, def)
	if types.FormatA != 0 { // the instruction decodes them
		def.A.Decoded, def.B.Decoded = nil, nil
	}
	c := &Contraction{
		lowerer: l, problem: p, def: def,
		batches: family.Size(def.Batch), height: family.Size(def.M), width: family.Size(def.N),
		types: types,
	}
	var ok bool
	if c.operands, ok = inPlace(def.A, def.B, def.K, types.A); !ok {
		c.operands = copied(def, types.A, types.Sum.IsInt() || types.A.Size() < simt.WordBytes && !p.Precision.Strict)
	}
	c.narrow = c.newNarrowB()
	c.packs = c.newPacks()
	if c.multiplier = multiplierFor(p, c.types); !def.IsProduct() {
		c.multiplier = newPlain(p.GPU)
	}
	c.feeders = c.multiplier.feeders(c)
	return c
}

// asContraction chooses which operand is B where neither is a constant. It is not one that a window slides over, since
// packing would copy that once for each tap.
func asContraction(t *ir.Tensor) *family.Contraction {
	c := family.AsTiled(t)
	if c == nil {
		return nil
	}
	if c.B.IsConstant() {
		return c
	}
	swapped := c.Swapped()
	slides, swappedSlides := len(slidesOf(c)), len(slidesOf(swapped))
	// Results that must be stored one by one fill more of each cache line when neighbouring lanes hold them.
	row := ix.Last(c.N).Extent
	oneByOne := !row.HasSize() && !ix.IsMultiple(row, 2) && family.Size(c.M).Min >= narrowestTile
	switch {
	case swappedSlides > slides && len(c.M) == 0: // one filter for each image, which is a window
		return nil
	case swappedSlides > slides, swappedSlides == slides && oneByOne:
		return swapped
	}
	return c
}

// Resized returns the contraction for the typical sizes of another function. The two share the copies of their operands.
func (c *Contraction) Resized(fn *ir.Func) *Contraction {
	other := *c
	other.problem.Func, other.fused = fn, nil
	return &other
}

// chunkDepth and stepDepth return the terms of a sum in a chunk and in a step.
func (c *Contraction) chunkDepth() int { return simt.ChunkBytes / c.types.A.Size() }
func (c *Contraction) stepDepth() int  { return rowChunks * c.chunkDepth() }

// rowAt binds the axes of the batch and of M.
func (c *Contraction) rowAt(batch, row *ir.Expr) ir.Bindings {
	return ix.Joined(family.Merged(c.def.Batch, batch), family.Merged(c.def.M, row))
}
