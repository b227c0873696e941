package gpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// A wave multiplies matrices in slabs that are four chunks deep. The order of a sum's terms is free, so a lane
// can feed any instruction from one whole chunk of each row. The order of B's rows is free too, and is chosen so
// that each lane ends with runs of neighbouring columns. Operands and results then both move 16 bytes at a time.
const (
	quarters    = 4
	rowChunks   = 2 * quarters // in one step along K
	rowBytes    = rowChunks * chunkBytes
	columnRun   = 8
	columnGroup = quarters * columnRun
)

// multiplier is how a wave multiplies: with a matrix instruction or, if there is none, with plain arithmetic.
type multiplier struct {
	matrix *target.Matrix
	number int // its place in the target's list
	input  ndarray.DType
	wave   int
}

// multiplierFor returns how the product of two types is computed.
func (l *Lowerer) multiplierFor(a, b ndarray.DType) multiplier {
	m := multiplier{input: ir.Arithmetic(a), wave: l.Wave}
	switch {
	case a == b && isHalf(a):
		m.input = a
	case m.input == ndarray.Float32 && isHalf(l.Half):
		m.input = l.Half
	}
	m.number = slices.IndexFunc(l.Matrix, func(x target.Matrix) bool { return x.Input == m.input && (l.TF32 || !x.TF32) })
	if m.number >= 0 {
		m.matrix = &l.Matrix[m.number]
	}
	return m
}

func (m multiplier) sumType() ndarray.DType { return ir.Arithmetic(m.input) }

// chunk returns the operand elements in a chunk.
func (m multiplier) chunk() int { return chunkBytes / m.input.Size() }

// rows returns the height of the smallest tile.
func (m multiplier) rows() int {
	if m.matrix == nil {
		return m.wave / quarters
	}
	return m.matrix.M
}

// run returns how many neighbouring columns of an instruction's result a lane holds.
func (m multiplier) run() int {
	if m.matrix == nil {
		return 1
	}
	return m.matrix.N / quarters
}

// column returns which column of the result is fed by a row of B, as the instructions number them.
func (m multiplier) column(row *ir.Expr) *ir.Expr {
	run := m.run()
	within := ir.MulAdd(mod(over(row, quarters*run), columnRun/run), run, mod(row, run))
	return ir.MulAdd(over(row, columnGroup), columnGroup, ir.MulAdd(mod(over(row, run), quarters), columnRun, within))
}

// row is the inverse of column.
func (m multiplier) row(column *ir.Expr) *ir.Expr {
	run := m.run()
	within := ir.MulAdd(mod(over(column, columnRun), quarters), run, mod(column, run))
	return ir.MulAdd(over(column, columnGroup), columnGroup, ir.MulAdd(over(mod(column, columnRun), run), quarters*run, within))
}

// place returns the first row that a lane holds, and which quarter of the columns or of a slab.
func (m multiplier) place(lane *ir.Expr) (row, quarter *ir.Expr) {
	if m.matrix == nil || m.matrix.C.Lane[0].Column != 0 {
		return over(lane, quarters), mod(lane, quarters)
	}
	return mod(lane, m.wave/quarters), over(lane, m.wave/quarters)
}

// tile is one lane's share of a wave's sums. Its rows are wave/quarters apart. Along each, it holds one run
// from every group of columns.
type tile struct {
	multiplier
	sums [][]*ir.Expr
}

func (t *thread) newTile(m multiplier, rows, columns int) tile {
	return tile{m, sequence(rows/m.rowStep(), func(int) []*ir.Expr {
		return sequence(columns/quarters, func(int) *ir.Expr { return t.mutable(ir.Number(m.sumType(), 0)) })
	})}
}

func (m multiplier) rowStep() int { return m.wave / quarters }

func (s tile) all() []*ir.Expr { return slices.Concat(s.sums...) }

// multiply adds a slab's product to the sums with matrix instructions. a holds the lane's chunk for each of its
// rows, and b the same for each instruction's worth of columns.
func (t *thread) multiply(s tile, a, b [][]*ir.Expr) {
	m := s.matrix
	perWord := wordBytes / m.Input.Size()
	depths := sequence(m.B.Elements()/perWord, func(w int) int { _, k := m.B.At(0, w*perWord); return k })
	for first := 0; first < chunkWords; first += len(depths) {
		for top := 0; top < len(a); top += m.M / s.rowStep() {
			left := sequence(m.A.Elements()/perWord, func(w int) *ir.Expr {
				row, k := m.A.At(0, w*perWord)
				return a[top+row/s.rowStep()][first+slices.Index(depths, k)]
			})
			for j, right := range b {
				sums := s.fragment(top, j)
				t.Emit(&loop.Stmt{
					Op: loop.Call, Intrinsic: loop.MMA, N: s.number, Pattern: []int{len(sums), len(left), len(depths)},
					Args: ir.Map(slices.Concat(sums, left, right[first:first+len(depths)]), t.Eval),
				})
			}
		}
	}
}

// fragment returns the sums of one instruction in the order of its registers.
func (s tile) fragment(top, j int) []*ir.Expr {
	return sequence(s.matrix.C.Elements(), func(e int) *ir.Expr {
		row, column := s.matrix.C.At(0, e)
		return s.sums[top+row/s.rowStep()][j*s.run()+column]
	})
}

// multiplyPlainly adds the product of one chunk of each of the lane's rows and columns.
func (t *thread) multiplyPlainly(s tile, a, b [][]*ir.Expr) {
	elements := func(words []*ir.Expr) []*ir.Expr {
		return sequence(s.chunk(), func(k int) *ir.Expr { return ir.Cast(s.sumType(), t.unpack(s.input, words, k)) })
	}
	rows := ir.Map(a, elements)
	for j, words := range b {
		for k, right := range elements(words) {
			for i, left := range rows {
				t.Set(s.sums[i][j], ir.Add(s.sums[i][j], ir.Mul(left[k], right)))
			}
		}
	}
}
