package matmul

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/gpu/ix"
	"github.com/trivet/trivet/compiler/internal/gpu/simt"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// instruction is one of the target's matrix instructions: mma.sync, MFMA, WMMA or a cooperative matrix.
type instruction struct {
	matrix *target.Matrix
	number int // its place in the target's list
	layout layout
}

// instructionFor returns nil if the GPU has none for the types.
func instructionFor(p simt.Problem, types target.Types) *instruction {
	for i := range p.GPU.Matrix {
		switch m := &p.GPU.Matrix[i]; {
		case m.Types != types || m.TF32 && !p.Precision.TF32 || m.ShortSums && !allowsShortSums(p):
		case m.Cooperative:
			return &instruction{matrix: m, number: i, layout: slabLayout(p.GPU.Wave, m)}
		default:
			return &instruction{matrix: m, number: i, layout: layoutOf(m)}
		}
	}
	return nil
}

// allowsShortSums reports whether a sum may keep about as many bits as a half has.
func allowsShortSums(p simt.Problem) bool {
	asked := simt.IsHalf(p.Tensor.Type) || simt.IsHalf(p.Precision.Half) || p.Precision.TF32
	return asked && !p.Precision.Strict
}

// takesWholeRows reports whether every lane of a line feeds the instruction the chunks of all, and not only its own.
func (in *instruction) takesWholeRows() bool {
	return !in.matrix.Cooperative && in.matrix.A.LanesPerRow() < in.layout.lanesPerRow
}

// feed returns the words that a lane gives the instructions for some rows of a slab. read returns a slot's chunk of each.
func (in *instruction) feed(own *ir.Expr, read func(slot *ir.Expr) [][]*ir.Expr) [][]*ir.Expr {
	if !in.takesWholeRows() {
		return read(own)
	}
	rows := read(ix.Zero)
	for slot := 1; slot < in.layout.lanesPerRow; slot++ {
		for i, words := range read(ir.Int(slot)) {
			rows[i] = slices.Concat(rows[i], words)
		}
	}
	return rows
}

// feedOwn is feed for chunks that only their own lanes have.
func (in *instruction) feedOwn(t *simt.Thread, own *ir.Expr, rows [][]*ir.Expr) [][]*ir.Expr {
	if !in.takesWholeRows() {
		return rows
	}
	return ir.Map(rows, func(words []*ir.Expr) []*ir.Expr { return in.layout.gather(t, own, words) })
}

// multiplySlab adds the product of a slab, which is one chunk deep for each lane of a line. a holds what the lane feeds
// for each of its rows, and b the same for each instruction's worth of columns.
func (in *instruction) multiplySlab(t *simt.Thread, sums accumulator, a, b [][]*ir.Expr) {
	m, lines := in.matrix, in.layout.lines
	if m.Cooperative {
		in.exchangeSlab(t, sums, a, b)
		return
	}
	perWordA, perWordB := simt.WordBytes/m.Types.A.Size(), simt.WordBytes/m.Types.B.Size()
	// A word of A is paired with the word of B that the instruction has at the same depth.
	depths := ix.Sequence(m.B.Elements()/perWordB, func(word int) int {
		_, k := m.B.At(0, word*perWordB)
		return k
	})
	for first := 0; first < len(a[0]); first += len(depths) {
		for top := 0; top < len(a); top += m.M / lines {
			left := ix.Sequence(m.A.Elements()/perWordA, func(word int) *ir.Expr {
				row, k := m.A.At(0, word*perWordA)
				return a[top+row/lines][first+slices.Index(depths, k)]
			})
			for j, words := range b {
				fragment, right := in.fragment(sums, top, j), words[first:first+len(depths)]
				t.Emit(&loop.Stmt{
					Op: loop.Call, Intrinsic: loop.MMA, N: in.number, Pattern: []int{len(fragment), len(left), len(right)},
					Args: ir.Map(slices.Concat(fragment, left, right), t.Eval),
				})
			}
		}
	}
}

// fragment returns the sums of the jth instruction along the lane's rows from top, in the order of its registers.
func (in *instruction) fragment(sums accumulator, top, j int) []*ir.Expr {
	return ix.Sequence(in.matrix.C.Elements(), func(e int) *ir.Expr {
		row, column := in.matrix.C.At(0, e)
		return sums[top+row/in.layout.lines][j*in.layout.run+column/in.layout.sumStride()]
	})
}

// multiplyInGroup starts a wgmma. sums are the lane's two rows, and the operands are A's place or words, then B's place.
func (in *instruction) multiplyInGroup(t *simt.Thread, how loop.GroupProduct, sums accumulator, operands ...*ir.Expr) {
	fragments := ix.Sequence(len(sums[0])/in.layout.run, func(j int) []*ir.Expr { return in.fragment(sums, 0, j) })
	args := append(slices.Concat(fragments...), operands...)
	t.Emit(&loop.Stmt{Op: loop.Call, Intrinsic: loop.WGMMA, N: in.number, Pattern: how.Pattern(), Args: ir.Map(args, t.Eval)})
}
