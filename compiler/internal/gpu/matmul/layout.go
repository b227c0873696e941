package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// The order of a sum's terms is free, so a lane can feed any instruction from one whole chunk of each row. The order
// of B's rows is free too, and is chosen so that each lane ends with runs of neighbouring columns. Operands and results
// then both move 16 bytes at a time.
const (
	rowChunks = 8 // in one step along K
	rowBytes  = rowChunks * simt.ChunkBytes
	columnRun = 8 // neighbouring sums that one lane ends with
)

// swizzled returns where a chunk of a row is stored. No two of eight rows keep the same chunk in the same banks.
func swizzled(chunk, row *ir.Expr) *ir.Expr {
	return ir.Binary(ir.OpXor, chunk, ix.Mod(row, rowChunks))
}

// chunkPlace returns the offset in bytes of a chunk of a row, within a swizzled stage.
func chunkPlace(chunk, row *ir.Expr) *ir.Expr {
	return ir.MulAdd(row, rowBytes, ix.Times(swizzled(chunk, row), simt.ChunkBytes))
}

// layout says how the lanes of a wave share its sums. A lane is on a line, which gives its first row, and has a slot
// among the lanes of that line, which gives its columns and the chunks that it reads.
type layout struct {
	lines, lanesPerRow int
	// slotStride is how far apart the numbers of a line's lanes are: 1, or lines.
	slotStride int
	minRows    int // the height of the smallest tile
	run        int // columns that a lane holds of one instruction's result
	// alternates says that the lanes of a line take those columns in turn. Otherwise a lane's are neighbours.
	alternates bool
}

// layoutOf reads the layout from an instruction's fragment of sums.
func layoutOf(m *target.Matrix) layout {
	l := layout{lanesPerRow: m.C.LanesPerRow(), slotStride: 1, minRows: m.M}
	l.lines, l.run = m.C.Lanes()/l.lanesPerRow, m.N/l.lanesPerRow
	if m.C.Lane[0].Column == 0 {
		l.slotStride = l.lines
	}
	l.alternates = m.C.Element[0].Column > 1
	return l
}

// sumStride returns how many columns of an instruction's result lie from one of a lane's sums to the next.
func (l layout) sumStride() int {
	if l.alternates {
		return l.lanesPerRow
	}
	return 1
}

// holder returns which slot has a column of an instruction's result, and which of its sums that is.
func (l layout) holder(column *ir.Expr) (slot, sum *ir.Expr) {
	if l.alternates {
		return ix.Mod(column, l.lanesPerRow), ix.Mod(ix.Over(column, l.lanesPerRow), l.run)
	}
	return ix.Mod(ix.Over(column, l.run), l.lanesPerRow), ix.Mod(column, l.run)
}

// held is the inverse of holder.
func (l layout) held(slot, sum *ir.Expr) *ir.Expr {
	if l.alternates {
		return ir.MulAdd(sum, l.lanesPerRow, slot)
	}
	return ir.MulAdd(slot, l.run, sum)
}

// columnGroup returns the columns in which each lane of a line has one run.
func (l layout) columnGroup() int { return l.lanesPerRow * columnRun }

// locate returns a lane's line and slot.
func (l layout) locate(lane *ir.Expr) (line, slot *ir.Expr) {
	if l.slotStride == 1 {
		return ix.Over(lane, l.lanesPerRow), ix.Mod(lane, l.lanesPerRow)
	}
	return ix.Mod(lane, l.lines), ix.Over(lane, l.lines)
}

// columnOf returns which column of the result is fed by a row of B, as the instructions number them.
func (l layout) columnOf(row *ir.Expr) *ir.Expr {
	group := ix.Over(row, l.columnGroup())
	instruction := ix.Mod(ix.Over(row, l.lanesPerRow*l.run), columnRun/l.run)
	slot, sum := l.holder(row)
	inRun := ir.MulAdd(instruction, l.run, sum)
	return ir.MulAdd(group, l.columnGroup(), ir.MulAdd(slot, columnRun, inRun))
}

// rowOf is the inverse of columnOf.
func (l layout) rowOf(column *ir.Expr) *ir.Expr {
	group := ix.Over(column, l.columnGroup())
	slot := ix.Mod(ix.Over(column, columnRun), l.lanesPerRow)
	instruction := ix.Over(ix.Mod(column, columnRun), l.run)
	inInstruction := l.held(slot, ix.Mod(column, l.run))
	return ir.MulAdd(group, l.columnGroup(), ir.MulAdd(instruction, l.lanesPerRow*l.run, inInstruction))
}

// accumulator is the variables that hold one lane's sums, by row. Along each, it has one run from every column group.
type accumulator [][]*ir.Expr

// newAccumulator declares a lane's part of a wave's rows and columns.
func (l layout) newAccumulator(t *simt.Thread, sum ndarray.DType, rows, columns int) accumulator {
	return ix.Sequence(rows/l.lines, func(int) []*ir.Expr {
		return ix.Sequence(columns/l.lanesPerRow, func(int) *ir.Expr { return t.Mutable(ir.Number(sum, 0)) })
	})
}

func (a accumulator) all() []*ir.Expr { return slices.Concat(a...) }
