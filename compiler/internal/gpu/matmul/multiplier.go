package matmul

import (
	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// multiplier is how a block multiplies the operands that are in shared memory.
type multiplier interface {
	// layout is how lanes hold the sums once settle has run.
	layout() layout
	limits() limits
	staging() staging
	// feeders lists the ways to copy a contraction's operands for this multiplier, the preferred one first.
	feeders(c *Contraction) []feeder

	// waveTile returns the rows and columns of a block's tile that one wave sums, or zeros if it does not divide.
	waveTile(s schedule.Schedule) (rows, columns int)
	// waveCorner returns where a wave's part begins in the tile, and rowOffset how far below its first row a lane's ith is.
	waveCorner(s schedule.Schedule, wave *ir.Expr) (top, left *ir.Expr)
	rowOffset(i *ir.Expr) *ir.Expr

	// begin clears any sums that the multiplier keeps besides the share's.
	begin(s *share)
	// multiply starts to add the product of the stage at a place in shared memory.
	multiply(s *share, stage *ir.Expr)
	// await waits for all but the given number of the multiplications that were started.
	await(t *simt.Thread, pending int)
	// multiplyBeside is a whole step for a stage that the block's threads have copied: it makes their copies visible,
	// multiplies, and calls startCopies where that hides best.
	multiplyBeside(s *share, stage *ir.Expr, startCopies func())
	// settle makes the sums readable, once every multiplication has ended.
	settle(s *share)

	// registers returns how many a thread needs, given those that hold its sums.
	registers(sumWords int) int
	// stepCycles is the cost of one step of a block, and sumCycles that of a plain epilogue for one sum.
	stepCycles(g tiling) float64
	sumCycles(g tiling) float64
	// unitLoad returns how many blocks the busiest compute unit runs, given an even share of them, and the fraction of
	// their time that is lost if the next kernel starts beside them.
	unitLoad(g tiling, evenShare int) (blocks int, crowding float64)
}

// limits bound the schedules of a multiplier.
type limits struct {
	tileWidths []int
	sumWords   int // registers of sums in a thread
	cluster    int // blocks that can add their parts of a sum through shared memory
}

// staging is how a multiplier uses shared memory. The zero value is swizzled rows, and nothing else.
type staging struct {
	isPadded  bool // rows are paddedRowBytes apart, with their chunks in order
	waveBytes int  // what settle needs for each wave, in place of the stages
}

// baseRegisters is what a thread needs besides its sums and operands.
const baseRegisters = 32

// typesFor returns the types in which a contraction's operands are multiplied and summed.
func typesFor(p simt.Problem, c *family.Contraction) target.Types {
	a, b := c.A.Value().Type, c.B.Value().Type
	input := ir.Arithmetic(c.Sum.Type)
	switch {
	case !c.IsProduct():
	case family.IsByte(a) && family.IsByte(b):
		return target.Types{A: a, B: b, Sum: input}
	case c.A.Float8() != 0 && c.B.Float8() != 0:
		native := target.Types{A: ndarray.Uint8, B: ndarray.Uint8, Sum: input, FormatA: c.A.Float8(), FormatB: c.B.Float8()}
		if instructionFor(p, native) != nil {
			return native
		}
		input = ndarray.BFloat16 // which holds every format exactly, with no subnormal values
	case a == b && simt.IsHalf(a):
		input = a
	case input == ndarray.Float32 && simt.IsHalf(p.Precision.Half):
		input = p.Precision.Half
	}
	return target.Types{A: input, B: input, Sum: ir.Arithmetic(input)}
}

// multiplierFor returns the fastest multiplier that the GPU has for the types.
func multiplierFor(p simt.Problem, types target.Types) multiplier {
	mma := instructionFor(p, types)
	switch {
	case mma == nil:
		return newPlain(p.GPU)
	case mma.matrix.Cooperative:
		return newCooperative(p.GPU, mma.matrix)
	case p.GPU.Hopper && mma.matrix.WGMMA != "":
		return warpgroup{mma}
	}
	return newWaveMatrix(p.GPU, mma)
}
