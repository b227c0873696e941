package cpu

import (
	"math/bits"
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
)

// AMX has eight tile registers of 16 rows by 16 words. Four hold a square of sums, two its rows of A and two its
// panels of B.
const (
	tileSide   = 16
	squareSide = 2 * tileSide

	firstSumTile, firstATile, firstBTile = 0, 4, 6
)

// fillsTiles reports whether tile instructions suit c better than vectors do. In bfloat16 they do for a single row too,
// whose time is that of reading B.
func (l *Lowerer) fillsTiles(c *family.Contraction, dot *target.Dot) bool {
	const fewestRows, fewestByteWords, fewestHalfWords = 8, 12, 8
	fewestWords := fewestByteWords
	if dot.Sum.IsFloat() {
		fewestWords = fewestHalfWords
	}
	depth, rows := family.Size(c.K), family.Size(c.M)
	return !depth.HasSize() && depth.Min >= int64(fewestWords*dot.Depth) && !c.StoresTransposed() &&
		(rows.HasSize() || rows.Min >= fewestRows || dot.Sum.IsFloat()) && family.Size(c.N).Max >= tileSide
}

// sparePanels returns how many panels of zeros must follow B, so that the last tile of the last panel can be loaded whole.
// The terms past a panel's end meet zeros in A.
func sparePanels(words *ir.Expr) int {
	if n, fixed := words.Int(); fixed && n > tileSide && n%tileSide != 0 {
		return 1
	}
	return 0
}

// isOnTiles reports whether a schedule is for AMX. Its TileN is then the columns of a task, and TaskM its squares of rows.
func isOnTiles(s schedule.Schedule) bool { return s.TileM == squareSide }

// fewestColumns is a task's least width. Each gathers its rows again, which takes about as long as 24 columns do.
const fewestColumns = 64

// tileSchedules lists ways to divide the product among tasks, the best guess first.
func (p *product) tileSchedules() (list []schedule.Schedule) {
	const mostColumns, columnsPerRow = 512, 4
	rows := p.newTileRows()
	m, n := p.lowerer.typical(rows.count), p.lowerer.typical(p.n)
	if p.m.HasSize() {
		m = max(m, ir.DefaultTypical)
	}
	squares := ceilDiv(m, squareSide)
	height := evenShare(squares, max(rows.blockBytes(n)/(squareSide*rows.rowBytes()), 1))
	columns := min(max(columnsPerRow*m, fewestColumns), mostColumns)
	strips := evenShare(ceilDiv(n, squareSide), columns/squareSide)
	whole := schedule.Schedule{TaskM: height, TileN: strips * squareSide}
	best := rows.shared(whole, squares, n)
	height, width := best.TaskM, best.TileN
	for _, s := range []schedule.Schedule{
		best, whole, {TaskM: ceilDiv(height, 2), TileN: width}, {TaskM: min(2*height, squares), TileN: width},
		{TaskM: 1, TileN: width}, {TaskM: height, TileN: squareSide * ceilDiv(n, squareSide)},
	} {
		if s.TileM = squareSide; !slices.Contains(list, s) {
			list = append(list, s)
		}
	}
	return list
}

// shared halves a task until there are enough for many threads, while that costs one thread next to nothing.
func (r *tileRows) shared(s schedule.Schedule, squares, columns int) schedule.Schedule {
	const enoughTasks, chunkCycles = 16, 64
	batches := r.lowerer.typical(family.Size(r.Batch))
	for batches*ceilDiv(squares, s.TaskM)*ceilDiv(columns, s.TileN) < enoughTasks {
		strips := s.TileN / squareSide
		switch {
		case s.TaskM*strips*r.chunks*chunkCycles < shortestTask:
			return s
		case s.TaskM > 1 && r.isBCached(columns):
			s.TaskM = ceilDiv(s.TaskM, 2)
		case s.TileN > fewestColumns:
			s.TileN = squareSide * ceilDiv(strips, 2)
		default:
			return s
		}
	}
	return s
}

// isBCached reports whether all of B stays in the second cache, so that reading it again is cheap.
func (r *tileRows) isBCached(columns int) bool {
	return columns*r.depth()*word.Size() <= r.lowerer.cpu.Costs.L2Tensor
}

// blockBytes returns how much memory a task's rows should take. With a cached B they keep to the first cache. A shifted
// block copies its reach again in each task, so it is never small.
func (r *tileRows) blockBytes(columns int) int {
	const inFirstCache, fewestShifted = 20 << 10, 96 << 10
	room := r.lowerer.cpu.Costs.BlockOfA
	if r.isBCached(columns) {
		room = inFirstCache
	}
	if r.slide != nil {
		return max(room, fewestShifted)
	}
	return room
}

// evenShare returns the size of the fewest equal parts of a total that are no larger than most.
func evenShare(total, most int) int { return ceilDiv(total, ceilDiv(total, most)) }

// tileTask is a block of rows and a range of columns, in the making.
type tileTask struct {
	*tileRows
	k                     kernel
	batch                 []*ir.Expr
	firstRow, firstColumn *ir.Expr
	rows, columns         *ir.Expr // at most height and width
	height, width         int
	block                 *ir.Tensor
	sums                  *ir.Tensor // two squares: one is stored while the other's epilogue runs
}

