package cpu

import (
	"slices"

	"github.com/trivet/trivet/compiler/internal/family"
	"github.com/trivet/trivet/compiler/internal/loop"
	"github.com/trivet/trivet/compiler/internal/schedule"
	"github.com/trivet/trivet/compiler/internal/target"
	"github.com/trivet/trivet/internal/ir"
	"github.com/trivet/trivet/ndarray"
)

// AMX has eight tile registers of 16 rows by 16 words. Four hold a square of sums, two its rows of A and two its
// panels of B. A tile's rows must be evenly spaced in memory, so a task first gathers its rows of A into a block, which
// also does a convolution's padding and any rounding to bfloat16.
const (
	tileSide   = 16
	squareSide = 2 * tileSide

	firstSumTile, firstATile, firstBTile = 0, 4, 6
)

// fillsTiles reports whether tile instructions suit c better than vectors do.
func (l *Lowerer) fillsTiles(c *family.Contraction, dot *target.Dot) bool {
	const fewestRows, fewestWords = 8, 12
	depth := family.Size(c.K)
	return !depth.HasSize() && depth.Min >= int64(fewestWords*dot.Depth) && !c.StoresTransposed() &&
		(family.Size(c.M).HasSize() || family.Size(c.M).Min >= fewestRows) && family.Size(c.N).Max >= tileSide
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

// tileSchedules lists ways to divide the product among tasks, the best guess first.
func (p *product) tileSchedules() (list []schedule.Schedule) {
	// A task gathers its rows again, which takes about as long as multiplying them by 24 columns.
	const fewestColumns, mostColumns = 64, 512
	cache, rowBytes := p.lowerer.cpu.Costs, p.depth()*word.Size()
	m, n := p.lowerer.typical(p.m), p.lowerer.typical(p.n)
	if p.m.HasSize() {
		m = max(m, ir.DefaultTypical)
	}
	squares := ceilDiv(m, squareSide)
	fitting := max(cache.BlockOfA/(squareSide*rowBytes), 1)
	if staysInL2 := n*rowBytes <= cache.WholeB; staysInL2 {
		fitting = max(cache.L1Block/(squareSide*rowBytes), 1)
	}
	height := evenShare(squares, fitting)
	columns := min(max(2*m, fewestColumns), mostColumns)
	width := squareSide * evenShare(ceilDiv(n, squareSide), columns/squareSide)
	for _, s := range []schedule.Schedule{
		{TaskM: height, TileN: width}, {TaskM: ceilDiv(height, 2), TileN: width}, {TaskM: min(2*height, squares), TileN: width},
		{TaskM: 1, TileN: width}, {TaskM: height, TileN: squareSide * ceilDiv(n, squareSide)},
	} {
		if s.TileM = squareSide; !slices.Contains(list, s) {
			list = append(list, s)
		}
	}
	return list
}

// evenShare returns the size of the fewest equal parts of a total that are no larger than most.
func evenShare(total, most int) int { return ceilDiv(total, ceilDiv(total, most)) }

// tileTask is a block of rows and a range of columns, in the making.
type tileTask struct {
	product               *product
	k                     kernel
	batch                 []*ir.Expr
	firstRow, firstColumn *ir.Expr
	rows, columns         *ir.Expr
	// K is taken in chunks of depth words. A row of the block is pitch words, an odd number of cache lines, so that
	// a tile's rows fall in different sets of the cache.
	chunks, depth, pitch int
	block, sums          *ir.Tensor
}

func (p *product) lowerOnTiles(k kernel, s schedule.Schedule) {
	words, height := p.depth(), s.TaskM*squareSide
	p.tiling = schedule.Schedule{TileM: squareSide, TileN: squareSide, TaskM: s.TaskM}
	t := &tileTask{product: p, k: k, chunks: ceilDiv(words, tileSide), depth: min(words, tileSide)}
	t.pitch = (t.chunks | 1) * tileSide
	t.block = k.Shared(word, ir.Int(height*t.pitch))
	t.sums = k.Shared(p.element, ir.Int(squareSide), ir.Int(squareSide))

	shape := append(ir.Extents(p.Batch), ir.CeilDiv(p.m, ir.Int(height)), ir.CeilDiv(p.n, ir.Int(s.TileN)))
	cycles := (t.chunks + p.lowerer.cycles(p.Body)) * height * s.TileN / tileSide
	k.parallel(shape, cycles, func(index []*ir.Expr) {
		batches := len(p.Batch)
		t.batch, t.firstRow, t.firstColumn = index[:batches], ir.Mul(index[batches], ir.Int(height)), ir.Mul(index[batches+1], ir.Int(s.TileN))
		t.rows, t.columns = ir.Min(ir.Sub(p.m, t.firstRow), ir.Int(height)), ir.Min(ir.Sub(p.n, t.firstColumn), ir.Int(s.TileN))
		k.Range(ir.Int(0), t.rows, ir.Int(height), 0, t.gatherRow)
		k.Do(loop.TileConfigure, []int{t.depth}, nil)
		t.multiplySquares(s)
		k.Do(loop.TileRelease, nil, nil)
	})
}

// gatherRow copies a row's terms to the block, a run of consecutive ones at a time.
func (t *tileTask) gatherRow(i *ir.Expr) {
	p, k := t.product, t.k
	start := ir.Mul(i, ir.Int(t.pitch))
	if end := t.chunks * t.depth; end > p.depth() {
		k.Vector(tileSide, nil, func(lane *ir.Expr) {
			k.Store(t.block, ir.Add(start, ir.Add(ir.Int(end-tileSide), lane)), ir.Number(word, 0))
		})
	}
	taps, run := p.runsOfA()
	row := family.Merged(p.M, ir.Add(t.firstRow, i)).And(p.Batch, t.batch).And(run, slices.Repeat([]*ir.Expr{ir.Int(0)}, len(run)))
	k.Nest(ir.Extents(taps), func(tap []*ir.Expr) {
		at, length := row.And(taps, tap).Rewriter(), family.Size(run)
		from := k.Point(p.A.Load.Tensor, at(p.A.Address()), at(p.A.Guard), p.zeros)
		to := k.Point(t.block, ir.Add(start, ir.Mul(ir.Flatten(tap, ir.Extents(taps)), length)), ir.Bool(true), nil)
		if p.A.Load.Type == ndarray.Float32 {
			to, length = k.As(p.dot.A, to), ir.Mul(length, ir.Int(p.dot.Depth))
		} else {
			from = k.As(word, from)
		}
		k.Range(ir.Int(0), ir.CeilDiv(length, ir.Int(tileSide)), length, copyUnroll, func(vector *ir.Expr) {
			first := ir.Mul(vector, ir.Int(tileSide))
			k.vector(first, length, tileSide, func(lane *ir.Expr) {
				k.Store(to, ir.Add(first, lane), ir.Cast(to.Type, ir.Load(from, ir.Add(first, lane))))
			})
		})
	})
}

const copyUnroll = 4

// runsOfA splits K into the last axes, along which A is consecutive, and those before them.
func (p *product) runsOfA() (taps, run []*ir.Expr) {
	first := len(p.K) - 1
	for ; first > 0 && p.zeros == nil; first-- {
		if family.Stride(p.A.Address(), p.K[first-1]) != ir.Mul(family.Size(p.K[first:]), ir.Int(p.termsPerStep())) {
			break
		}
	}
	return p.K[:first], p.K[first:]
}

// square is a place in a task. Squares go down a strip of columns, and then on to the next.
type square struct {
	turn, strip *ir.Expr
	exists      *ir.Expr
}

// multiplySquares spreads each square's epilogue through the next one's multiplications, so that the vector units and
// the tile unit work at once.
func (t *tileTask) multiplySquares(s schedule.Schedule) {
	k, side, one := t.k, ir.Int(squareSide), ir.Int(1)
	turns, strips := k.LetIndex(ir.CeilDiv(t.rows, side), ir.Int(s.TaskM+1)), ir.CeilDiv(t.columns, side)
	count, most := ir.Mul(turns, strips), s.TaskM*s.TileN/squareSide
	locate := func(number, exists *ir.Expr) square {
		return square{k.LetIndex(ir.Mod(number, turns), ir.Int(s.TaskM)), k.LetIndex(ir.FloorDiv(number, turns), ir.Int(s.TileN/squareSide+1)), exists}
	}
	k.Range(ir.Int(0), ir.Add(count, one), ir.Int(most+1), 0, func(number *ir.Expr) {
		current := locate(number, ir.Lt(number, count))
		previous := locate(ir.Max(ir.Sub(number, one), ir.Int(0)), ir.Lt(ir.Int(0), number))
		k.If(current.exists, func() { eachSumTile(func(tile, _, _ int) { k.Do(loop.TileZero, []int{tile}, nil) }) })
		k.For(ir.Int(t.chunks), func(chunk *ir.Expr) {
			k.If(current.exists, func() {
				t.multiplyChunk(current, chunk)
				t.fetchNextStrip(current, turns, chunk)
			})
			k.If(previous.exists, func() { t.finishRows(previous, chunk) })
		})
		k.If(current.exists, func() {
			eachSumTile(func(tile, i, j int) {
				k.Do(loop.TileStore, []int{tile}, t.sums, ir.Int((i*squareSide+j)*tileSide), ir.Int(squareSide*word.Size()))
			})
		})
	})
}

func eachSumTile(f func(tile, row, column int)) {
	for number := range 4 {
		f(firstSumTile+number, number/2, number%2)
	}
}

func (t *tileTask) columnOf(at square) *ir.Expr {
	return ir.MulAdd(at.strip, squareSide, t.firstColumn)
}

// multiplyChunk leaves out the second tile of rows or of columns if it is wholly past the edge.
func (t *tileTask) multiplyChunk(at square, chunk *ir.Expr) {
	p, k := t.product, t.k
	top, left := ir.Mul(at.turn, ir.Int(squareSide)), t.columnOf(at)
	loadA := func(i int) {
		offset := ir.MulAdd(ir.Add(top, ir.Int(i*tileSide)), t.pitch, ir.Mul(chunk, ir.Int(t.depth)))
		k.Do(loop.TileLoad, []int{firstATile + i}, t.block, offset, ir.Int(t.pitch*word.Size()))
	}
	loadB := func(j int) {
		columns := p.packed.point(k, t.batch, ir.Add(left, ir.Int(j*tileSide)))
		k.Do(loop.TileLoad, []int{firstBTile + j}, columns, ir.Mul(chunk, ir.Int(t.depth*panel)), ir.Int(panel*word.Size()))
	}
	multiply := func(i, j int) {
		k.Do(loop.TileDot, []int{slices.Index(p.lowerer.cpu.Tiles, *p.tileDot), firstSumTile + 2*i + j, firstATile + i, firstBTile + j}, nil)
	}
	reaches := func(start, extent *ir.Expr) *ir.Expr {
		return ir.Or(ir.Bool(ir.Mod(extent, ir.Int(squareSide)).Is(0)), ir.Lt(ir.Add(start, ir.Int(tileSide)), extent))
	}
	isWide, isTall := reaches(left, p.n), reaches(ir.Add(t.firstRow, top), p.m)
	loadA(0)
	loadB(0)
	multiply(0, 0)
	k.If(isWide, func() {
		loadB(1)
		multiply(0, 1)
	})
	k.If(isTall, func() {
		loadA(1)
		multiply(1, 0)
		k.If(isWide, func() { multiply(1, 1) })
	})
}

// fetchNextStrip asks for a chunk's share of the weights that the next strip of columns takes.
func (t *tileTask) fetchNextStrip(at square, turns, chunk *ir.Expr) {
	p, k := t.product, t.k
	weights, cache := p.packed.tensor, p.lowerer.cpu.Costs
	if !weights.IsConstant() {
		return
	}
	line, perChunk := p.lowerer.line(weights.Type), 2*t.depth
	next := p.packed.origin(t.batch, ir.Add(t.columnOf(at), ir.Int(squareSide)))
	staysInL2 := int(weights.Len().Min)*weights.Type.Size() <= cache.StripOfB+cache.BlockOfA
	k.If(ir.Or(ir.Bool(!staysInL2), ir.Eq(t.firstRow, ir.Int(0))), func() {
		each := k.LetIndex(ir.CeilDiv(ir.Int(perChunk), turns), ir.Int(perChunk+1))
		first := ir.Mul(ir.MulAdd(at.turn, t.chunks, chunk), each)
		k.Range(ir.Int(0), each, ir.Int(perChunk), 0, func(i *ir.Expr) { k.Prefetch(weights, ir.MulAdd(ir.Add(first, i), line, next), 2) })
	})
}

// finishRows applies the epilogue to a chunk's share of a square's rows.
func (t *tileTask) finishRows(at square, chunk *ir.Expr) {
	p, k, share := t.product, t.k, ceilDiv(squareSide, t.chunks)
	top := ir.Mul(at.turn, ir.Int(squareSide))
	strip := ir.Add(ir.FloorDiv(t.firstColumn, ir.Int(squareSide)), at.strip)
	whole := tile{product: p, k: k, at: tilePosition{batch: t.batch, column: strip}, firstRow: ir.Add(t.firstRow, top)}
	first := ir.Mul(chunk, ir.Int(share))
	end := ir.Min(ir.Min(ir.Add(first, ir.Int(share)), ir.Int(squareSide)), ir.Sub(t.rows, top))
	whole.withColumns(func(part tile) {
		k.Range(first, end, ir.Int(squareSide), 0, func(i *ir.Expr) {
			part.storeRow(i, func(vector int, lane *ir.Expr) *ir.Expr {
				return ir.Load(t.sums, i, ir.Add(ir.Mod(part.columnOf(vector), ir.Int(squareSide)), lane))
			})
		})
	})
}