func (p *product) lowerOnTiles(k kernel, s schedule.Schedule) {
	p.tiling = schedule.Schedule{TileM: squareSide, TileN: squareSide, TaskM: s.TaskM}
	t := &tileTask{tileRows: p.newTileRows(), k: k, height: s.TaskM * squareSide, width: s.TileN}
	t.block = k.Shared(word, ir.Int(t.blockWords(t.height)))
	t.sums = k.Shared(p.element, ir.Int(2), ir.Int(squareSide), ir.Int(squareSide))

	height, width := ir.Int(t.height), ir.Int(t.width)
	shape := append(ir.Extents(p.Batch), ir.CeilDiv(t.count, height), ir.CeilDiv(p.n, width))
	cycles := (t.chunks + p.lowerer.cycles(p.Body)) * t.height * t.width / tileSide
	k.Do(loop.TileConfigure, []int{t.chunkWords}, nil)
	k.parallel(shape, cycles, func(index []*ir.Expr) {
		batches := len(p.Batch)
		t.batch, t.firstRow, t.firstColumn = index[:batches], ir.Mul(index[batches], height), ir.Mul(index[batches+1], width)
		t.rows, t.columns = ir.Min(ir.Sub(t.count, t.firstRow), height), ir.Min(ir.Sub(p.n, t.firstColumn), width)
		t.fillBlock()
		t.multiplySquares()
	})
	k.Do(loop.TileRelease, nil, nil)
}

// square is a place in a task. Squares go down a strip of columns, and then on to the next strip.
type square struct {
	number, strip, turn *ir.Expr
	exists              *ir.Expr
}

func (at square) top() *ir.Expr  { return ir.Mul(at.turn, ir.Int(squareSide)) }
func (at square) left() *ir.Expr { return ir.Mul(at.strip, ir.Int(squareSide)) }

// multiplySquares spreads each square's epilogue through the next one's multiplications and stores, so that the vector
// units and the tile unit work at once.
func (t *tileTask) multiplySquares() {
	k, one := t.k, ir.Int(1)
	turns, strips := t.height/squareSide, ceilDiv(t.width, squareSide)
	most := strips * turns
	count := ir.Mul(ir.CeilDiv(t.columns, ir.Int(squareSide)), ir.Int(turns))
	locate := func(number, exists *ir.Expr) square {
		number = k.LetIndex(ir.Min(ir.Max(number, ir.Int(0)), ir.Int(most-1)), ir.Int(most))
		index := ir.Unflatten(number, []*ir.Expr{ir.Int(strips), ir.Int(turns)})
		at := square{number: number, strip: k.LetIndex(index[0], ir.Int(strips)), turn: k.LetIndex(index[1], ir.Int(turns))}
		at.exists = k.Let(ir.And(exists, ir.And(ir.Lt(at.top(), t.rows), ir.Lt(at.left(), t.columns))))
		return at
	}
	perChunk := 2 * t.chunkWords // lines of B
	linesEach := k.LetIndex(ir.CeilDiv(ir.Int(perChunk), ir.Max(ir.CeilDiv(t.rows, ir.Int(squareSide)), one)), ir.Int(perChunk+1))
	k.Range(ir.Int(0), ir.Add(count, one), ir.Int(most+1), 0, func(number *ir.Expr) {
		current, previous := locate(number, ir.Lt(number, count)), locate(ir.Sub(number, one), ir.Lt(ir.Int(0), number))
		k.If(ir.Or(current.exists, previous.exists), func() {
			k.If(current.exists, func() { eachSumTile(func(tile, _, _ int) { k.Do(loop.TileZero, []int{tile}, nil) }) })
			multiply := t.multiplier(current)
			k.For(ir.Int(t.steps()), func(step *ir.Expr) {
				k.If(current.exists, func() {
					k.IfElse(ir.Lt(step, ir.Int(t.chunks)), func() {
						chunk := k.LetIndex(step, ir.Int(t.chunks))
						multiply(chunk)
						t.fetchNextStrip(current, linesEach, chunk)
					}, func() {
						k.If(ir.Eq(step, ir.Int(t.chunks)), func() { t.storeSums(current) })
					})
				})
				k.If(previous.exists, func() { t.finishRows(previous, step) })
			})
		})
	})
}

// steps returns how many parts a square's work has: one for each chunk, one to store the sums, and as many more as make
// the parts of its epilogue equal. Loops of uneven length would be mispredicted.
func (t *tileTask) steps() int { return max(t.chunks+1, min(1<<bits.Len(uint(t.chunks)), squareSide)) }

func eachSumTile(f func(tile, row, column int)) {
	for number := range 4 {
		f(firstSumTile+number, number/2, number%2)
	}
}

// extentOf says whether a square's second tile of rows, and that of columns, is at all inside the product.
func (t *tileTask) extentOf(at square) (isTall, isWide *ir.Expr) {
	reaches := func(start, end, whole *ir.Expr) *ir.Expr {
		return ir.Or(ir.Bool(ir.Mod(whole, ir.Int(squareSide)).Is(0)), ir.Lt(ir.Add(start, ir.Int(tileSide)), end))
	}
	return reaches(at.top(), t.rows, t.count), reaches(at.left(), t.columns, t.n)
}

// multiplier returns the function that adds a chunk's products to a square's sums.
func (t *tileTask) multiplier(at square) func(chunk *ir.Expr) {
	k := t.k
	var rows, columns [2]*ir.Tensor
	for i := range 2 {
		rows[i] = t.pointToRows(ir.Add(at.top(), ir.Int(i*tileSide)))
		columns[i] = t.packed.point(k, t.batch, ir.Add(ir.Add(t.firstColumn, at.left()), ir.Int(i*tileSide)))
	}
	load := loop.TileLoad
	// A strip that the first cache cannot hold would only push A out of it.
	if squareSide*t.depth()*word.Size() > t.lowerer.cpu.Costs.L1Block {
		load = loop.TileStream
	}
	multiply := func(i, j int) {
		k.Do(loop.TileDot, []int{slices.Index(t.lowerer.cpu.Tiles, *t.tileDot), firstSumTile + 2*i + j, firstATile + i, firstBTile + j}, nil)
	}
	isTall, isWide := t.extentOf(at)
	return func(chunk *ir.Expr) {
		loadColumns := func(j int) {
			k.Do(load, []int{firstBTile + j}, columns[j], ir.Mul(chunk, ir.Int(t.chunkWords*panel)), ir.Int(panel*word.Size()))
		}
		t.loadRows(firstATile, rows[0], chunk)
		loadColumns(0)
		multiply(0, 0)
		k.If(isWide, func() {
			loadColumns(1)
			multiply(0, 1)
		})
		k.If(isTall, func() {
			t.loadRows(firstATile+1, rows[1], chunk)
			multiply(1, 0)
			k.If(isWide, func() { multiply(1, 1) })
		})
	}
}

func (t *tileTask) sumsAt(at square, row, column *ir.Expr) *ir.Expr {
	return ir.Load(t.sums, ir.Mod(at.number, ir.Int(2)), row, column)
}

func (t *tileTask) storeSums(at square) {
	isTall, isWide := t.extentOf(at)
	eachSumTile(func(tile, i, j int) {
		t.k.If(ir.And(ir.Or(ir.Bool(i == 0), isTall), ir.Or(ir.Bool(j == 0), isWide)), func() {
			corner := ir.Address(t.sumsAt(at, ir.Int(i*tileSide), ir.Int(j*tileSide)))
			t.k.Do(loop.TileStore, []int{tile}, t.sums, corner, ir.Int(squareSide*word.Size()))
		})
	})
}

// fetchNextStrip asks for a chunk's share of the weights that the next strip of columns takes.
func (t *tileTask) fetchNextStrip(at square, lines, chunk *ir.Expr) {
	k, weights, cache := t.k, t.packed.tensor, t.lowerer.cpu.Costs
	if !weights.IsConstant() {
		return
	}
	next := t.packed.origin(t.batch, ir.MulAdd(ir.Add(at.strip, ir.Int(1)), squareSide, t.firstColumn))
	staysInL2 := int(weights.Len().Min)*weights.Type.Size() <= cache.StripOfB+cache.BlockOfA
	k.If(ir.Or(ir.Bool(!staysInL2), ir.Eq(t.firstRow, ir.Int(0))), func() {
		first := ir.Mul(ir.MulAdd(at.turn, t.chunks, chunk), lines)
		k.Range(ir.Int(0), lines, ir.Int(2*t.chunkWords), 0, func(i *ir.Expr) {
			k.Prefetch(weights, ir.MulAdd(ir.Add(first, i), t.lowerer.line(weights.Type), next), 2)
		})
	})
}

// finishRows applies the epilogue to a step's share of a square's rows.
func (t *tileTask) finishRows(at square, step *ir.Expr) {
	k, top, share := t.k, at.top(), ceilDiv(squareSide, t.steps())
	first := ir.Mul(step, ir.Int(share))
	end := ir.Min(ir.Min(ir.Add(first, ir.Int(share)), ir.Int(squareSide)), ir.Sub(t.rows, top))
	strip := ir.FloorDiv(ir.Add(t.firstColumn, at.left()), ir.Int(squareSide))
	whole := tile{product: t.product, k: k, at: tilePosition{batch: t.batch, column: strip}}
	whole.withColumns(func(part tile) {
		k.Range(first, end, ir.Int(squareSide), 0, func(i *ir.Expr) {
			row, exists := t.resultRow(ir.Add(ir.Add(t.firstRow, top), i))
			k.If(exists, func() {
				part.firstRow = row
				if t.slide != nil {
					part.firstRow = k.LetIndex(row, t.m)
				}
				part.storeRow(ir.Int(0), func(vector int, lane *ir.Expr) *ir.Expr {
					return t.sumsAt(at, i, ir.Add(ir.Mod(part.columnOf(vector), ir.Int(squareSide)), lane))
				})
			})
		})
	})
}
